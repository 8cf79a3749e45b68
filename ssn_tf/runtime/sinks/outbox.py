"""A bounded queue in front of each sink, and the sinks that need no network."""

import collections
import contextlib
import dataclasses
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ssn_tf.core.errors import counted, log, print_line
from ssn_tf.runtime.messages import Message

if TYPE_CHECKING:
    from ssn_tf.runtime.sinks.spool import Spool

_Outcome = Literal["sent", "dropped", "forbidden"]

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


class Forbidden(Exception):
    """The receiver has not taken all of this message. It is kept, and holds no other up."""


@dataclasses.dataclass(eq=False)
class Waiting:
    message: Message
    file: Path | None = None  # In the spool.
    since_s: float = dataclasses.field(default_factory=time.monotonic)  # It came, or was forbidden.

    @property
    def topic(self) -> tuple[str, type]:
        """Messages that share it never change their order."""
        return self.message.video, type(self.message)


_Queue = collections.deque[Waiting]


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

    With a `spool`, it sends what other runs have left there, and leaves what it cannot deliver.
    """

    def __init__(self, sink: Sink, spool: "Spool | None" = None, most: int = _MOST_WAITING) -> None:
        self.name, self.spool, self._sink, self._most = sink.name, spool, sink, most
        self.sent = self.dropped = self.kept = 0
        self.is_held_up = False  # Whether a message has to be tried again.
        self._waiting = _Queue()
        self._forbidden = collections.defaultdict[object, _Queue](_Queue)  # By topic.
        self._forbidden_for = set[str]()  # The reasons that have been logged.
        self._sending: Waiting | None = None
        self._closed = self._overflowed = False
        self._changed = threading.Condition()
        self._take_over()
        self._thread = threading.Thread(target=self._deliver, name="ssn_tf outbox", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues)) + bool(self._sending)

    @property
    def _queues(self) -> list[_Queue]:
        """Those with the oldest messages come first."""
        return [*self._forbidden.values(), self._waiting]

    def put(self, message: Message) -> None:
        waiting = Waiting(message)
        if self.spool:
            self.spool.add(waiting)
        with self._changed:
            self._waiting.append(waiting)
            if sum(map(len, self._queues)) > self._most:
                self._remove(next(filter(None, self._queues)).popleft())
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
            if self.spool:
                self.spool.write()
            left = [each.file for each in itertools.chain([self._sending], *self._queues) if each]
            self.dropped += left.count(None)
            self.kept += len(left) - left.count(None)
            self._waiting.clear()
            self._forbidden.clear()
            self._closed, self._sending = True, None
            self._changed.notify_all()
        if not left:
            self._thread.join(_LONGEST_PAUSE_S)

    def _take_over(self) -> None:
        with self._changed:
            if self.spool and not self._closed and (left := self.spool.load()):
                log.info(f"{self.name} will get {counted(len(left), 'message')} of an earlier run.")
                self._waiting.extendleft(reversed(left))

    def _deliver(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._due() or self._closed, _IDLE_S)
                self._sending = waiting = queue.popleft() if (queue := self._due()) else None
            if waiting:
                self._settle(waiting, self._send(waiting.message), is_new=queue is self._waiting)
            elif not self._closed:
                self._take_over()
                with contextlib.suppress(Exception):  # The next message will meet it, and say so.
                    self._sink.keep_alive()
        with contextlib.suppress(Exception):  # Every message has been accounted for.
            self._sink.close()

    def _due(self) -> _Queue:
        """The queue whose turn it is, which may be empty.

        New messages come first, once the forbidden ones of their topic have had another try.
        """
        if self._waiting:
            before_s, queues = self._waiting[0].since_s, [self._forbidden[self._waiting[0].topic]]
        else:
            before_s, queues = time.monotonic() - _LONGEST_PAUSE_S, list(self._forbidden.values())
        due = (queue for queue in queues if queue and queue[0].since_s < before_s)
        return next(due, self._waiting)

    def _settle(self, waiting: Waiting, outcome: _Outcome, is_new: bool) -> None:
        with self._changed:
            if outcome == "forbidden" and not self._closed:
                waiting.since_s, queue = time.monotonic(), self._forbidden[waiting.topic]
                queue.insert(len(queue) if is_new else 0, waiting)
            elif not self._closed:
                self._remove(waiting)
                self.sent += outcome == "sent"
                self.dropped += outcome == "dropped"
            self.is_held_up = any(self._forbidden.values())
            self._sending, self._overflowed = None, self._overflowed and bool(self._waiting)
            self._changed.notify_all()

    def _remove(self, waiting: Waiting) -> None:
        if self.spool:
            self.spool.remove(waiting)

    def _send(self, message: Message) -> _Outcome:
        pause_s, faults, told = _FIRST_PAUSE_S, 0, ""
        while not self._closed:
            wait_s = pause_s
            try:
                self._sink.send(message)
            except Refused as error:
                log.warning(f"{self.name} refused a message ({error}), which is dropped.")
                break
            except Forbidden as error:
                if str(error) not in self._forbidden_for:
                    log.warning(f"{self.name} {error}. Those messages will wait.")
                self._forbidden_for.add(str(error))
                return "forbidden"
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
                return "sent"
            if self.spool:  # There may be room on the disk by now.
                self.spool.write()
            with self._changed:
                self._changed.wait_for(lambda: self._closed, wait_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return "dropped"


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
