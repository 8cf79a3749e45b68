"""Describes one of the user's tables to the page, which then edits its text."""

import codecs
import contextlib
import csv
import dataclasses
import io
import string
from collections.abc import Iterable, Sequence
from typing import Any

from ssn_tf.core.text import as_text
from ssn_tf.labels.context import BadRow
from ssn_tf.labels.editing.spelling import Spelling, spelling_of
from ssn_tf.labels.formats.cells import SPACES, Row
from ssn_tf.labels.formats.columns import Column, Columns, column
from ssn_tf.labels.formats.header import is_unit_title
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.formats.titles import TIMES, fit
from ssn_tf.labels.groups import GROUP, is_trait, traits_of
from ssn_tf.labels.options import ALL_RATERS
from ssn_tf.labels.raters import is_rater
from ssn_tf.labels.times import UNITS_S, is_plain_number
from ssn_tf.video.frame_clock import FrameClock

Json = dict[str, Any]

_ROWS_SAMPLED = 200
_BOM = "\ufeff"  # Without it, Excel takes UTF-8 for a Windows code page.
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def is_editable(table: Table) -> bool:
    """Not if the reader goes by its rows' numbers, ELAN's durations, or a workbook's name."""
    top = {row.number: row for row in table.sheet.top}
    is_shifted = table.header and not table.header[0] and top[table.header.number][0]
    is_named = "video" in table.columns or table.sheet.separator
    return bool(is_named and not is_shifted and "tier" not in table.columns)


def describe(table: Table, rows: Sequence[Row], grouped_by: str | None) -> Json:
    sheet, options = table.sheet, table.context.options
    columns = {role: each[0].index for role, each in table.columns.items() if role not in TIMES}
    for index in table.others(lambda title: grouped_by in traits_of([(title, "x")])):
        columns.setdefault(GROUP, index)
    # New rows need these to be read as the others are.
    needed = table.others(
        lambda title: (
            is_unit_title(title) or (options.raters not in ((), (ALL_RATERS,)) and is_rater(title))
        )
    )
    text = _as_written(*table.context.texts[sheet.path], table.rows) if sheet.separator else None
    widths = (len(row.cells) for row in filter(None, [table.header, *table.rows]))
    is_whole = bool(text and text.pop("isWhole"))
    return {
        **(text or as_csv(_all_cells(table))),
        **({"separator": sheet.separator} if text else {}),
        "name": sheet.path.name if is_whole else f"{sheet.path.stem}-edited.csv",
        "role": "own" if is_whole else "beside",
        "header": table.header and table.header.number - 1,
        "last": table.rows[-1].number - 1,
        "width": columns["label"] + 1 if table.label_runs_on else max(widths),
        "canGrow": bool(table.header) and sheet.separator not in (SPACES, "|"),
        "runsOn": table.label_runs_on,
        "namesOnce": table.names_once and not all(table.cell(row, "video") for row in rows),
        "columns": columns,
        "copied": [*needed, *table.others(is_trait)],
        "constants": {
            index: options.raters[0] if is_rater(title) else rows[-1][index]
            for index, title in needed.items()
            if rows
        },
        "times": _times(table, rows[:: 1 + len(rows) // _ROWS_SAMPLED]),
    }


def _times(table: Table, rows: Sequence[Row]) -> list[Json]:
    times = []
    for role, columns in {**_spare_duration(table, rows), **table.columns}.items():
        if role not in TIMES:
            continue
        are_parts = role in table.columns and table.are_parts(role)
        units_s = [UNITS_S[each.unit] for each in columns] if are_parts else []
        for index, unit in ((each.index, each.unit) for each in columns):
            spelling = spelling_of(filter(None, (row[index] for row in rows)), unit, table.reader)
            time = time_column(index, role, spelling)
            time["isInclusive"] = role == "end" and table.context.options.inclusive_end
            if are_parts:
                unit_s = UNITS_S[unit]
                time["within"] = min((each for each in units_s if each > unit_s), default=None)
                time["step"] = unit_s if unit_s > min(units_s) else None
            times.append(time)
    return times


def _spare_duration(table: Table, rows: Sequence[Row]) -> Columns:
    """One beside the end is not read. It is kept true, if it was."""
    titles = table.others(lambda title: fit(title, "duration"))
    spare = [column(index, title, table.context.options) for index, title in titles.items()]

    def adds_up(row: Row, duration: Column) -> bool:
        columns = table.columns["start"][0], table.columns["end"][0], duration
        start, end, length = (
            table.reader.seconds(row[each.index], "time", each.unit, lambda: FrameClock(60))
            for each in columns
        )
        return abs(end - start - length) < 0.01

    with contextlib.suppress(BadRow):
        if "end" in table.columns and rows:
            return {"duration": [each for each in spare if adds_up(rows[0], each)]}
    return {}


def time_column(index: int, role: str, spelling: Spelling) -> Json:
    fields = dataclasses.asdict(spelling)
    fields["mostDecimals"] = fields.pop("most_decimals")
    return {
        "index": index,
        "role": role,
        "isInclusive": False,
        "within": None,
        "step": None,
    } | fields


def _as_written(text: str, encoding: str, data: bytes, rows: Iterable[Row]) -> Json:
    """Its lines, and how to turn them into its bytes again. A row's lines are held as one."""
    encoding = _UTF_16.get(data[:2]) or encoding.removesuffix("-sig")
    has_bom = data.startswith((codecs.BOM_UTF8, *_UTF_16))
    lines = io.StringIO(text.removeprefix(_BOM), newline="").readlines()
    for row in (row for row in rows if row.lines > 1):
        span = slice(row.number - 1, row.number - 1 + row.lines)
        lines[span] = ["".join(lines[span]), *[""] * (row.lines - 1)]
    bom, is_utf_8 = _BOM * has_bom, encoding in ("utf-8", "ascii")
    letters = () if is_utf_8 else {*text, *bom, *string.printable}
    return {
        "lines": lines,
        "bom": bom,
        "alphabet": {each: list(each.encode(encoding, "replace")) for each in letters} or None,
        "isWhole": (bom + "".join(lines)).encode(encoding, "replace") == data,
    }


def _all_cells(table: Table) -> list[Sequence[str]]:
    """Of a sheet, with its empty rows."""
    cells = {row.number: row.cells for row in table.sheet.rows_after(0)}
    return [cells.get(number, ()) for number in range(1, max(cells) + 1)]


def as_csv(rows: Iterable[Sequence[str]]) -> Json:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([_as_cell(cell) for cell in row] for row in rows)
    lines = io.StringIO(text.getvalue()).readlines()
    return {"lines": lines, "bom": _BOM, "alphabet": None, "separator": ","}


def _as_cell(text: str) -> str:
    return text if is_plain_number(text) else as_text(text)
