"""How a table writes its times, so that the page can write new ones alike.

It knows no form of time itself. It asks the table's reader what each number in a cell counts.
"""

import collections
import contextlib
import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from ssn_tf.labels.context import BadRow
from ssn_tf.labels.times import TimeReader, counts_frames, is_timecode
from ssn_tf.video.frame_clock import FrameClock

_PRECISION_S = 0.001


@dataclasses.dataclass(frozen=True)
class Spelling:
    """`1:15.5` has the units 60 and 1, a colon after the first, and one decimal."""

    counts: Literal["seconds", "frames", "timecode"] = "seconds"
    units: Sequence[float] = (1,)  # Of each number. A timecode has none.
    texts: Sequence[str] = ("",)  # After each number.
    digits: Sequence[int] = (1,)  # The fewest.
    mark: str = "."
    decimals: int = 0  # The fewest.
    most_decimals: int = 6


def spelling_of(cells: Iterable[str], unit: str, reader: TimeReader) -> Spelling:
    """The commonest in a column. Any column can take seconds with their unit after them."""
    alike = collections.defaultdict(list)
    for cell in cells:
        if spelling := _spelling(cell, unit, reader):
            alike[spelling.counts, spelling.units, spelling.texts].append(spelling)
    if not (commonest := max(alike.values(), key=len, default=None)):
        return _spelling("1", unit, reader) or Spelling(texts=(" s",), mark=reader.mark or ".")
    return dataclasses.replace(
        max(commonest, key=lambda each: each.decimals),
        digits=tuple(map(min, zip(*(each.digits for each in commonest), strict=True))),
        decimals=min(each.decimals for each in commonest),
    )


def _spelling(cell: str, unit: str, reader: TimeReader) -> Spelling | None:
    mark, decimals = reader.mark or ".", 0
    marks = ".," if ":" in cell else mark
    if unit == "mm.ss":
        mark = ""
    elif fraction := re.search(rf"(?<=\d)([{marks}])(\d+)(?=\D*$)", cell):
        cell = cell[: fraction.start()] + cell[fraction.end() :]
        mark, decimals = fraction[1], len(fraction[2])
    before, *parts = re.split(r"([0-9]+)", cell)
    if before or not parts or (reader.has_added_zeros and cell.count(":") > 1):
        return None
    numbers, texts = parts[::2], tuple(parts[1::2])
    digits = (len(numbers[0]) if numbers[0][0] == "0" else 1, *map(len, numbers[1:]))
    if is_timecode(cell) or unit == "mm:ss:ff":
        return Spelling("timecode", (), texts, digits, mark, 0, 0)

    def value_of(values: Sequence[int]) -> float:
        fields = zip(values, digits, texts, strict=True)
        text = "".join(f"{value:0{width}}{after}" for value, width, after in fields)
        return reader.seconds(text, "time", unit, lambda: FrameClock(1))

    with contextlib.suppress(BadRow):
        units = _units(value_of, len(numbers))
        if counts_frames(cell, unit) and len(units) == 1:
            return Spelling("frames", units, texts, digits, mark, decimals, 0)
        most = math.ceil(math.log10(units[-1] / _PRECISION_S) - 1e-9) if units[-1] >= 1 else 0
        return Spelling("seconds", units, texts, digits, mark, decimals, most)
    return None


def _units(value_of: Callable[[Sequence[int]], float], count: int) -> tuple[float, ...]:
    units = tuple(value_of([int(n == place) for n in range(count)]) for place in range(count))
    if not (min(units) > 0 and math.isclose(value_of([100, *[0] * (count - 1)]), 100 * units[0])):
        raise BadRow("it cannot hold every time.")
    return units
