"""Reads a file of labels in any supported format."""

from pathlib import Path

import chardet

from ssn_tf.core.errors import InputError
from ssn_tf.labels.activitynet import parse_activitynet
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.labels.table import parse_table

_LARGEST_MB = 200  # ActivityNet's labels are 5 MB.
# A few labels are too little text to tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_labels(path: Path) -> list[LabelledVideo]:
    """The videos of a table or an ActivityNet JSON file, in order of name."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a CSV table or ActivityNet JSON of labels.")
    if path.stat().st_size > _LARGEST_MB * 1e6:
        raise InputError(f"{path} is larger than {_LARGEST_MB} MB, the limit for labels.")
    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)[
        "encoding"
    ]
    if encoding is None:
        raise InputError(f"{path} is not text that can be read. Save it as CSV in UTF-8.")
    text = data.decode(encoding, errors="replace")
    parse = parse_activitynet if path.suffix.lower() == ".json" else parse_table
    videos = parse(text, path) if text.strip() else []
    if not videos:
        raise InputError(f"{path} lists no videos. Add a row an action: video, start, end, label.")
    return sorted(videos, key=lambda video: video.name)
