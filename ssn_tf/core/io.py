"""Files that appear whole or not at all, their manifests and hashes, and users' text files."""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.core.remote import Place, RemotePath

_PART_BYTES = 2**16
LARGEST_MB = 200  # ActivityNet's labels are 5 MB.
# With more to choose from, such as Cyrillic, a few French or Spanish labels are taken for those.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030", "big5", "cp932", "cp949")


@contextlib.contextmanager
def atomic_write(path: Place, durable: bool = False) -> Iterator[Path]:
    """Yields a place to write a file or folder, which replaces `path` if the block succeeds.

    A `durable` file is on the disk by then, and so outlives a power cut.
    """
    if isinstance(path, RemotePath):
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            path.upload(draft)
        return
    path = Path(os.path.realpath(path))  # Path.resolve raises on a link to itself.
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}")
    scratch.mkdir()
    draft, old = scratch / path.name, scratch / f"{path.name}.old"
    try:
        yield draft
        if draft.is_dir() and path.is_dir():  # A rename cannot replace a folder that has files.
            path.rename(old)
        if durable:
            _sync(draft, os.O_WRONLY)
        draft.replace(path)
        if durable and os.name == "posix":  # There, a file's name is its folder's to keep.
            _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(
                f"{path} could not be written ({error.strerror}). Nothing was damaged. Make room, "
                "and give the same command again."
            ) from error
        raise
    finally:
        if os.path.lexists(old) and not path.exists():  # Stopped between the two renames.
            old.rename(path)
        shutil.rmtree(scratch)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Place, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_json(path: Place, content: object) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def write_manifest(path: Place, kind: str, version: int, content: dict[str, Any]) -> None:
    write_json(path, {"format": f"ssn_tf {kind}", "version": version, **content})


@contextlib.contextmanager
def reading_manifest(path: Place, kind: str, version: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Yields a manifest's content. A field that the block cannot use is reported as damage."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a finished {kind}: it has no {path.name}. {remedy}")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != f"ssn_tf {kind}":
            raise InputError(f"{path} does not describe an ssn_tf {kind}. {remedy}")
        if content["version"] > version:
            raise InputError(
                f"{path} has format version {content['version']}, and this release reads up to "
                f"{version}. Upgrade ssn_tf."
            )
        yield content
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r:.200}). {remedy}") from error


class Named:
    """Part of a fingerprint, spelt as Title(field=value). No class or attribute decides that."""

    def __init__(self, title: str, /, **fields: object) -> None:
        self._text = f"{title}({', '.join(f'{key}={_plain(fields[key])!r}' for key in fields)})"

    def __repr__(self) -> str:
        return self._text


def fingerprint(*parts: object) -> str:
    """A short name for plain data. Stored files are named by it, so it must never change."""
    return hashlib.sha256(repr(_plain(parts)).encode()).hexdigest()[:20]


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))  # type: ignore[call-arg,call-overload]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int | float | Named):
        return value
    raise TypeError(f"a {type(value).__name__} would change its fingerprint if it were renamed")


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_stored(video: Path) -> bool:
    """As a file or a folder of pictures, and so can be read twice, as a pipe cannot."""
    return video.is_file() or video.is_dir()


def content_id(file: Place) -> str:
    """Tells a video by its size and three parts of it, whatever its name, at little cost."""
    if isinstance(file, Path) and file.is_dir():  # Of pictures.
        pictures = sorted(filter(Path.is_file, file.glob("[!.]*")))
        return fingerprint(len(pictures), *map(content_id, pictures[:: 1 + len(pictures) // 8]))
    size = file.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with file.open("rb") as opened:
        for position in (0, size // 2, max(0, size - _PART_BYTES)):
            opened.seek(position)
            digest.update(opened.read(_PART_BYTES))
    return digest.hexdigest()[:20]


def begins_with(file: Path, pattern: bytes) -> bool:
    """Whether a file's first kilobyte matches a regular expression."""
    with file.open("rb") as opened:
        return bool(re.match(pattern, opened.read(1024), re.DOTALL))


def check_size(path: Path) -> None:
    if path.stat().st_size > LARGEST_MB * 1e6:
        raise InputError(f"{path} is larger than {LARGEST_MB} MB, the limit for a text file.")


def read_text(path: Path) -> str:
    return decode_text(path)[0]


def decode_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """A user's file, and what it was read as. `encoding` is for one that is not Unicode."""
    import chardet  # Here, so that `import ssn_tf` stays quick.

    check_size(path)
    data = path.read_bytes()
    # Each word once, or a table's digits and repeats outweigh them. UTF-16 cannot be cut so.
    words = dict.fromkeys(re.findall(rb"[\x80-\xff][^\s,;]*", data))
    sample = data if b"\0" in data else b" ".join(words)
    guess = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if guess is None:
        raise InputError(f"{path} is not text that can be read. Save it as text or CSV in UTF-8.")
    chosen = guess if guess.startswith("utf") else encoding or guess
    return data.decode(chosen, errors="replace"), chosen
