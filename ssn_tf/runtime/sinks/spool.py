"""Keeps messages on disk until their receiver has them, for the same command to find again.

STATE/outbox/COMMAND-SLOT/SINK/NUMBER.json

A run holds the lock of one slot. There is a second only while the same command runs twice.
"""

import contextlib
import itertools
import json
import os
import shutil
import uuid
from pathlib import Path

import filelock
import platformdirs

from ssn_tf.core.errors import log
from ssn_tf.core.io import atomic_write
from ssn_tf.runtime.reporter import Message, Report, Status

_MESSAGES = "[0-9]*.json"


def default_state_folder() -> Path:
    """The one that systemd gives a service, or else the user's."""
    given = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return Path(given) if given else platformdirs.user_state_path("ssn_tf", appauthor=False)


class Spool:
    """One sink's messages, a file each. A disk that fails holds none of them up."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._is_failing = folder, False
        self._numbers = itertools.count(_last_number(folder) + 1)

    def load(self) -> list[tuple[Message, Path | None]]:
        """Those that are waiting, in order, with their files."""
        waiting: list[tuple[Message, Path | None]] = []
        for file in sorted(self.folder.glob(_MESSAGES)):
            try:
                fields = json.loads(file.read_bytes())
                waiting.append(((Status if "status" in fields else Report)(**fields), file))
            except (OSError, ValueError, TypeError) as error:
                log.warning(f"The message in {file} cannot be read ({error}), and is left there.")
        return waiting

    def add(self, message: Message) -> Path | None:
        file = _numbered(self.folder, next(self._numbers))
        try:
            with atomic_write(file, durable=True) as draft:
                draft.write_text(json.dumps(vars(message)), "ascii")
        except OSError as error:
            if not self._is_failing:
                cause = error.__cause__ or error
                log.warning(
                    f"Messages cannot be kept in {self.folder} ({cause}). They wait in memory."
                )
            self._is_failing = True
            return None
        self._is_failing = False
        return file


class Slot:
    """A run's own folder. It takes over what earlier runs of the same `command` have left."""

    def __init__(self, state: Path, command: str, patience_s: float = 0.0) -> None:
        """It waits so long for a run that holds messages, and may be about to end."""
        self._root = state / "outbox"
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        for folder in filter(_has_messages, self._root.glob(f"{command}-*")):
            with (
                contextlib.suppress(filelock.Timeout),
                filelock.FileLock(folder / "lock", patience_s),
            ):
                pass
        self._turn = filelock.FileLock(self._root / "lock")  # For taking and leaving slots.
        with self._turn:
            slots = (self._root / f"{command}-{number}" for number in itertools.count(1))
            self._folder, self._lock = next((each, lock) for each in slots if (lock := _take(each)))
            for other in sorted(self._root.glob("*-*")):
                is_ours = other.name.startswith(f"{command}-")
                is_wanted = other != self._folder and (is_ours or _has_messages(other))
                if is_wanted and (lock := _take(other)):
                    if is_ours:
                        self._adopt(other)
                    else:
                        log.warning(
                            f"Messages of another command wait in {other}. Give that command "
                            "again to deliver them, or delete the folder."
                        )
                    _leave(other, lock)
        self.name = self._folder.name
        # It outlives a power cut, so that a broker knows the new connection for the lost one's.
        file = self._folder / "id"
        if not file.exists():
            with atomic_write(file, durable=True) as draft:
                draft.write_text(uuid.uuid4().hex, "ascii")
        self.id = file.read_text("ascii")

    def spool(self, sink: str) -> Spool:
        return Spool(self._folder / sink)

    def close(self) -> None:
        with self._turn:
            _leave(self._folder, self._lock)

    def _adopt(self, other: Path) -> None:
        for theirs in filter(Path.is_dir, other.iterdir()):
            (ours := self._folder / theirs.name).mkdir(exist_ok=True)
            for number, file in enumerate(sorted(theirs.glob(_MESSAGES)), _last_number(ours) + 1):
                file.rename(_numbered(ours, number))


def _take(folder: Path) -> filelock.BaseFileLock | None:
    folder.mkdir(exist_ok=True)
    try:
        (lock := filelock.FileLock(folder / "lock", thread_local=False)).acquire(blocking=False)
    except filelock.Timeout:
        return None
    return lock


def _leave(folder: Path, lock: filelock.BaseFileLock) -> None:
    lock.release()
    if not _has_messages(folder):
        shutil.rmtree(folder, ignore_errors=True)


def _has_messages(folder: Path) -> bool:
    return any(folder.glob(f"*/{_MESSAGES}"))


def _numbered(folder: Path, number: int) -> Path:
    return folder / f"{number:012}.json"


def _last_number(folder: Path) -> int:
    stems = (file.stem for file in folder.glob(_MESSAGES))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)
