"""A table's cells, from separated text or a list of records."""

import csv
import dataclasses
import io
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, progress, require

TOP_ROWS = 200  # The header must be among these.
NOTHING = {"", "-", "na", "n/a", "nan", "null", "none"}
SPACES = " "

_SEPARATORS = "\t,;|" + SPACES
_MOST_ROWS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Row:
    place: str
    number: int
    cells: list[str]
    broken: tuple[int, ...] = ()  # The cells that ran over lines.
    lines: int = 1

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

    @classmethod
    def of(cls, path: Path, rows: list[Row], title: str | None = None) -> "Sheet":
        return cls(path, rows[:TOP_ROWS], lambda n: (r for r in rows if r.number > n), title=title)


def text_sheets(path: Path, text: str) -> list[Sheet]:
    """The text as each of the usual separators would cut it."""
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    require(len(lines) <= _MOST_ROWS, f"{path} has over {_MOST_ROWS:,} lines, which is the limit.")
    filled = (number for number, line in enumerate(lines) if line.strip())
    first_lines = list(itertools.islice(filled, TOP_ROWS))

    def sheet(separator: str) -> Sheet:
        def rows_after(number: int) -> Iterator[Row]:
            shown = progress(f"Reading {path.name}", "line", lines[number:], delay=1)
            return _text_rows(shown, number, separator, path)

        # Line by line, so that a title with a stray quote cannot swallow the header.
        top = [
            row
            for number in first_lines
            for row in _text_rows(
                [lines[number][: csv.field_size_limit()]], number, separator, path
            )
        ]
        return Sheet(path, top, rows_after, separator)

    return [sheet(separator) for separator in _SEPARATORS]


def _text_rows(lines: Iterable[str], skipped: int, separator: str, path: Path) -> Iterator[Row]:
    if separator == SPACES:
        lines = (line.replace("\t", SPACES).strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = skipped + 1
    try:
        for raw in reader:
            broken = tuple(index for index, cell in enumerate(raw) if "\n" in cell.strip())
            # A cell that begins with the separator has followed a ditto mark.
            cut = [cell.split("\n")[cell[0] != separator :] for cell in raw if "\n" in cell]
            for line in itertools.chain.from_iterable(cut):
                require(
                    sum(cell.strip()[:1].isdecimal() for cell in line.split(separator)) < 2,
                    f"{path}, line {number} has a cell that runs over other rows. Close its quote.",
                )
            if any(cells := tidy(raw)) and cells != ["```"]:  # Pasted from Markdown.
                count = skipped + reader.line_num + 1 - number
                yield Row(f"{path}, line {number}", number, cells, broken, count)
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} cannot be read ({error}). Check its quotes."
        ) from error


def record_sheet(path: Path, content: Any) -> Sheet | None:
    """JSON that is a list of flat records, as pandas writes a table."""
    if not (content and isinstance(content, list) and all(isinstance(r, dict) for r in content)):
        return None
    titles = list(dict.fromkeys(title for record in content for title in record))
    if any(isinstance(value, list | dict) for value in content[0].values()) or len(titles) > 256:
        return None
    rows = [Row(str(path), 1, titles)]
    for number, record in enumerate(content, 1):
        cells = tidy("" if (value := record.get(title)) is None else str(value) for title in titles)
        rows.append(Row(f"{path}, record {number}", number + 1, cells))
    return Sheet.of(path, rows)


def tidy(cells: Iterable[str]) -> list[str]:
    """Also takes off the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    texts = (unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells)
    return [text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text for text in texts]
