"""Refuses labels that cannot lie in their videos, and names the unit that they may be in."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from ssn_tf.core.errors import InputError, log
from ssn_tf.labels.schema import LabelledVideo, Span

_DAY_S = 86_400
_LONG_ACTION_S = 1000
_SHORTEST_S = 0.1  # Of the usual action, for a unit to be likely.
_UNITS = {
    "frame numbers (--time_unit=frames)": 25,
    "minutes and seconds that a spreadsheet took for hours (--time_unit=mm:ss)": 60,
    "milliseconds (--time_unit=ms)": 1e3,
    "microseconds (--time_unit=us)": 1e6,
}


def check_videos_extent(
    videos: Iterable[LabelledVideo], lengths_s: Mapping[str, float | None]
) -> None:
    spans = {video.name: [(a.start_s, a.end_s) for a in video.actions] for video in videos}
    check_extent("The labels", spans, lengths_s)


def check_extent(
    place: object, spans: Mapping[str, Sequence[Span]], lengths_s: Mapping[str, float | None]
) -> None:
    """Judges by the videos whose length is known."""
    timed = [
        (name, *span, end) for name in spans if (end := lengths_s.get(name)) for span in spans[name]
    ]
    outside = [row for row in timed if row[1] >= row[3] or row[2] > 2 * row[3]]
    if len(outside) <= len(timed) / 2:
        return
    name, start_s, end_s, length_s = outside[0]
    causes = _likely_units([row[1:] for row in timed])
    firsts_s = {name: min(spans[name])[0] for name in spans if spans[name]}
    if all(end - firsts_s[name] <= length and end < _DAY_S for name, _, end, length in timed):
        causes.insert(0, "times of day, or a timecode that does not begin at 0")
    raise InputError(
        f"{place}: {len(outside)} of {len(timed)} actions lie outside their videos. One runs from "
        f"{start_s:g} to {end_s:g} s in {name}, which lasts {length_s:g} s. The times may be "
        f"{', or '.join(causes) or 'those of other videos'}. They must count from the video's "
        "first frame."
    )


def check_possible(place: object, spans: Sequence[Span]) -> None:
    """For videos whose lengths are not known."""
    if not spans:
        return
    causes = ", or ".join(_likely_units([(*span, _DAY_S) for span in spans])) or "dates"
    start_s, end_s = max(spans, key=lambda span: (span[1] > 365 * _DAY_S, span[1] - span[0]))
    told = f"{place}: an action runs from {start_s:.10g} to {end_s:.10g} s"
    if end_s - start_s > _DAY_S or end_s > 365 * _DAY_S:
        raise InputError(
            f"{told}, which is more than a day's video holds. The times may be {causes}. If they "
            "are seconds, give --videos or --time_unit=s."
        )
    are_whole = all(time_s == math.floor(time_s) for span in spans for time_s in span)
    if are_whole and statistics.median(end - start for start, end in spans) >= _LONG_ACTION_S:
        log.warning(f"{told}, and most last very long. The times may be {causes}.")


def _likely_units(rows: Sequence[tuple[float, float, float]]) -> list[str]:
    """From each action's start and end, and its video's length."""
    usual_s = statistics.median(end_s - start_s for start_s, end_s, _ in rows)
    share = statistics.median_high(end_s / length_s for _, end_s, length_s in rows)
    are_minutes = all(start_s % 60 == end_s % 60 == 0 for start_s, end_s, _ in rows)
    return [
        cause
        for cause, times in _UNITS.items()
        if share <= times * 1.25 and usual_s / times >= _SHORTEST_S and (times != 60 or are_minutes)
    ]
