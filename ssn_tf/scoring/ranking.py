"""From a ranking of detections, which mAP scores, to the events that a user is told of.

A ranking has several readings of each action, most with low scores. An event passes its class's
threshold and overlaps no other event of its class and subject. `detect` and `evaluate` share this
one rule.
"""

import bisect
import collections
import dataclasses
import heapq
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ssn_tf.core.boxes import is_same_subject
from ssn_tf.core.segments import Event

WHOLE_CURVE_SCORE = 0.01  # A threshold this low asks for the ranking itself, overlaps and all.

_END = operator.attrgetter("end_s")
_LEAST_SHARE_LEFT = 2 / 3  # Of a detection that is cut back. With less, it is the same action.
_KEPT_PER_MINUTE, _FEWEST_KEPT, _MOST_KEPT = 200, 300, 20_000  # Of one video's ranking.


class EventFilter:
    """Follows one video's ranking as it is emitted.

    Of two detections that overlap, one is cut back to the other's border, or else dropped. A stream
    cannot take an event back, so there the earlier one stays. Offline, the better one does.
    """

    def __init__(self, thresholds: Mapping[str, float], mode: str, reach_s: float) -> None:
        """No detection may start more than `reach_s` before it is emitted."""
        self._thresholds, self._is_stream, self._reach_s = thresholds, mode == "stream", reach_s
        self._waiting = collections.defaultdict[str, list[Event]](list)  # Offline, by class.
        self._taken = collections.defaultdict[str, list[Event]](list)  # In order of their ends.
        self._longest_s = 0.0  # Of those.

    def push(self, detections: Iterable[Event], now_s: float = math.inf) -> list[Event]:
        """Takes those emitted up to `now_s`, or to the end. Returns the events that are settled."""
        events, ready, settled_s = list[Event](), list[Event](), now_s - self._reach_s
        for detection in detections:
            threshold = self._thresholds.get(detection.label, 0)
            if detection.score < threshold:
                continue
            if threshold <= WHOLE_CURVE_SCORE:
                events.append(detection)
            else:
                (ready if self._is_stream else self._waiting[detection.label]).append(detection)
        for waiting in self._waiting.values():
            ready += _take_settled(waiting, settled_s)
        ready.sort(key=_as_emitted if self._is_stream else lambda each: -each.score)
        events += filter(None, map(self._fitted, ready))
        for taken in self._taken.values():
            del taken[: bisect.bisect(taken, settled_s, key=_END)]
        return sorted(events, key=_as_emitted)

    def _fitted(self, detection: Event) -> Event | None:
        """Its longest part that no event of its class and subject has taken, if that is most."""
        taken, start_s, end_s = self._taken[detection.label], detection.start_s, detection.end_s
        first, stop = (
            bisect.bisect(taken, at, key=_END) for at in (start_s, end_s + self._longest_s)
        )
        rivals_s = sorted(
            (event.start_s, event.end_s)
            for event in taken[first:stop]
            if event.start_s < end_s and _share_a_subject(event, detection)
        )
        if rivals_s:
            starts_s, ends_s = zip(*rivals_s, strict=True)
            free_s = zip(
                itertools.accumulate([start_s, *ends_s], max), [*starts_s, end_s], strict=True
            )
            from_s, to_s = max(free_s, key=lambda span_s: span_s[1] - span_s[0])
            if to_s - from_s < _LEAST_SHARE_LEFT * (end_s - start_s):
                return None
            detection = dataclasses.replace(detection, start_s=from_s, end_s=to_s)
        bisect.insort(taken, detection, key=_END)
        self._longest_s = max(self._longest_s, detection.end_s - detection.start_s)
        return detection


def _share_a_subject(first: Event, second: Event) -> bool:
    return not (first.box and second.box) or bool(
        is_same_subject(*np.array([first.box, second.box]))
    )


def events_of(ranking: Iterable[Event], thresholds: Mapping[str, float], mode: str) -> list[Event]:
    """The same, for a whole video at once."""
    return EventFilter(thresholds, mode, 0.0).push(ranking)


def _as_emitted(detection: Event) -> tuple[float, float]:
    return detection.emitted_s or 0, -detection.score


def _take_settled(waiting: list[Event], settled_s: float) -> list[Event]:
    """Removes the chains of overlapping detections that end by `settled_s`, and returns them."""
    waiting.sort(key=lambda detection: detection.start_s)
    count, reach_s = 0, -math.inf
    for number, detection in enumerate(waiting, 1):
        if (reach_s := max(reach_s, detection.end_s)) > settled_s:
            break
        if number == len(waiting) or waiting[number].start_s >= reach_s:
            count = number
    settled, waiting[:] = waiting[:count], waiting[count:]
    return settled


class Ranking:
    """One video's best detections, in bounded memory."""

    def __init__(self, detections: Iterable[Event] = ()) -> None:
        self._detections: list[Event] = []
        self.extend(detections)

    def extend(self, detections: Iterable[Event]) -> None:
        for detection in detections:
            self._detections.append(detection)
            if len(self._detections) == 2 * _MOST_KEPT:
                self._detections = self.best(_MOST_KEPT)

    def best(self, count: int) -> list[Event]:
        return heapq.nlargest(count, self._detections, key=lambda detection: detection.score)


def most_kept(duration_s: float) -> int:
    """Of the ranking of a video of this length."""
    return min(_MOST_KEPT, max(_FEWEST_KEPT, math.ceil(_KEPT_PER_MINUTE * duration_s / 60)))


def tail_of(ranking: Iterable[Event], events: Sequence[Event]) -> list[Event]:
    """The detections that are not among the events. One that was cut back is there whole."""
    told = {(event.label, event.score, event.start_s, event.end_s) for event in events}
    return [d for d in ranking if (d.label, d.score, d.start_s, d.end_s) not in told]


def with_tail(events: Iterable[Event], tail: Sequence[Event]) -> list[Event]:
    """The inverse of `tail_of`."""
    alike = collections.defaultdict(list)
    for detection in tail:
        alike[detection.label, detection.score, detection.emitted_s].append(detection)

    def was_cut_back(event: Event) -> bool:
        wholes = alike.get((event.label, event.score, event.emitted_s), ())
        return any(d.start_s <= event.start_s and event.end_s <= d.end_s for d in wholes)

    return [event for event in events if not was_cut_back(event)] + list(tail)
