"""Runs a command: its help, its messages, and its exit status."""

import atexit
import contextlib
import inspect
import io
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, cast

from ssn_tf.core.errors import InputError, log, print_line, warnings_given
from ssn_tf.core.flags import Options, describe_flags, parse_flags
from ssn_tf.core.secrets import masked

_TRAINING = "tensorflow", "keras", "onnx", "tf2onnx", "huggingface_hub", "safetensors"
_EXTRAS = {"aiohttp": "page", "apache_beam": "beam", **dict.fromkeys(_TRAINING, "train")}
_FILE = 2
_MOST_WAITING = 1000
_LAST_WAIT_S = 1.0


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print_line(prefix + record.getMessage(), sys.stderr)


def run_command(
    main: Callable[[Options], None], options: type[Options], arguments: Sequence[str] | None = None
) -> NoReturn:
    """The entry point of every command."""
    for number in _stop_signals():  # So that finished work is kept, and drafts are cleared away.
        signal.signal(number, signal.default_int_handler)
    sys.stderr = StandardError()
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # As stderr does.
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    status = exit_status(main, options, sys.argv[1:] if arguments is None else arguments)
    if "tensorflow_io" in sys.modules:  # Its S3 client aborts the process as it is destroyed.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def exit_status(
    main: Callable[[Options], None], options: type[Options], arguments: Sequence[str]
) -> int:
    """Runs `main`. What a user can mend becomes one message, without a traceback."""
    if {"-h", "--help", "--helpfull"}.intersection(arguments):
        print(f"{inspect.getdoc(inspect.getmodule(main))}\n\n{describe_flags(options)}")
        return 0
    warnings_given.clear()
    try:
        main(parse_flags(options, arguments))
        return 0
    except KeyboardInterrupt:
        log.error("Interrupted.")
        return 130
    except BrokenPipeError:  # As in `detect | head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        log.error(str(error))
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get(error.name or "")):
            raise
        log.error(f'This needs {error.name}. In the ssn_tf folder: pip install ".[{extra}]"')
    return 1


@contextlib.contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal to stop asks for an orderly end. A second interrupts as usual."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    before = {number: signal.signal(number, handle) for number in _stop_signals()}
    try:
        yield
    finally:
        restore()


def _stop_signals() -> list[signal.Signals]:
    """Not SIGHUP under nohup, which has asked for it to be ignored."""
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none.
    heeds_hang_up = hang_up and signal.getsignal(hang_up) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if heeds_hang_up else [])]


class StandardError(io.TextIOBase):
    """Text that cannot be written is dropped: there is nowhere left to say so."""

    encoding = getattr(sys.__stderr__, "encoding", "utf-8")

    def __init__(self) -> None:
        self.waiting: queue.Queue[str] | None = None
        if sys.stderr is None:  # Or the next file to be opened would get the libraries' messages.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _FILE)
        # On a Windows console, this turns UTF-8 into the console's characters. os.write does not.
        self._bytes = open(_FILE, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def write(self, text: str) -> int:
        if waiting := self.waiting:
            with contextlib.suppress(queue.Full):
                waiting.put_nowait(text)
        else:
            self.write_now(text)
        return len(text)

    def write_now(self, text: str) -> None:
        data = masked(text).encode(self.encoding, "backslashreplace")
        with contextlib.suppress(OSError):
            while data and (written := self._bytes.write(data)):
                data = data[written:]

    def fileno(self) -> int:
        return _FILE

    def isatty(self) -> bool:
        return os.isatty(_FILE)


def stop_blocking() -> None:
    """From here on a thread does the writing, so that a pipe that nobody reads stops no camera."""
    if not isinstance(stream := sys.stderr, StandardError):
        return
    waiting = stream.waiting = queue.Queue(_MOST_WAITING)

    def write() -> None:
        while True:
            stream.write_now(waiting.get())
            waiting.task_done()

    threading.Thread(target=write, name="ssn_tf standard error", daemon=True).start()
    atexit.register(_drain, waiting)


def _drain(waiting: queue.Queue[str]) -> None:
    deadline_s = time.monotonic() + _LAST_WAIT_S
    while waiting.unfinished_tasks and time.monotonic() < deadline_s:
        time.sleep(0.01)
