"""Tells which column of a table holds what: from its header, or else from its cells."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.formats.cells import SPACES, Row
from ssn_tf.labels.formats.titles import NOT_UNDERSTOOD, ROLES, TIMES, fit, unit_of, words_of
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.times import FRAMES, UNITS_S, rough_time_s
from ssn_tf.video.discovery import is_video

FLAGGED = ("video", "start", "end", "label", "group")


@dataclasses.dataclass(frozen=True)
class Column:
    index: int
    title: str
    unit: str = "s"  # Of a plain number, in a column of times.


# By role. A time may have several columns, such as one of minutes and one of seconds.
Columns = dict[str, list[Column]]


def roles_in(header: Sequence[str], options: LabelOptions) -> set[str]:
    """An end can be given as a duration. Columns that the hints number need no title."""
    roles = {role for role in ROLES if _contenders(header, role, options.column(role), False)}
    if roles & {*FLAGGED} - {"group"}:
        roles |= {role for role in FLAGGED if (options.column(role) or "").isdecimal()}
    return roles | {"end"} if "duration" in roles and not options.end_column else roles


def find_columns(header: Row, options: LabelOptions, roles: Iterable[str] = ROLES) -> Columns:
    """The columns of each role that the header has."""
    found = {role: _contenders(header.cells, role, options.column(role), True) for role in roles}
    if found.get("end"):
        found.pop("duration", None)
    subjects = [word for index in found.get("label", ()) for word in words_of(header[index])]
    columns = {}
    for role, indices in found.items():
        chosen = [column(index, header[index], options, subjects) for index in indices]
        if len({each.unit if role in TIMES else "" for each in chosen}) < len(chosen):
            remedy = f"Choose with --{role}_column" if role in FLAGGED else "Rename all but one"
            raise InputError(
                f"{header.place}: the columns {listing(repr(header[i]) for i in indices)} could "
                f"each be the {role}. {remedy}."
            )
        if chosen:
            columns[role] = chosen
        elif options.column(role):
            raise no_column(header, role)
    # Beside `start_frame`, a plain `duration` may count frames or seconds.
    units = {each.unit for role in TIMES for each in columns.get(role, ())}
    if not options.time_unit and units & {FRAMES, *UNITS_S} - {"s"}:
        for role in columns.keys() & {*TIMES}:
            columns[role] = [
                each if unit_of(each.title) else dataclasses.replace(each, unit=NOT_UNDERSTOOD)
                for each in columns[role]
            ]
    return columns


def no_column(header: Row, role: str) -> InputError:
    return InputError(
        f"{header.place} has no column for the {role}. Give --{role}_column one of: "
        f"{listing((repr(cell[:40]) for cell in header.cells if cell), 30)}."
    )


def column(index: int, title: str, options: LabelOptions, subjects: Sequence[str] = ()) -> Column:
    """A title that names one unit wins over --time_unit."""
    unit = unit_of(title, subjects)
    is_plain = unit in (*UNITS_S, FRAMES)
    return Column(index, title, (unit if is_plain else options.time_unit or unit) or "s")


def untitled(index: int, options: LabelOptions, unit: str = "s") -> Column:
    return Column(index, f"column {index + 1}", options.time_unit or unit)


def _contenders(header: Sequence[str], role: str, hint: str | None, numbered: bool) -> list[int]:
    """The indices of the titles that fit a role best."""
    if hint and not hint.isdecimal():
        return [index for index, title in enumerate(header) if words_of(title) == words_of(hint)]
    if hint:
        return [int(hint) - 1] if numbered and 0 < int(hint) <= len(header) else []
    fits = {index: rank for index, title in enumerate(header) if (rank := fit(title[:100], role))}
    best = min(fits.values(), default=None)
    return [index for index, rank in fits.items() if rank == best]


def is_frequency_range(row: Row) -> bool:
    """Audacity gives one a line of its own, under its label."""
    return row[0] == "\\"


def numbered_columns(options: LabelOptions) -> dict[str, int]:
    """The indices that the flags give, by role."""
    hints = {role: options.column(role) or "" for role in FLAGGED}
    return {role: int(hint) - 1 for role, hint in hints.items() if hint.isdecimal()}


def guess_columns(rows: Sequence[Row], separator: str | None, options: LabelOptions) -> Columns:
    """Empty unless the first row, and most of the others, have times in the same columns."""
    width = max(len(row.cells) for row in rows)
    times = [
        index
        for index, first in enumerate(rows[0].cells)
        if rough_time_s(first) is not None
        and _mostly([rough_time_s(row[index]) is not None for row in rows])
    ]
    found = numbered_columns(options)
    if len(times) < 2 or not all(0 <= index < width for index in found.values()):
        return {}
    if separator == SPACES:  # The last column's label may have spaces too.
        width = min(width, times[-1] + 2)
    if not found.keys() >= {"start", "end", "label"}:
        found = _layout(rows, times, width, options) | found
    return {role: [untitled(index, options)] for role, index in found.items()}


def _mostly(truths: Sequence[bool]) -> bool:
    return sum(truths) > len(truths) / 2


def _layout(
    rows: Sequence[Row], times: list[int], width: int, options: LabelOptions
) -> dict[str, int]:
    if times[:2] == [0, 1] and width <= 3:  # Audacity.
        return {"start": 0, "end": 1, "label": 2}
    names_videos = options.video_column or all(is_video(row[0]) for row in rows if row[0])
    if times[:2] == [1, 2] and width == 4 and names_videos and rows[0][0]:
        return {"video": 0, "start": 1, "end": 2, "label": 3}
    # ELAN: the tier, perhaps a participant, then start, end and duration in one to three spellings.
    first, spellings = times[0], max(1, len(times) // 3)
    start, end, duration = (first + number * spellings for number in range(3))
    is_elan = (
        first > 0 and duration in times and all(_adds_up(row, start, end, duration) for row in rows)
    )
    require(
        is_elan,
        f"{rows[0].place} has no header, and its columns could be read in several ways. Add the "
        "header video,start,end,label, or number them from 1 with --video_column (unless the file "
        "is named after its video), --start_column, --end_column and --label_column.",
    )
    require(
        options.time_unit
        or not all(row[start].isdecimal() and row[end].isdecimal() for row in rows),
        f"{rows[0].place} has no header, and its times are whole numbers. Give --time_unit.",
    )
    label = first + 3 * spellings
    require(
        len({row[label + 1] for row in rows if row[label + 1].lower().endswith(".eaf")}) < 2,
        f"{rows[0].place} is ELAN's export of several files. Give the folder of those .eaf files.",
    )
    return {"tier": 0, "start": start, "end": end, "label": label}


def _adds_up(row: Row, *indices: int) -> bool:
    start, end, duration = (rough_time_s(row[index]) or 0 for index in indices)
    return math.isclose(end - start, duration, abs_tol=0.0021)
