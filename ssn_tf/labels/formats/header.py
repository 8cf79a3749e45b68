"""Gives a table's header the titles that are spread over other rows and columns."""

import dataclasses
import re
from collections.abc import Sequence

from ssn_tf.core.errors import listing, require
from ssn_tf.labels.formats.cells import Row, Sheet
from ssn_tf.labels.formats.titles import TIMES, fit, is_lone_time, is_unit, unit_of
from ssn_tf.labels.times import rough_time_s

_IN_UNITS = re.compile(r"(?i)\btimes? (?:are |is )?in (hours|minutes|milliseconds|ms|frames)\b")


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
    said = (found[1] for row in above if (found := _IN_UNITS.search(" ".join(row.cells))))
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


def _unit_in_rows(header: Row, rows: Sequence[Row]) -> str | None:
    """From a column titled `unit`."""
    for index, title in enumerate(header.cells):
        if title.casefold().replace("_", " ").removeprefix("time ") in ("unit", "units"):
            units = {unit_of(row[index]): row[index] for row in rows if is_unit(row[index])}
            require(
                len(units) < 2,
                f"{header.place}: the rows are in {listing(units.values())}. Use one unit, or "
                "write each time with its own, like 75 ms.",
            )
            return min(units.values(), default=None)
    return None
