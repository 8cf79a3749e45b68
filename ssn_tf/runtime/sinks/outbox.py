"""A bounded queue in front of each sink, and the sinks that need no network."""

import collections
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ssn_tf.core.errors import counted, log, print_line
from ssn_tf.runtime.reporter import Message

if TYPE_CHECKING:
    from ssn_tf.runtime.sinks.spool import Spool

_Entry = tuple[Message, Path | None]  # With its file in the spool.

_MOST_WAITING = 10_000
_IDLE_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_MOST_FAULTS = 3  # Tries of a message that fails in an unexpected way.


class Refused(Exception):
    """The receiver will never take this message, so trying again would hold up the rest."""


class Declined(OSError):
    """The receiver has answered, and does not take it now. It may have said how long to wait."""

    def __init__(self, reason: str, wait_s: float = 0.0) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


class Sink:
    name: str  # Without secrets.

    def send(self, message: Message) -> None:
        """Returns once the message is safely there. Raises OSError if it may not be."""
        raise NotImplementedError

    def keep_alive(self) -> None:
        """Called every few seconds while there is nothing to send."""

    def close(self) -> None:
        """Called once, at the end."""


class Outbox:
    """Delivers in order and at least once. When it is full, the oldest message is dropped.

    With a `spool`, it begins with what is waiting there, and leaves there what it cannot deliver.
    """

    def __init__(self, sink: Sink, spool: "Spool | None" = None, most: int = _MOST_WAITING) -> None:
        self.name, self.spool, self._sink, self._most = sink.name, spool, sink, most
        self.sent = self.dropped = self.kept = 0
        self.is_held_up = False  # Whether a message has to be tried again.
        self._waiting = collections.deque[_Entry](spool.load() if spool else ())
        self._sending: _Entry | None = None
        self._closed = self._overflowed = False
        self._changed = threading.Condition()
        if self._waiting:
            count = counted(len(self._waiting), "message")
            log.info(f"{self.name} will first get {count} from an earlier run.")
        self._thread = threading.Thread(target=self._deliver, name="ssn_tf outbox", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting) + bool(self._sending)

    def put(self, message: Message) -> None:
        file = self.spool.add(message) if self.spool else None
        with self._changed:
            self._waiting.append((message, file))
            if len(self._waiting) > self._most:
                _remove(self._waiting.popleft())
                self.dropped += 1
                if not self._overflowed:
                    log.warning(
                        f"{self.name} is {self._most} messages behind. Dropping the oldest."
                    )
                self._overflowed = True
            self._changed.notify_all()

    def close(self, deadline_s: float) -> None:
        """Goes on delivering until then, on `time.monotonic`. The rest is `kept` or `dropped`."""
        with self._changed:
            self._changed.wait_for(lambda: not self.waiting, deadline_s - time.monotonic())
            left = [file for _, file in filter(None, (self._sending, *self._waiting))]
            self.dropped += left.count(None)
            self.kept += len(left) - left.count(None)
            self._waiting.clear()
            self._closed, self._sending = True, None
            self._changed.notify_all()
        if not left:
            self._thread.join(_LONGEST_PAUSE_S)

    def _deliver(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed, _IDLE_S)
                self._sending = entry = self._waiting.popleft() if self._waiting else None
            if entry:
                self._settle(entry, self._send(entry[0]))
            elif not self._closed:
                with contextlib.suppress(Exception):  # The next message will meet it, and say so.
                    self._sink.keep_alive()
        with contextlib.suppress(Exception):  # Every message has been accounted for.
            self._sink.close()

    def _settle(self, entry: _Entry, is_delivered: bool) -> None:
        with self._changed:
            if not self._closed:
                _remove(entry)
                self.sent += is_delivered
                self.dropped += not is_delivered
            self.is_held_up = False
            self._sending, self._overflowed = None, self._overflowed and bool(self._waiting)
            self._changed.notify_all()

    def _send(self, message: Message) -> bool:
        pause_s, faults, told = _FIRST_PAUSE_S, 0, ""
        while not self._closed:
            wait_s = pause_s
            try:
                self._sink.send(message)
            except Refused as error:
                log.warning(f"{self.name} refused a message ({error}), which is dropped.")
                break
            except OSError as error:
                trouble = "cannot be reached"
                if isinstance(error, Declined):
                    trouble, wait_s = "does not take messages", max(pause_s, error.wait_s)
                if trouble != told:
                    log.warning(f"{self.name} {trouble} ({error}). Messages will wait.")
                self.is_held_up, told = True, trouble
            except Exception as error:  # It may pass, or it may be about this message alone.
                if (faults := faults + 1) == _MOST_FAULTS:
                    log.warning(f"{self.name} failed on a message ({error!r}), which is dropped.")
                    break
            else:
                if pause_s > _FIRST_PAUSE_S:
                    log.info(f"{self.name} takes messages again.")
                return True
            with self._changed:
                self._changed.wait_for(lambda: self._closed, wait_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return False


def _remove(entry: _Entry) -> None:
    if file := entry[1]:
        with contextlib.suppress(OSError):  # At worst, it is delivered once more.
            file.unlink()


class LinesFile(Sink):
    """Appends. The file is opened for each line, so it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()

    def send(self, message: Message) -> None:
        with self._path.open("a+b") as file:
            # A full disk or a power cut may have left half a line, which must not spoil this one.
            file.seek(max(0, file.tell() - 1))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(start + json.dumps(message.to_json()).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


class StandardOutput(Sink):
    name = "Standard output"

    def __init__(self, on_broken_pipe: Callable[[], None]) -> None:
        self._on_broken_pipe = on_broken_pipe

    def send(self, message: Message) -> None:
        try:
            print_line(json.dumps(message.to_json()), sys.stdout)
        except BrokenPipeError:
            self._on_broken_pipe()
            raise Refused("its reader has gone") from None
