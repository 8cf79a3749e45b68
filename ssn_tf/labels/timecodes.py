"""Which timecode a video's first frame has in the labels."""

import contextlib
import math
from collections.abc import Callable, Iterable

from ssn_tf.core.errors import InputError, require
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.times import TimeReader, is_timecode
from ssn_tf.video.frame_clock import FrameClock

_OWN = "own"  # As --first_timecode.
_DAY_S = 86_400
_EARLIEST_S = 3600  # Before the first frame. Anything earlier is after midnight.


def since_s(origin_s: float, time_s: float) -> float:
    return (time_s - origin_s + _EARLIEST_S) % _DAY_S - _EARLIEST_S


def asked_origin_s(asked: str, own: Callable[[], str | None], clock: FrameClock) -> float:
    """That of --first_timecode. `own` finds the video's."""
    if asked == _OWN:
        return sum(_seconds([own() or ""], clock))
    times_s = _seconds([asked], clock)
    require(times_s, f"--first_timecode={asked} must be `own`, or like 01:00:00:00.")
    return times_s[0]


def timecode_origin_s(
    video: str, starts: Iterable[str], clock: FrameClock, context: Context
) -> float:
    """The one that is asked for. Or else the video's own or 0, whichever more `starts` fit."""
    if asked := context.options.first_timecode:
        return asked_origin_s(asked, lambda: context.first_timecode(video), clock)
    own = context.first_timecode(video) or ""
    if not (own_s := sum(_seconds([own], clock))):
        return 0.0
    length_s, starts_s = context.length_s(video) or math.inf, _seconds(starts, clock)
    from_0, from_own = (
        sum(0 <= since_s(origin_s, time_s) < length_s for time_s in starts_s)
        for origin_s in (0, own_s)
    )
    if from_0 == from_own > 0:
        raise InputError(
            f"The timecodes of '{video}' may count from 0, or from its own first one. Give "
            f"--first_timecode=00:00:00:00, or --first_timecode=own for {own}."
        )
    return own_s if from_own > from_0 else 0.0


def _seconds(cells: Iterable[str], clock: FrameClock) -> list[float]:
    """Of those that are timecodes."""
    times_s = []
    for cell in filter(is_timecode, cells):
        with contextlib.suppress(BadRow):  # Its row will say so.
            times_s.append(TimeReader().seconds(cell, "timecode", clock=lambda: clock))
    return times_s
