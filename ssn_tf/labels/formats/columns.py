"""Tells which column of a table holds what: from its header, or else from its cells."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.formats.cells import UNITS_S, Row, parse_time_s
from ssn_tf.labels.options import LabelOptions
from ssn_tf.video.discovery import is_video

FLAGGED = ("video", "start", "end", "label", "group")

_WEAK_LABELS = "event", "annotation"  # Any other title for the label wins over these.
# Each role's own name comes first, and wins over the others.
_NAMES = {
    "video": ("video", "file", "filename", "clip", "path", "recording", "media", "movie"),
    "start": ("start", "begin", "onset", "from", "starttime"),
    "end": ("end", "stop", "offset", "to", "finish", "endtime"),
    "duration": ("duration", "length"),
    "label": ("label", "action", "class", "behaviour", "behavior", "activity", *_WEAK_LABELS),
    "subset": ("subset", "split"),
    "group": ("group",),
    "fps": ("fps", "framerate"),
}
_FILLER = {"id", "name", "time", "timestamp", "in", "t", "hh", "mm", "ss"}
_FRAMES = {"frame", "frames"}


@dataclasses.dataclass(frozen=True)
class Column:
    index: int
    title: str
    unit_s: float | None  # None where it counts frames.


def roles_in(header: Sequence[str], options: LabelOptions) -> set[str]:
    """An end can be given as a duration. Columns that the hints number need no title."""
    roles = {role for role in _NAMES if _contenders(header, role, options.column(role), False)}
    if roles & {*FLAGGED} - {"group"}:
        roles |= {role for role in FLAGGED if (options.column(role) or "").isdecimal()}
    return roles | {"end"} if "duration" in roles and not options.end_column else roles


def find_columns(header: Row, options: LabelOptions) -> dict[str, Column]:
    """The column of each role that the header has."""
    columns = {}
    for role in _NAMES:
        contenders = _contenders(header.cells, role, options.column(role), True)
        if len(contenders) > 1 and (role not in ("duration", "fps") or "end" not in columns):
            remedy = f"Choose with --{role}_column" if role in FLAGGED else "Rename all but one"
            raise InputError(
                f"{header.place}: the columns {listing(repr(header[i]) for i in contenders)} could "
                f"each be the {role}. {remedy}."
            )
        if len(contenders) == 1:
            columns[role] = column(contenders[0], header[contenders[0]], options)
        elif options.column(role) or role == "label":
            raise InputError(
                f"{header.place} has no column for the {role}. Give --{role}_column one of: "
                f"{listing(map(repr, filter(None, header.cells)), 30)}."
            )
    require(
        "start" in columns and columns.keys() & {"end", "duration"},
        f"{header.place} needs a start and an end. Give --start_column and --end_column.",
    )
    return columns


def column(index: int, title: str, options: LabelOptions) -> Column:
    words = [options.time_unit] if options.time_unit else words_of(title)
    if _FRAMES.intersection(words):
        return Column(index, title, None)
    # ELAN's "ss.msec" is seconds.
    units_s = [1.0] if "ss" in words else [UNITS_S[word] for word in words if word in UNITS_S]
    return Column(index, title, units_s[0] if units_s else 1.0)


def words_of(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower())


def _contenders(header: Sequence[str], role: str, hint: str | None, numbered: bool) -> list[int]:
    """The indices of the titles that fit a role best."""
    if hint and not hint.isdecimal():
        return [index for index, title in enumerate(header) if words_of(title) == words_of(hint)]
    if hint:
        return [int(hint) - 1] if numbered and 0 < int(hint) <= len(header) else []
    ranks = {}
    for index, title in enumerate(header):
        words = words_of(title)
        core = [word for word in words if word not in {*_FILLER, *_FRAMES, *UNITS_S}]
        others = [word for word in core if word not in _NAMES[role]]
        # A time may have a prefix, as in `action_start`. "From" and "to" are too common for that.
        prefixed = role in ("start", "end") and len(others) == 1 and not {"from", "to"} & {*core}
        if len(others) < len(core) and (not others or prefixed):
            is_frames = bool(_FRAMES.intersection(words))
            is_weak = len(core) == 1 and core[0] in _WEAK_LABELS
            is_clock = "ss" not in words or "hh" in words
            ranks[index] = (
                len(others),
                is_frames,
                role not in core,
                is_weak,
                words != [role],
                is_clock,
            )
    return [index for index, rank in ranks.items() if rank == min(ranks.values())]


def is_frequency_range(row: Row) -> bool:
    """Audacity gives one a line of its own, under its label."""
    return row[0] == "\\"


def guess_columns(rows: Sequence[Row], options: LabelOptions) -> dict[str, Column] | None:
    """None unless every row has times in the same columns."""
    width = max(len(row.cells) for row in rows)
    times = [
        index for index in range(width) if all(_parsed_time(row[index]) is not None for row in rows)
    ]
    found = {
        role: int(hint) - 1 for role in FLAGGED if (hint := options.column(role) or "").isdecimal()
    }
    if len(times) < 2 or not all(0 <= index < width for index in found.values()):
        return None
    if not found.keys() >= {"start", "end", "label"}:
        found = _layout(rows, times, width, options) | found
    return {role: column(index, f"column {index + 1}", options) for role, index in found.items()}


def _layout(
    rows: Sequence[Row], times: list[int], width: int, options: LabelOptions
) -> dict[str, int]:
    if times[:2] == [0, 1] and width <= 3:  # Audacity.
        return {"start": 0, "end": 1, "label": 2}
    names_videos = options.video_column or all(is_video(row[0]) for row in rows)
    if times[:2] == [1, 2] and width == 4 and names_videos:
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
    return {"tier": 0, "start": start, "end": end, "label": first + 3 * spellings}


def _adds_up(row: Row, *indices: int) -> bool:
    start, end, duration = (_parsed_time(row[index]) or 0 for index in indices)
    return math.isclose(end - start, duration, abs_tol=0.0021)


def _parsed_time(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        return parse_time_s(cell, 1, "," if "," in cell else ".")
    return None
