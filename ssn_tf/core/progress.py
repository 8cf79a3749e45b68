"""Progress bars, on standard error."""

import sys
from typing import Any, TextIO

from tqdm import tqdm


def progress(title: str, total: int | None, unit: str, **options: Any) -> "tqdm[Any]":
    """Vanishes when done. Where standard error is a log, it writes only every few seconds."""
    if not sys.stderr.isatty():
        options |= {"mininterval": 5.0, "delay": 5.0}
    return tqdm(desc=title, total=total, unit=unit, leave=False, **options)


def print_line(text: str, file: TextIO) -> None:
    """Prints at once and, on a terminal, above any bar."""
    if file.isatty():
        tqdm.write(text, file)
    else:
        print(text, file=file, flush=True)
