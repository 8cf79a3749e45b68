"""A standard error that shows no secret, and whose failure is never the program's."""

import atexit
import contextlib
import io
import os
import queue
import sys
import threading
import time

from ssn_tf.core.secrets import masked

_FILE = 2
_MOST_WAITING = 1000
_LAST_WAIT_S = 1.0


class StandardError(io.TextIOBase):
    """Text that cannot be written is dropped: there is nowhere left to say so."""

    encoding = sys.getfilesystemencoding()

    def __init__(self) -> None:
        self.waiting: queue.Queue[str] | None = None
        if sys.stderr is None:  # Or the next file to be opened would get the libraries' messages.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _FILE)

    def write(self, text: str) -> int:
        if waiting := self.waiting:
            with contextlib.suppress(queue.Full):
                waiting.put_nowait(text)
        else:
            _write(text)
        return len(text)

    def fileno(self) -> int:
        return _FILE

    def isatty(self) -> bool:
        return os.isatty(_FILE)


def stop_blocking() -> None:
    """From here on a thread does the writing, so that a pipe that nobody reads stops no camera."""
    if not isinstance(sys.stderr, StandardError):
        return
    waiting = sys.stderr.waiting = queue.Queue(_MOST_WAITING)

    def write() -> None:
        while True:
            _write(waiting.get())
            waiting.task_done()

    threading.Thread(target=write, name="ssn_tf standard error", daemon=True).start()
    atexit.register(_drain, waiting)


def _drain(waiting: queue.Queue[str]) -> None:
    deadline_s = time.monotonic() + _LAST_WAIT_S
    while waiting.unfinished_tasks and time.monotonic() < deadline_s:
        time.sleep(0.01)


def _write(text: str) -> None:
    data = masked(text).encode(StandardError.encoding, "backslashreplace")
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(_FILE, data) :]
