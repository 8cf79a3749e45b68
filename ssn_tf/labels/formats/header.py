"""Finds a table's header, and gives it the titles that are spread over other rows and columns."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.formats import boris
from ssn_tf.labels.formats.cells import SPACES, Row, Sheet
from ssn_tf.labels.formats.columns import find_columns, roles_in
from ssn_tf.labels.formats.samples import are_marks
from ssn_tf.labels.formats.titles import TIMES, fit, is_lone_time, is_unit, unit_of
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.times import rough_time_s

NEEDED = ("start", "end", "label")

_IN_UNITS = re.compile(r"(?i)\btimes? (?:are |is )?in (hours|minutes|milliseconds|ms|frames)\b")


def find_header(sheet: Sheet, options: LabelOptions) -> tuple[int, Row] | None:
    """The first of the rows that are most surely the header, after how doubtful that is."""
    if all((options.column(role) or "").isdecimal() for role in ("start", "end")):
        index = int(options.start_column or 0) - 1
        for above, row in itertools.pairwise(sheet.top):  # In any language.
            if rough_time_s(above[index]) is not None:
                break
            if rough_time_s(row[index]) is not None and len(above.cells) > 1:
                return 0, above
    found = []
    for number, row in enumerate(sheet.top):
        if number and is_data(row):
            continue
        below, roles = sheet.top[number + 1 :], roles_in(row.cells, options)
        # Cut at its spaces, a title or a sentence has a header's words too.
        is_prose = sheet.separator == SPACES and not _has_times(row, below, options)
        if len(row.cells) > 2 and (boris.is_header(row) or roles >= {*NEEDED}) and not is_prose:
            return 0, row
        if len(row.cells) > 2 and roles >= {"start", "end"} and not is_prose:
            found.append((1, row))
        elif len(row.cells) > 1 and "start" in roles and _has_times(row, below, options):
            found.append((2, row))
        elif number < 5 and "start" not in roles and _heads_marks(row, below):
            found.append((3, row))
    return min(found, key=lambda each: each[0], default=None)


def is_data(row: Row) -> bool:
    return sum(rough_time_s(cell) is not None for cell in row.cells[:9]) > 1


def _has_times(header: Row, below: Sequence[Row], options: LabelOptions) -> bool:
    try:
        starts = find_columns(header, options, ["start"]).get("start", ())
    except InputError:  # Several could be the start, which is said when the table is read.
        return True
    return any(rough_time_s(row[each.index]) is not None for each in starts for row in below[:3])


def _heads_marks(header: Row, below: Sequence[Row]) -> bool:
    """Whether these are frames: numbers alone, with a column of 0 and 1 under a class's name."""
    if not below or len(below[0].cells) != len(header.cells):
        return False
    if len(header.cells) == 2 and fit(header[1], "label") and is_numbered(header, below):
        return True
    marks = [
        index
        for index, title in enumerate(header.cells)
        if title and not are_marks([title]) and are_marks(row[index] for row in below)
    ]
    others = (cell for index, cell in enumerate(below[0].cells) if cell and index not in marks)
    return (
        bool(marks)
        and all(rough_time_s(cell) is not None for cell in others)
        and (len(marks) == len(header.cells) or is_numbered(header, below))
    )


def is_numbered(header: Row, rows: Sequence[Row]) -> bool:
    """As pandas numbers rows, in a first column without a title."""
    return header[0].lower() in ("", "unnamed: 0", "index") and rows[0][0].isdecimal()


def completed(sheet: Sheet, found: Row) -> tuple[Row, list[Row]]:
    """The header, with a whole title over each column of times, and the rows of data."""
    header, *rows = sheet.rows_after(found.number - 1)  # Again, as a title may run over lines.
    # Without repeats of the header, or ruled lines.
    rows = [
        r for r in rows if r.cells != header.cells and "".join(r.cells).strip("-=:\u2013\u2014")
    ]
    if not rows:
        return header, rows
    titles = header.cells
    if counts_up([row[0] for row in rows]) and all(len(row.cells) > len(titles) for row in rows):
        titles = ["", *titles] if _is_shifted(titles, rows[0]) else titles
    if joined := _with_units(titles, rows[0].cells):
        titles, rows = joined, [row for row in rows if row.cells != rows[0].cells]
    above = [row for row in sheet.top if row.number < header.number]
    titles = _with_units(titles, above[-1].cells if above else []) or titles
    said = (words[1] for row in above if (words := _IN_UNITS.search(" ".join(row.cells))))
    if unit := _unit_in_rows(header, rows) or next(said, None):
        titles = [f"{t} ({unit})" if _role(t) and not unit_of(t) else t for t in titles]
    for index in range(1, len(titles)):
        if role := _role(titles[index - 1]):
            if is_unit(titles[index]) and unit_of(titles[index - 1]) in ("h", "min"):
                titles = [*titles[:index], f"{role} {titles[index]}", *titles[index + 1 :]]
            require(
                titles[index] or not all(rough_time_s(row[index]) is not None for row in rows[:9]),
                f"{header.place}: the column after '{titles[index - 1]}' has numbers and no title. "
                f"If it is part of that time, title them like {role}_min and {role}_sec.",
            )
    return dataclasses.replace(header, cells=titles), rows


def counts_up(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(first + n) for n in range(len(cells))] for first in (0, 1))


def _role(title: str) -> str | None:
    return None if is_lone_time(title) else next((r for r in TIMES if fit(title, r)), None)


def _is_shifted(titles: Sequence[str], row: Row) -> bool:
    """R and pandas number the rows, and may leave that column's title out altogether."""
    return all(rough_time_s(row[n + 1]) is not None for n, t in enumerate(titles) if _role(t))


def _with_units(titles: Sequence[str], units: Sequence[str]) -> list[str] | None:
    """If these are a row of units. A title may stand over several of them."""
    if any(rough_time_s(cell) is not None for cell in units):
        return None
    plain = [*titles, *[""] * (len(units) - len(titles))]
    joined, above = list(plain), ""
    for index, unit in enumerate(units):
        above = plain[index] or above
        if is_unit(unit) and any(fit(above, role) for role in TIMES):
            joined[index] = f"{above} ({unit})"
    return joined if joined != plain else None


def is_unit_title(title: str) -> bool:
    return title.casefold().replace("_", " ").removeprefix("time ") in ("unit", "units")


def _unit_in_rows(header: Row, rows: Sequence[Row]) -> str | None:
    """From a column titled `unit`."""
    for index, title in enumerate(header.cells):
        if is_unit_title(title):
            units = {unit_of(row[index]): row[index] for row in rows if is_unit(row[index])}
            require(
                len(units) < 2,
                f"{header.place}: the rows are in {listing(units.values())}. Use one unit, or "
                "write each time with its own, like 75 ms.",
            )
            return min(units.values(), default=None)
    return None
