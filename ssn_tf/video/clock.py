"""The one rule that turns timestamps into times, for files, cameras and pushed frames.

Timestamps space the frames. Where they step back, the next frame simply follows the last. Where
they leap ahead, that is a real gap only if a witness agrees: a live frame must also arrive that
much later, and a recording's later timestamps must not return to the old clock. Where they
stand still, frames are timed by their arrival, or else by the frame rate.
"""

import collections
import math
import statistics
import time
from collections.abc import Iterable

from ssn_tf.core.errors import log
from ssn_tf.core.grid import Grid

REORDERED_FRAMES = 16  # The most that a codec holds back.

_JITTER_S = 0.5
_SHORTEST_GAP_S, _SHORTEST_GAP_SNIPPETS = 2.0, 4.0
_EARLIEST_S = 1.0  # A live frame further ahead of the wall clock than this has a false timestamp.
_LATENESS_MEMORY_S = 30.0
_LONGEST_STILL_S = 60.0
_FEWEST_REPEATS = 3  # Of one timestamp in a row, for a clock that stands still.
_SHORTEST_STEP_S = 0.001


def shortest_gap_s(grid: Grid) -> float:
    """Less missing time than this is bridged. No event spans more."""
    return max(_SHORTEST_GAP_S, grid.seconds(_SHORTEST_GAP_SNIPPETS))


class Clock:
    """Gives one source's frames rising times from 0, and counts what it has to repair."""

    def __init__(self, name: str | None, interval_s: float | None, can_jump: bool = False) -> None:
        """Without a name, it says nothing. Without the usual `interval_s`, it learns that.

        A lone first or last frame has no witness. It may be a still picture that was shown for a
        while, except in a format whose timestamps `can_jump`.
        """
        self._longest_still_s = 0.0 if can_jump else _LONGEST_STILL_S
        self.last_s: float | None = None
        self.repairs = collections.Counter[str]()
        self.has_stood_still = False
        self._stamp_s, self._repeats = math.nan, 0  # The last timestamp.
        self._name, self._interval_s = name, interval_s
        self._steps_s = collections.deque([1 / 25], maxlen=9)
        # The timestamp of time 0, and what it was before the latest repairs.
        self._origins_s: collections.deque[float] = collections.deque(maxlen=4)

    @property
    def interval_s(self) -> float:
        return self._interval_s or statistics.median_low(self._steps_s)

    @property
    def origin_s(self) -> float | None:
        return self._origins_s[0] if self._origins_s else None

    def time_s(
        self, stamp_s: float | None, later_s: Iterable[float] = (), due_s: float | None = None
    ) -> float | None:
        """The frame's time, or None if it is not later than the one before.

        `later_s` are the timestamps that follow, which are read only after a leap. `due_s` is the
        time that a live frame's arrival gives it.
        """
        self._repeats = self._repeats + 1 if stamp_s == self._stamp_s else 0
        self._stamp_s = math.nan if stamp_s is None else stamp_s
        self.has_stood_still |= self._repeats >= _FEWEST_REPEATS
        if self.last_s is None:
            time_s = 0.0
        elif self._repeats and self.has_stood_still:
            self.count("a timestamp that does not advance")
            time_s = max(self.last_s + _SHORTEST_STEP_S, due_s or self.last_s + self.interval_s)
        elif stamp_s is None or not self._origins_s:
            time_s = max(self.last_s + self.interval_s, due_s or 0)
        else:
            time_s = self._judge(stamp_s, self.last_s, later_s, due_s)
        if stamp_s is not None and not self._origins_s:
            self._origins_s.append(stamp_s - time_s)
        if self.last_s is not None:
            if time_s <= self.last_s:
                self.count("a frame out of order")
                return None
            self._steps_s.append(time_s - self.last_s)
        self.last_s = time_s
        return time_s

    def count(self, fault: str) -> None:
        if self._name and not self.repairs[fault]:
            log.warning(f"{self._name} has {fault} near {self.last_s or 0:.1f} s. Going on.")
        self.repairs[fault] += 1

    def log_totals(self) -> None:
        for fault, count in self.repairs.items():
            if self._name and count > 1:
                log.warning(f"{self._name}: passed over {fault} {count} times.")

    def _judge(
        self, stamp_s: float, last_s: float, later_s: Iterable[float], due_s: float | None
    ) -> float:
        longest_step_s = max(_JITTER_S, 2.5 * self.interval_s)
        for origin_s in self._origins_s:  # After a bad timestamp, the old clock comes back.
            if -_JITTER_S <= stamp_s - origin_s - last_s <= longest_step_s:
                self._origins_s.remove(origin_s)
                self._origins_s.appendleft(origin_s)
                return stamp_s - origin_s
        origin_s = self._origins_s[0]
        time_s = stamp_s - origin_s
        if time_s < last_s:
            self.count("a timestamp that steps back")
        elif (due_s is not None and time_s <= due_s + _JITTER_S) or (
            (due_s is None or time_s <= max(last_s + _SHORTEST_GAP_S, due_s + _EARLIEST_S))
            and self._is_witnessed(stamp_s, last_s, later_s, longest_step_s)
        ):
            return time_s
        if time_s > last_s:
            self.count("a timestamp that leaps ahead")
        time_s = max(last_s + self.interval_s, due_s or 0)
        self._origins_s.appendleft(stamp_s - time_s)
        return time_s

    def _is_witnessed(
        self, stamp_s: float, last_s: float, later_s: Iterable[float], longest_step_s: float
    ) -> bool:
        """Whether the timestamps go on from a leap, and do not come back to a known clock."""
        reordering_s = max(longest_step_s, REORDERED_FRAMES * self.interval_s)
        before_s = self._origins_s[0] + last_s  # The timestamp that it leapt from.
        leap_s, previous_s, is_last = stamp_s - before_s, stamp_s, True
        origin_s = stamp_s - last_s - self.interval_s  # If no leap so far were true.
        for at_s in later_s:
            if before_s - reordering_s <= at_s <= before_s + 1e-6:  # Stored late, shown already.
                continue
            is_small = leap_s <= 2 * reordering_s  # Its way back looks like frames out of order.
            if is_small and before_s < at_s < stamp_s - longest_step_s:
                return False
            if abs(at_s - previous_s) > reordering_s:
                origin_s += at_s - previous_s - self.interval_s
                if any(
                    abs(origin_s - known_s) <= min(reordering_s, leap_s / 2)
                    for known_s in self._origins_s
                ):
                    return False
            previous_s, is_last = at_s, False
        return not ((is_last or last_s == 0) and leap_s > max(self._longest_still_s, reordering_s))


class LiveClock(Clock):
    """Goes on through outages, and is tied to UTC.

    A frame's lateness is its arrival less its time. The least of the last half minute or so ties
    the two clocks together, so neither a slow network nor a drifting camera moves UTC.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, None)
        self._lateness_s = [time.monotonic()] * 2  # The least in the last period, and in this one.
        self._period_ends_s = -math.inf

    @property
    def now_s(self) -> float:
        return time.monotonic() - min(self._lateness_s)

    @property
    def utc_offset_s(self) -> float:
        return time.time() - self.now_s

    def connect(self, interval_s: float | None) -> None:
        """The next timestamp has nothing to do with the last."""
        self._interval_s, self._period_ends_s = interval_s, -math.inf
        self._origins_s.clear()

    def arrive(
        self, stamp_s: float | None, arrived_s: float, later_s: Iterable[float] = ()
    ) -> float | None:
        """`time_s` for a frame that arrived at that moment of `time.monotonic`."""
        is_first = self._period_ends_s == -math.inf
        is_judged = is_first or (stamp_s is not None and self._origins_s)
        due_s = arrived_s - min(self._lateness_s) if is_judged else None
        if (time_s := self.time_s(stamp_s, later_s, due_s)) is not None:
            lateness_s = arrived_s - time_s
            if arrived_s > self._period_ends_s:
                self._lateness_s = [lateness_s if is_first else self._lateness_s[1], lateness_s]
                self._period_ends_s = arrived_s + _LATENESS_MEMORY_S
            self._lateness_s[1] = min(self._lateness_s[1], lateness_s)
        return time_s
