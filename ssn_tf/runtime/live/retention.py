"""The folder of live clips and snapshots, which is kept within a size and an age.

A file is ours if it holds the mark of its own name and camera. So one that somebody has renamed,
or moved to another folder, is theirs, and is neither counted nor removed.
"""

import contextlib
import re
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ssn_tf.core.io import atomic_write, begins_with, fingerprint
from ssn_tf.video.discovery import add_mark, read_mark

_NAMES = "[0-9][0-9][0-9][0-9]-*Z_*.*"
_SURVEY_S = 60.0
_STALE_DRAFT_S = 60.0
_JFIF_BYTES = 20  # Of the header that OpenCV begins a JPEG with. Its mark is a comment after that.


class _File(NamedTuple):
    written_s: float
    size: int


class ClipFolder:
    """Several runs may share one. Each looks for the others' files once a minute."""

    def __init__(self, path: Path, most_bytes: float, most_age_s: float) -> None:
        self.path, self._most_bytes, self._most_age_s = path.absolute(), most_bytes, most_age_s
        self._files: dict[Path, _File] = {}  # The oldest first.
        self._bytes = 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self._run, name="ssn_tf retention", daemon=True)

    def close(self) -> None:
        self._closed.set()

    @contextlib.contextmanager
    def writing(self, path: Path, size: int) -> Iterator[Path]:
        """Makes room for about so many bytes. Yields a place for an .mp4, or a .jpg from OpenCV."""
        if size > self._most_bytes / 2:
            raise OSError(f"{size / 1e6:.1f} MB are over half of --clips_max_mb")
        with self._lock:
            self._prune(size)
        with atomic_write(path, durable=True) as draft:
            yield draft
            _add_mark(draft, _mark(path))
            file = _File(time.time(), draft.stat().st_size)
        with self._lock:
            self._forget(path)
            self._files[path] = file
            self._bytes += file.size
            self._prune(0)

    def survey(self) -> None:
        """Finds what earlier and other runs have written, and what users have removed."""
        known, found = self._files.copy(), dict[Path, _File]()
        listed = set(self.path.glob(f"*/{_NAMES}"))
        for path in listed - known.keys():
            with contextlib.suppress(OSError):
                if _is_ours(path):
                    found[path] = _File((status := path.stat()).st_mtime, status.st_size)
        with self._lock:
            for path in known.keys() - listed:
                self._forget(path)
            self._files = dict(sorted((found | self._files).items(), key=lambda pair: pair[1]))
            self._bytes = sum(file.size for file in self._files.values())
            self._prune(0)
        for draft in self.path.glob(f"*/.partial-{'[0-9a-f]' * 32}/{_NAMES}"):  # After a kill.
            if time.time() - draft.stat().st_mtime > _STALE_DRAFT_S:
                shutil.rmtree(draft.parent)

    def _run(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(OSError):  # The next clip will meet it, and say so.
                self.survey()
            self._closed.wait(_SURVEY_S)

    def _prune(self, room: int) -> None:
        while self._files:
            path, file = next(iter(self._files.items()))
            is_young = time.time() - file.written_s <= self._most_age_s
            if is_young and self._bytes + room <= self._most_bytes:
                break
            self._forget(path)
            with contextlib.suppress(OSError):  # Another run may have been first.
                if _is_ours(path):
                    path.unlink()

    def _forget(self, path: Path) -> None:
        if file := self._files.pop(path, None):
            self._bytes -= file.size


def _mark(path: Path) -> str:
    return f"live event {fingerprint(path.parent.name, path.name)}"


def _add_mark(draft: Path, mark: str) -> None:
    if draft.suffix == ".mp4":
        add_mark(draft, mark)
    else:
        data, comment = draft.read_bytes(), b"\xff\xfe" + (len(mark) + 2).to_bytes(2, "big")
        draft.write_bytes(data[:_JFIF_BYTES] + comment + mark.encode() + data[_JFIF_BYTES:])


def _is_ours(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.suffix == ".jpg":
        return begins_with(path, b".{%d}" % (_JFIF_BYTES + 4) + re.escape(_mark(path).encode()))
    return read_mark(path) == _mark(path)
