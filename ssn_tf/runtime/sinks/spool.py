"""Keeps messages on disk until their receiver has them, for any run that sends to it.

STATE/outbox/COMMAND-SLOT/SINK-RECEIVER/NUMBER.json    a message
                                       /open-ID.json   what closes a `started`, if its run is killed

A run holds the lock of one slot, and takes its receivers' messages from those that nobody holds.
A command has a second slot only while it runs twice.
"""

import collections
import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from ssn_tf.core.errors import log
from ssn_tf.core.io import atomic_write
from ssn_tf.runtime.messages import Message, Report, Status
from ssn_tf.runtime.sinks.outbox import Waiting

_MESSAGES = "*.json"  # In order of name, the open ones come last.


def default_state_folder() -> Path:
    """The one that systemd gives a service, or else the user's."""
    given = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return Path(given) if given else platformdirs.user_state_path("ssn_tf", appauthor=False)


class Slot:
    """A run's own folder. Where the disk does not allow one yet, it is claimed later."""

    def __init__(self, state: Path, command: str, patience_s: float = 0.0) -> None:
        """It waits so long for a run of the same command that may be about to end."""
        self.root, self.command = state / "outbox", command
        self._turn = filelock.FileLock(self.root / "lock")  # For taking and leaving slots.
        self._held: tuple[Path, filelock.BaseFileLock] | None = None
        self.name, self.id = f"{command}-1", uuid.uuid4().hex
        with contextlib.suppress(OSError):  # Each spool will meet it, and say so.
            for folder in filter(_has_messages, self.root.glob(f"{command}-*")):
                with (
                    contextlib.suppress(filelock.Timeout),
                    filelock.FileLock(folder / "lock", patience_s),
                ):
                    pass
            self.name = self.claim().name
            # It outlives a power cut, so that a broker knows the new connection for the lost one's.
            if not (file := self.claim() / "id").exists():
                _store(file, self.id)
            self.id = file.read_text("ascii")

    def claim(self) -> Path:
        if not self._held:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            with self._turn:
                slots = (self.root / f"{self.command}-{number}" for number in itertools.count(1))
                self._held = self._held or next((s, lock) for s in slots if (lock := _take(s)))
        return self._held[0]

    def abandoned(self, sinks: str = "*") -> Iterator[Path]:
        """Holds in turn each slot that no run does, and that has messages for these sinks."""
        for other in sorted(self.root.glob("*-*")):
            if other != self.claim() and _has_messages(other, sinks):
                with self._turn:
                    if lock := _take(other):
                        try:
                            yield other
                        finally:
                            _leave(other, lock)

    def name_stranded(self) -> None:
        """Once this run's spools have taken theirs."""
        with contextlib.suppress(OSError):
            for other in self.abandoned():
                log.warning(
                    f"Messages for another receiver wait in {other}. Give its address again to "
                    "deliver them, or delete the folder."
                )

    def close(self) -> None:
        if self._held:
            with contextlib.suppress(OSError), self._turn:
                _leave(*self._held)


class Spool:
    """One receiver's messages, a file each. A disk that fails holds none of them up."""

    def __init__(self, slot: Slot, sink: str, receiver: str) -> None:
        self._slot, self._sink, self._name = slot, sink, f"{sink}-{receiver}"
        self._folder: Path | None = None
        self._numbers = itertools.count()
        self._left: list[Path] = []  # By other runs, and not yet loaded.
        self._unwritten = collections.deque[Waiting]()
        self._lock, self._is_failing = threading.Lock(), False

    def load(self) -> list[Waiting]:
        """Those that other runs have left since the last call, in order."""
        with self._lock:
            with contextlib.suppress(OSError):
                self._open()
                for other in self._slot.abandoned(f"{self._sink}*"):
                    self._adopt(other)
            files, self._left = self._left, []
        return [waiting for file in files if (waiting := _read(file))]

    def add(self, waiting: Waiting) -> None:
        with self._lock:
            self._unwritten.append(waiting)
        self.write()

    def write(self) -> None:
        """Gives a file to each message that has none yet, as far as the disk allows."""
        with self._lock:
            try:
                while self._unwritten:
                    self._unwritten[0].file = self._write(self._unwritten[0].message)
                    self._unwritten.popleft()
                    self._is_failing = False
            except OSError as error:
                if not self._is_failing:
                    log.warning(
                        f"Messages cannot be kept in {self._slot.root} "
                        f"({error.__cause__ or error}). They wait in memory."
                    )
                self._is_failing = True

    def remove(self, waiting: Waiting) -> None:
        with self._lock, contextlib.suppress(OSError):  # At worst, it is delivered once more.
            if waiting.file:
                waiting.file.unlink()
                return
            self._unwritten.remove(waiting)
            if self._folder and getattr(waiting.message, "state", "started") != "started":
                _closing(self._folder, waiting.message).unlink()

    def _open(self) -> Path:
        if not self._folder:
            (folder := self._slot.claim() / self._name).mkdir(exist_ok=True)
            stems = (file.stem for file in folder.glob(_MESSAGES))
            last = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
            self._folder, self._numbers = folder, itertools.count(last + 1)
            self._adopt(self._slot.claim())
        return self._folder

    def _adopt(self, slot: Path) -> None:
        # A command's own are its own under a new token too. Release 0.2 named only the sink.
        is_same_command = slot.name.rpartition("-")[0] == self._slot.command
        name = f"{self._sink}*" if is_same_command else self._name
        for file in sorted(slot.glob(f"{name}/{_MESSAGES}")):
            self._left.append(file.rename(self._next()))

    def _next(self) -> Path:
        return self._open() / f"{next(self._numbers):012}.json"

    def _write(self, message: Message) -> Path:
        closing, file = _closing(self._open(), message), self._next()
        if isinstance(message, Report) and message.utc_offset_s is not None:
            if message.state == "started":
                _store(closing, json.dumps(vars(dataclasses.replace(message, state="cancelled"))))
            elif closing.exists():  # In its place, so that no kill leaves both.
                _store(closing, json.dumps(vars(message)))
                return closing.rename(file)
        _store(file, json.dumps(vars(message)))
        return file


def _closing(folder: Path, message: Message) -> Path:
    return folder / f"open-{message.id}.json"


def _store(file: Path, text: str) -> None:
    with atomic_write(file, durable=True) as draft:
        draft.write_text(text, "ascii")


def _read(file: Path) -> Waiting | None:
    try:
        fields = json.loads(file.read_bytes())
        return Waiting((Status if "status" in fields else Report)(**fields), file)
    except (OSError, ValueError, TypeError) as error:
        log.warning(f"The message in {file} cannot be read ({error}), and is left there.")
        return None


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


def _has_messages(slot: Path, sinks: str = "*") -> bool:
    return any(slot.glob(f"{sinks}/{_MESSAGES}"))
