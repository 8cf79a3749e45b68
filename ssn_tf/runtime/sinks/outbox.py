"""A bounded queue in front of each sink, and the sinks that need no network."""

import collections
import contextlib
import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from ssn_tf.core.errors import log, print_line
from ssn_tf.runtime.reporter import Message

_MOST_WAITING = 10_000
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_MOST_FAULTS = 3  # Tries of a message that fails in an unexpected way.


class Refused(Exception):
    """The receiver will never take this message, so trying again would hold up the rest."""


class Sink(Protocol):
    name: str  # Without secrets.

    def send(self, message: Message) -> None:
        """Returns once the message is safely there. Raises OSError if it may not be."""

    def close(self) -> None: ...


class Outbox:
    """Delivers in order and at least once. When it is full, the oldest message is dropped."""

    def __init__(self, sink: Sink, most: int = _MOST_WAITING) -> None:
        self.name, self._sink, self._most = sink.name, sink, most
        self.sent = self.dropped = 0
        self._waiting: collections.deque[Message] = collections.deque()
        self._sending = self._closed = self._overflowed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._deliver, name="ssn_tf outbox", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting) + self._sending

    def put(self, message: Message) -> None:
        with self._changed:
            self._waiting.append(message)
            if len(self._waiting) > self._most:
                self._waiting.popleft()
                self.dropped += 1
                if not self._overflowed:
                    log.warning(
                        f"{self.name} is {self._most} messages behind. Dropping the oldest."
                    )
                self._overflowed = True
            self._changed.notify_all()

    def close(self, deadline_s: float) -> None:
        """Goes on delivering until then, on `time.monotonic`. What is left counts as dropped."""
        with self._changed:
            self._changed.wait_for(lambda: not self.waiting, deadline_s - time.monotonic())
            self.dropped += (left := self.waiting)
            self._waiting.clear()
            self._closed, self._sending = True, False
            self._changed.notify_all()
        if not left:
            self._thread.join(_LONGEST_PAUSE_S)

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    break
                message, self._sending = self._waiting.popleft(), True
            delivered = self._send(message)
            with self._changed:
                if not self._closed:
                    self.sent, self.dropped = self.sent + delivered, self.dropped + (not delivered)
                self._sending, self._overflowed = False, self._overflowed and bool(self._waiting)
                self._changed.notify_all()
        with contextlib.suppress(Exception):  # Every message has been accounted for.
            self._sink.close()

    def _send(self, message: Message) -> bool:
        pause_s, faults = _FIRST_PAUSE_S, 0
        while not self._closed:
            try:
                self._sink.send(message)
            except Refused as error:
                log.warning(f"{self.name} refused a message ({error}), which is dropped.")
                break
            except OSError as error:
                if pause_s == _FIRST_PAUSE_S:
                    log.warning(f"{self.name} cannot be reached ({error}). Messages will wait.")
            except Exception as error:  # It may pass, or it may be about this message alone.
                if (faults := faults + 1) == _MOST_FAULTS:
                    log.warning(f"{self.name} failed on a message ({error!r}), which is dropped.")
                    break
            else:
                if pause_s > _FIRST_PAUSE_S:
                    log.info(f"{self.name} takes messages again.")
                return True
            with self._changed:
                self._changed.wait_for(lambda: self._closed, pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return False


class LinesFile:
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

    def close(self) -> None:
        """No file is held open."""


class StandardOutput:
    name = "Standard output"

    def __init__(self, on_broken_pipe: Callable[[], None]) -> None:
        self._on_broken_pipe = on_broken_pipe

    def send(self, message: Message) -> None:
        try:
            print_line(json.dumps(message.to_json()), sys.stdout)
        except BrokenPipeError:
            self._on_broken_pipe()
            raise Refused("its reader has gone") from None

    def close(self) -> None:
        """It is the process's."""
