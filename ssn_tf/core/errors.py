"""What the user is told: errors that they can mend, the log, and progress."""

import functools
import importlib
import logging
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from ssn_tf.core.secrets import masked

log = logging.getLogger("ssn_tf")
warnings_given: list[str] = []  # By the command that is running, for its report.

_MOST_WARNINGS_KEPT = 500
_importing = threading.Lock()


class InputError(Exception):
    """Something given to ssn_tf cannot be used. The message names it, and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(masked(message))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Joins names for a message: "a, b and 3 more"."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def warn_once(message: str) -> None:
    if masked(message) not in warnings_given:
        log.warning(message)


def _mask(record: logging.LogRecord) -> bool:
    record.msg, record.args = masked(record.getMessage()), None
    return True


def _remember(record: logging.LogRecord) -> bool:
    is_new = record.levelno == logging.WARNING and record.msg not in warnings_given
    if is_new and len(warnings_given) < _MOST_WARNINGS_KEPT:
        warnings_given.append(record.msg)
    return True


log.addFilter(_mask)
log.addFilter(_remember)


def progress(title: str, unit: str, items: Any = None, **options: Any) -> "tqdm[Any]":
    """Vanishes when done. Where standard error is a log, it writes only every few seconds."""
    if not sys.stderr.isatty():
        options |= {"mininterval": 5.0, "delay": 5.0}
    return tqdm(items, title, unit=unit, leave=False, **options)


def print_line(text: str, file: TextIO) -> None:
    """Prints at once and, on a terminal, above any bar."""
    if file.isatty():
        tqdm.write(text, file)
    else:
        print(text, file=file, flush=True)


@functools.cache
def import_tensorflow() -> Any:
    """Imports it without the notices that it prints before any log level can be set."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Whatever the user's other projects prefer.
    with _importing, Path(os.devnull).open("wb") as nowhere:
        standard_error = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            return importlib.import_module("tensorflow")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
