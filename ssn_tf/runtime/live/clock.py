"""A live source's time: seconds from its first frame, going on through outages, and tied to UTC."""

import dataclasses
import math
import time

import av

from ssn_tf.core.grid import Grid
from ssn_tf.video.timeline import LARGEST_JITTER_S

_SHORTEST_GAP_S, _SHORTEST_GAP_SNIPPETS = 2.0, 4.0
_EARLIEST_S = 1.0  # A frame further ahead of the wall clock than this has a false timestamp.
_MEMORY_S = 30.0


def shortest_gap_s(grid: Grid) -> float:
    """Less missing time than this is bridged. No event spans more."""
    return max(_SHORTEST_GAP_S, grid.seconds(_SHORTEST_GAP_SNIPPETS))


@dataclasses.dataclass(frozen=True)
class Arrival:
    frame: av.VideoFrame
    stamp_s: float | None  # On the source's clock, which may jump, wrap or drift.
    arrived_s: float  # On `time.monotonic`.


class StreamClock:
    """Timestamps space the frames, and arrivals judge the timestamps.

    A frame's lateness is its arrival less its stream time. The least of the last half minute or so
    ties the two clocks together, so neither a slow network nor a drifting camera moves UTC.
    """

    def __init__(self) -> None:
        self.last_s: float | None = None
        self._origin_s: float | None = None
        self._lateness_s = [time.monotonic()] * 2  # The least in the last period, and in this one.
        self._period_ends_s = -math.inf

    @property
    def now_s(self) -> float:
        return time.monotonic() - min(self._lateness_s)

    @property
    def utc_offset_s(self) -> float:
        return time.time() - self.now_s

    def reconnect(self) -> None:
        """The next timestamp has nothing to do with the last."""
        self._origin_s, self._period_ends_s = None, -math.inf

    def time_s(self, stamp_s: float | None, arrived_s: float, usual_s: float) -> float | None:
        """The frame's stream time, or None if it is not later than the one before."""
        if self.last_s is None:
            time_s = 0.0
        else:
            next_s, prompt_s = self.last_s + usual_s, arrived_s - min(self._lateness_s)
            time_s = max(next_s, prompt_s)  # For a frame whose timestamp is of no use.
            if stamp_s is None and self._period_ends_s > -math.inf:
                time_s = next_s
            elif stamp_s is not None and self._origin_s is not None:
                latest_s = max(self.last_s + _SHORTEST_GAP_S, prompt_s + _EARLIEST_S)
                if self.last_s - LARGEST_JITTER_S <= stamp_s - self._origin_s <= latest_s:
                    time_s = stamp_s - self._origin_s
            elif self._period_ends_s > -math.inf:  # The first timestamp, after frames without.
                time_s = next_s
            if time_s <= self.last_s:
                return None
        if stamp_s is not None:
            self._origin_s = stamp_s - time_s
        self.last_s = time_s
        self._note(arrived_s - time_s, arrived_s)
        return time_s

    def _note(self, lateness_s: float, arrived_s: float) -> None:
        if arrived_s > self._period_ends_s:
            before_s = self._lateness_s[1] if self._period_ends_s > -math.inf else lateness_s
            self._lateness_s, self._period_ends_s = [before_s, lateness_s], arrived_s + _MEMORY_S
        self._lateness_s[1] = min(self._lateness_s[1], lateness_s)
