"""Tells which column of a table holds what: from its header, or else from its cells."""

import dataclasses
import re
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.hints import LabelHints
from ssn_tf.labels.sheets import Row
from ssn_tf.labels.times import UNITS_S

FLAGGED = ("video", "start", "end", "label")

# Each role's own name comes first, and wins over the others.
_NAMES = {
    "video": ("video", "file", "filename", "clip", "path", "recording", "media", "movie"),
    "start": ("start", "begin", "onset", "from", "starttime"),
    "end": ("end", "stop", "offset", "to", "finish", "endtime"),
    "duration": ("duration", "length"),
    "label": (
        "label",
        "action",
        "class",
        "behaviour",
        "behavior",
        "activity",
        "event",
        "annotation",
    ),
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


def roles_in(header: Sequence[str], hints: LabelHints) -> set[str]:
    """An end can be given as a duration. Columns that the hints number need no title."""
    roles = {role for role in _NAMES if _contenders(header, role, hints.column(role), False)}
    if roles & {*FLAGGED}:
        roles |= {role for role in FLAGGED if (hints.column(role) or "").isdecimal()}
    return roles | {"end"} if "duration" in roles and not hints.end_column else roles


def find_columns(header: Row, hints: LabelHints) -> dict[str, Column]:
    """The column of each role that the header has."""
    columns = {}
    for role in _NAMES:
        contenders = _contenders(header.cells, role, hints.column(role), True)
        if len(contenders) > 1 and (role not in ("duration", "fps") or "end" not in columns):
            remedy = f"Choose with --{role}_column" if role in FLAGGED else "Rename all but one"
            raise InputError(
                f"{header.place}: the columns {listing(repr(header[i]) for i in contenders)} could "
                f"each be the {role}. {remedy}."
            )
        if len(contenders) == 1:
            columns[role] = column(contenders[0], header[contenders[0]], hints)
        elif hints.column(role) or role == "label":
            raise InputError(
                f"{header.place} has no column for the {role}. Give --{role}_column one of: "
                f"{listing(map(repr, filter(None, header.cells)), 30)}."
            )
    require(
        "start" in columns and columns.keys() & {"end", "duration"},
        f"{header.place} needs a start and an end. Give --start_column and --end_column.",
    )
    return columns


def column(index: int, title: str, hints: LabelHints) -> Column:
    words = [hints.time_unit] if hints.time_unit else words_of(title)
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
            is_frames, is_weak = (
                bool(_FRAMES.intersection(words)),
                core in (["event"], ["annotation"]),
            )
            ranks[index] = (
                len(others),
                is_frames,
                role not in core,
                is_weak,
                words != [role],
                "ss" not in words or "hh" in words,
            )
    return [index for index, rank in ranks.items() if rank == min(ranks.values())]
