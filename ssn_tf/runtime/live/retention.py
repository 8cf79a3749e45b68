"""The folder of live clips and snapshots, which is kept within a size, an age and its disk.

A file is ours if it holds the mark of its own name and camera. So one that somebody has renamed,
or moved to another folder, is theirs, and is neither counted nor removed.
"""

import contextlib
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ssn_tf.core.errors import counted, log
from ssn_tf.core.io import atomic_write, begins_with, fingerprint
from ssn_tf.video.discovery import LIVE_MARK, add_mark, read_mark

_NAMES = "[0-9][0-9][0-9][0-9]-*Z_*.*"
_SURVEY_S = 60.0
_STALE_DRAFT_S = 60.0
# Left free on the disk, for the messages that wait: 40 MB a receiver at most.
_RESERVE_BYTES, _RESERVE_SHARE = 100e6, 0.1
_LEAST_RESERVE = 0.1  # A share of it. If others take the rest, no clip is removed for that.
_SMALLEST_STEP_S = 60.0  # Of the clock.
_NEVER_SET_S = 1.6e9  # A clock that says a time before this, in 2020, has not been set.
_DAY_S = 86_400.0
_JFIF_BYTES = 20  # Of the header that OpenCV begins a JPEG with. Its mark is a comment after that.


class _File(NamedTuple):
    written_s: float
    size: int


class ClipFolder:
    """Several runs may share one. Each looks for the others' files once a minute."""

    def __init__(self, path: Path, most_bytes: float, most_age_s: float) -> None:
        self.path, self._most_bytes, self._most_age_s = path.absolute(), most_bytes, most_age_s
        self._files: dict[Path, _File] = {}  # The oldest first.
        self._bytes, self._has_warned = 0, False
        self._offset_s = time.time() - time.monotonic()  # It changes when the clock steps.
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self._run, name="ssn_tf retention", daemon=True)

    def close(self) -> None:
        self._closed.set()
        with self._lock:  # For the messages that are still to be written.
            self._prune(0)

    @contextlib.contextmanager
    def writing(self, path: Path, size: int) -> Iterator[Path]:
        """Makes room for about so many bytes. Yields a place for an .mp4, or a .jpg from OpenCV."""
        if size > self._most_bytes / 2:
            raise OSError(f"{size / 1e6:.1f} MB are over half of --clips_max_mb")
        with self._lock:
            if not self._prune(size):
                raise OSError("its disk is full")
        with atomic_write(path, durable=True) as draft:
            yield draft
            _add_mark(draft, _mark(path))
            size = draft.stat().st_size
        with self._lock:
            self._forget(path)
            self._files[path] = _File(self._now_s(), size)
            self._bytes += size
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
            self._files = found | self._files
            self._bytes = sum(file.size for file in self._files.values())
            self._remove_old()
            self._prune(0)
        for draft in self.path.glob(f"*/.partial-{'[0-9a-f]' * 32}/{_NAMES}"):  # After a kill.
            if time.time() - draft.stat().st_mtime > _STALE_DRAFT_S:
                shutil.rmtree(draft.parent)

    def _run(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(OSError):  # The next clip will meet it, and say so.
                self.survey()
            self._closed.wait(_SURVEY_S)

    def _now_s(self) -> float:
        """A step of the clock makes no file older: those from before it move with it."""
        now_s = time.time()
        step_s = now_s - time.monotonic() - self._offset_s
        self._offset_s += step_s
        for path, file in self._files.items() if abs(step_s) > _SMALLEST_STEP_S else ():
            if file.written_s <= now_s - step_s + _SMALLEST_STEP_S:
                self._date(path, file.written_s + step_s)
        return now_s

    def _date(self, path: Path, written_s: float) -> None:
        """On the disk too, for later runs, unless that would make it older to them."""
        self._files[path] = self._files[path]._replace(written_s=written_s)
        with contextlib.suppress(OSError):
            if _is_ours(path) and written_s > path.stat().st_mtime:
                os.utime(path, (written_s, written_s))

    def _remove_old(self) -> None:
        """And puts the others in order."""
        now_s = self._now_s()
        for path, file in self._files.items():
            if file.written_s < _NEVER_SET_S < now_s:  # Its age is unknown, and counts from now.
                self._date(path, now_s)
        old = [p for p, file in self._files.items() if now_s - file.written_s > self._most_age_s]
        if count := sum(map(self._remove, old)):
            days = self._most_age_s / _DAY_S
            log.info(f"Removed {counted(count, 'file')} from {self.path}, after {days:g} days.")
        # One from the future was written before the clock went back.
        order = {p: (f.written_s < now_s + _DAY_S, f.written_s) for p, f in self._files.items()}
        self._files = {path: self._files[path] for path in sorted(order, key=order.__getitem__)}

    def _prune(self, room: int) -> bool:
        """Removes the oldest until so many bytes fit. Says whether the disk has them."""
        while self._files and self._bytes + room > self._most_bytes:
            self._remove(next(iter(self._files)))
        try:
            existing = next(path for path in (self.path, *self.path.parents) if path.exists())
            disk = shutil.disk_usage(existing)
        except OSError:  # Writing will meet it.
            return True
        reserve = min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total)
        least = _LEAST_RESERVE * reserve
        wanted, free = room + min(max(disk.free, least), reserve), disk.free
        while self._files and free < wanted:
            if not self._has_warned:
                log.warning(f"The disk of {self.path} is full, so its oldest clips are removed.")
            oldest, self._has_warned = next(iter(self._files)), True
            size = self._files[oldest].size
            free += size * self._remove(oldest)
        return free >= room + least

    def _remove(self, path: Path) -> bool:
        self._forget(path)
        with contextlib.suppress(OSError):  # Another run may have been first.
            if _is_ours(path):
                path.unlink()
                return True
        return False

    def _forget(self, path: Path) -> None:
        if file := self._files.pop(path, None):
            self._bytes -= file.size


def _mark(path: Path) -> str:
    return f"{LIVE_MARK} {fingerprint(path.parent.name, path.name)}"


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
