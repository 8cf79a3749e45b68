"""Tells from a table's header which column holds what."""

import dataclasses
import re
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing
from ssn_tf.labels.times import UNITS_S

REQUIRED = ("video", "start", "end", "label")

# Each role's own name comes first, and wins over the others.
_NAMES = {
    "video": ("video", "file", "filename", "clip", "path"),
    "start": ("start", "begin", "onset"),
    "end": ("end", "stop", "offset"),
    "label": ("label", "action", "class", "behaviour", "behavior", "activity"),
    "subset": ("subset", "split"),
    "group": ("group",),
}
_FILLER = {"id", "name", "time", "timestamp", "in", "t", "hh", "mm", "ss"}
_FRAMES = {"frame", "frames"}


@dataclasses.dataclass(frozen=True)
class Column:
    index: int
    title: str
    unit_s: float


def roles_in(header: Sequence[str]) -> set[str]:
    return {role for role in _NAMES if _contenders(header, role)}


def find_columns(header: Sequence[str], place: str) -> dict[str, Column]:
    """The column of each role that the header has."""
    columns = {}
    for role in _NAMES:
        if not (contenders := _contenders(header, role)):
            continue
        index = contenders[0]
        words = _words(header[index])
        if len(contenders) > 1:
            raise InputError(
                f"{place}: the columns {listing(repr(header[i]) for i in contenders)} could each "
                f"be the {role}. Make sure that exactly one is named '{role}'."
            )
        if _FRAMES.intersection(words):
            raise InputError(f"{place}: '{header[index]}' counts frames. Give times in seconds.")
        unit_s = next((UNITS_S[word] for word in words if word in UNITS_S), 1.0)
        columns[role] = Column(index, header[index], unit_s)
    return columns


def _contenders(header: Sequence[str], role: str) -> list[int]:
    """The indices of the titles that fit a role best."""
    ranks = {}
    for index, title in enumerate(header):
        words = _words(title)
        core = [word for word in words if word not in {*_FILLER, *_FRAMES, *UNITS_S}]
        if core and all(word in _NAMES[role] for word in core):
            ranks[index] = (bool(_FRAMES.intersection(words)), role not in core, words != [role])
    return [index for index, rank in ranks.items() if rank == min(ranks.values())]


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower())
