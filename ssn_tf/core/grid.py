"""The snippet grid: the one place where seconds become snippets.

    seconds     0       1/rate    2/rate    3/rate
                |---------|---------|---------|
    snippets    0         1         2         3
                 snippet 0 snippet 1 snippet 2

Snippet i covers [i, i + 1). It shows the picture at its end, and the motion that led there.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Time = TypeVar("Time", float, np.ndarray)
Gaps = Sequence[Sequence[int]]  # The spans of a video's grid that have no snippets, in order.

_ROUND_RATES_HZ = np.array([0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30])


@dataclasses.dataclass(frozen=True)
class Grid:
    rate_hz: float

    def snippets(self, seconds: Time) -> Time:
        return seconds * self.rate_hz

    def seconds(self, snippets: Time) -> Time:
        return snippets / self.rate_hz

    def count(self, duration_s: float) -> int:
        """How many snippets cover a duration. A last, partial one counts."""
        return max(1, math.ceil(self.snippets(duration_s) - 1e-6))


def with_gaps(spans: np.ndarray, gaps: Gaps) -> np.ndarray:
    """Spans [N, 2] of stored snippets, on the video's grid. Those of a gap are not stored."""
    for start, end in gaps:
        spans = spans + (end - start) * np.stack([spans[:, 0] >= start, spans[:, 1] > start], -1)
    return spans


def without_gaps(positions: np.ndarray, gaps: Gaps) -> np.ndarray:
    """The inverse, for any positions. One inside a gap goes to where the gap was cut out."""
    return positions - sum(np.clip(positions - start, 0, end - start) for start, end in gaps)


def choose_rate_hz(lengths_s: Sequence[float]) -> float:
    """A rate that gives a typical action 20 snippets, and the short ones at least 3.

    Only the short ones may push it past 15, where it starts to outrun ordinary cameras.
    """
    short_s, typical_s = np.percentile(lengths_s, [10, 50])
    wanted_hz = max(min(20 / typical_s, 15), 3 / short_s)
    return float(_ROUND_RATES_HZ[np.abs(np.log(_ROUND_RATES_HZ / wanted_hz)).argmin()])


def choose_pooling(lengths: np.ndarray, pauses: np.ndarray) -> int:
    """How many rows to take together, given the actions' lengths and the pauses within a class.

    It leaves a typical action 10 snippets, the short ones 4, and 2 to the pause after all but one
    action in twenty.
    """
    short, typical = np.percentile(lengths, [10, 50])
    pause = min(np.sort(pauses)[len(lengths) // 20 :], default=math.inf)
    return max(1, math.floor(min(typical / 10, short / 4, pause / 2) + 0.01))
