"""Runs a command: its help, its messages, and its exit status."""

import contextlib
import inspect
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, cast

from ssn_tf.cli.flags import Options, describe_flags, parse_flags
from ssn_tf.cli.standard_error import StandardError
from ssn_tf.core.errors import InputError
from ssn_tf.core.log import log
from ssn_tf.core.progress import print_line

_TRAINING = "tensorflow", "keras", "onnx", "tf2onnx", "huggingface_hub", "safetensors", "filelock"
_EXTRAS = {"apache_beam": "beam", **dict.fromkeys(_TRAINING, "train")}


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print_line(prefix + record.getMessage(), sys.stderr)


def run_command(main: Callable[[Options], None], options: type[Options]) -> NoReturn:
    """The entry point of `python -m ssn_tf.<command>`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Whatever the user's other projects prefer.
    for number in _stop_signals():  # So that finished work is kept, and drafts are cleared away.
        signal.signal(number, signal.default_int_handler)
    sys.stderr = StandardError()
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # As stderr does.
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    status = exit_status(main, options, sys.argv[1:])
    if "tensorflow_io" in sys.modules:  # Its S3 client aborts the process as it is destroyed.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def exit_status(
    main: Callable[[Options], None], options: type[Options], arguments: Sequence[str]
) -> int:
    """Runs `main`. What a user can mend becomes one message, without a traceback."""
    if {"-h", "--help", "--helpfull"}.intersection(arguments):
        print(f"{inspect.getdoc(inspect.getmodule(main))}\n\nFlags:\n{describe_flags(options)}")
        return 0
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
