"""A table's cells, from separated text or a workbook, and the times that people type there."""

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
from ssn_tf.core.io import LARGEST_MB, read_text

TOP_ROWS = 200  # The header must be among these.
NOTHING = {"", "-", "na", "n/a", "nan", "null", "none"}

_BAD_WORKBOOK = zipfile.BadZipFile, zlib.error, SyntaxError, ValueError, LookupError, TypeError
_SEPARATORS = "\t,;|"
_MOST_ROWS, _MOST_COLUMNS = 1_000_000, 256
UNITS_S = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_HOURS = re.compile(r"\d+h\d+min")  # What a spreadsheet makes of 1:15.
_NUMBER = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)([a-z]*)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")
_SPACING = re.compile(r"[\s'\u2019]")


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
            size_mb = sum(member.file_size for member in archive.infolist()) / 1e6
        require(size_mb <= LARGEST_MB, f"{path} unpacks to over {LARGEST_MB} MB, the limit.")
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with contextlib.closing(book):
            pages = book.worksheets
            pages = [
                page for page in pages if not wanted or wanted.casefold() == page.title.casefold()
            ]
            require(pages, f"{path} has no sheet '{wanted}'. It has {listing(book.sheetnames)}.")
            return [_page_sheet(path, page) for page in pages]
    except _BAD_WORKBOOK as error:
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
    top = rows[:TOP_ROWS]
    return Sheet(path, top, lambda after: (r for r in rows if r.number > after), title=page.title)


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


@dataclasses.dataclass(frozen=True)
class TimeReader:
    mark: str | None  # For decimals, if one table's cells agree on it.

    @classmethod
    def for_cells(cls, cells: Iterable[str], separator: str | None) -> "TimeReader":
        """Spreadsheets separate with semicolons where they write decimal commas."""
        return cls(_decimal_mark(cells, usual="," if separator == ";" else None))

    def seconds(self, cell: str, unit_s: float, what: str) -> float:
        try:
            return parse_time_s(cell, unit_s, self.mark)
        except ValueError as error:
            raise InputError(f"{what} '{cell[:80]}' {error}.") from error


def _decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """Which of "." and "," marks decimals in these cells, or None if they do not agree on one.

    A cell such as 1,234 says nothing. If no cell says more, `usual` decides.
    """
    marks, unsure = set(), set()
    for cell in cells:
        if match := _NUMBER.fullmatch(_squeezed(cell)):
            found = re.findall("[.,]", match[1])
            if len(set(found)) == 1 and _THOUSANDS.fullmatch(match[1]):
                unsure.add(found[0])
            else:
                marks.update(found[-1:])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return usual if unsure == {","} else "." if "," not in unsure else None


def parse_time_s(cell: str, unit_s: float, mark: str | None) -> float:
    """Seconds from a cell whose column is in `unit_s`. The ValueError says what is wrong."""
    text = _squeezed(cell)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return round(int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".")), 9)
    if _HOURS.fullmatch(text):
        raise ValueError("may have been meant as minutes and seconds. Type it like 0:01:15")
    match = _NUMBER.fullmatch(text)
    if not match or match[2] not in ("", *UNITS_S):
        raise ValueError("is not a time. Write seconds (75.5) or a clock time (1:15.5)")
    number = match[1]
    if mark is None and "," in number and _THOUSANDS.fullmatch(number):
        raise ValueError("may have a decimal or a thousands comma. Write decimals with a point")
    mark = mark or ("," if "," in number else ".")
    whole, _, fraction = number.partition(mark)
    if _THOUSANDS.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        raise ValueError("is not a number. Write it like 1075.5") from None
    return round(value * UNITS_S.get(match[2], unit_s), 9)


def _squeezed(cell: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", cell)).lower().replace("\u2212", "-")
