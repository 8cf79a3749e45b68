"""Rows of cells, from separated text or from a workbook."""

import contextlib
import csv
import dataclasses
import datetime
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.text import LARGEST_MB, read_text

TOP_ROWS = 200  # The header must be among these.
NOTHING = {"", "-", "na", "n/a", "nan", "null", "none"}

_SEPARATORS = "\t,;|"
_MOST_ROWS, _MOST_COLUMNS = 1_000_000, 256


@dataclasses.dataclass(frozen=True)
class Row:
    place: str
    number: int
    cells: list[str]
    broken: tuple[int, ...] = ()  # The cells that ran over lines.

    def __getitem__(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


@dataclasses.dataclass(frozen=True)
class Sheet:
    """One way to read a file. Rows without any text are left out."""

    path: Path
    top: list[Row]
    rows_after: Callable[[int], Iterator[Row]]  # Those after the line of this number.
    separator: str | None = None
    title: str | None = None  # In a workbook.


def text_sheets(path: Path) -> list[Sheet]:
    """The file as each of the usual separators would cut it."""
    lines = io.StringIO(read_text(path).replace("\0", ""), newline=None).readlines()
    require(len(lines) <= _MOST_ROWS, f"{path} has over {_MOST_ROWS:,} lines, which is the limit.")

    def sheet(separator: str) -> Sheet:
        # Line by line, so that a title with a stray quote cannot swallow the header.
        top = [
            row
            for number, line in enumerate(lines[:TOP_ROWS])
            for row in _text_rows([line[: csv.field_size_limit()]], number, separator, path)
        ]
        return Sheet(
            path, top, lambda after: _text_rows(lines[after:], after, separator, path), separator
        )

    return [sheet(separator) for separator in _SEPARATORS]


def _text_rows(lines: list[str], skipped: int, separator: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = skipped + 1
    try:
        for raw in reader:
            broken = tuple(index for index, cell in enumerate(raw) if "\n" in cell.strip())
            if any(cells := tidy(raw)) and cells != ["```"]:  # Pasted from Markdown.
                yield Row(f"{path}, line {number}", number, cells, broken)
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} cannot be read ({error}). Check its quotes."
        ) from error


def workbook_sheets(path: Path, wanted: str | None) -> list[Sheet]:
    import openpyxl  # Here, so that `detect` starts sooner.

    try:
        with zipfile.ZipFile(path) as archive:
            size_mb = sum(own.file_size for own in archive.infolist()) / 1e6
        require(size_mb <= LARGEST_MB, f"{path} unpacks to over {LARGEST_MB} MB, the limit.")
        with contextlib.closing(
            openpyxl.load_workbook(path, read_only=True, data_only=True)
        ) as book:
            pages = [
                own
                for own in book.worksheets
                if (wanted or own.title).casefold() == own.title.casefold()
            ]
            require(pages, f"{path} has no sheet '{wanted}'. It has {listing(book.sheetnames)}.")
            return [_page_sheet(path, page) for page in pages]
    except (
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        ValueError,
        LookupError,
        TypeError,
    ) as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({type(error).__name__}). Take off any "
            "password, and save it again as .xlsx or CSV."
        ) from error


def _page_sheet(path: Path, page: Any) -> Sheet:
    page.reset_dimensions()  # Some programs state a size that is far too small, or far too large.
    rows = []
    for number, raw in enumerate(page.iter_rows(), 1):
        if any(cells := tidy(map(_shown, raw[:_MOST_COLUMNS]))):
            rows.append(Row(f"{path}, sheet '{page.title}', row {number}", number, cells))
        require(number <= 2**20, f"{path} has more rows than a spreadsheet can.")
    return Sheet(
        path,
        rows[:TOP_ROWS],
        lambda after: (own for own in rows if own.number > after),
        title=page.title,
    )


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        if "s" not in cell.number_format.lower():  # Typed as 1:15, which Excel takes for hours.
            return f"{minutes // 60:.0f} h {minutes % 60:.0f} min"
        return f"{minutes:.0f}:{seconds:06.3f}"
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return f"{value:0{len(cell.number_format)}}"
    return "" if value is None else str(value)


def tidy(cells: Iterable[str]) -> list[str]:
    """Also takes off the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    texts = (unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells)
    return [text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text for text in texts]
