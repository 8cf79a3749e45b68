"""Reads a user's text file."""

from pathlib import Path

import chardet

from ssn_tf.core.errors import InputError

LARGEST_MB = 200  # ActivityNet's labels are 5 MB.
# A few labels are too little text to tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def check_size(path: Path) -> None:
    if path.stat().st_size > LARGEST_MB * 1e6:
        raise InputError(f"{path} is larger than {LARGEST_MB} MB, the limit for a text file.")


def read_text(path: Path) -> str:
    check_size(path)
    data = path.read_bytes()
    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    if guess["encoding"] is None:
        raise InputError(f"{path} is not text that can be read. Save it as text or CSV in UTF-8.")
    return data.decode(guess["encoding"], errors="replace")
