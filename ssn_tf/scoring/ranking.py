"""From a ranking of detections, which mAP scores, to the events that a user is told of.

A ranking has several readings of each action, most with low scores. An event passes its class's
threshold, and overlaps no rival: an event of its subject whose class is the same, or excludes it.
`detect` and `evaluate` share this one rule.
"""

import bisect
import collections
import dataclasses
import functools
import heapq
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ssn_tf.core.boxes import is_same_subject
from ssn_tf.core.grid import Grid
from ssn_tf.core.relations import Relations
from ssn_tf.core.segments import Event
from ssn_tf.labels.schema import Span

WHOLE_CURVE_SCORE = 0.01  # A threshold this low asks for the ranking itself, overlaps and all.

_END = operator.attrgetter("end_s")
# Of a detection that is cut back by its class, or by others. With less, it is the same action.
_LEAST_SHARE_LEFT, _LEAST_SHARE_BETWEEN = 2 / 3, 1 / 2
_KEPT_PER_MINUTE, _FEWEST_KEPT, _MOST_KEPT = 200, 300, 20_000  # Of one video's ranking.


class EventFilter:
    """Follows one video's ranking as it is emitted.

    Of two detections that overlap, one is cut back to the other's border, or else dropped. A stream
    cannot take an event back, so there the earlier one stays. Offline, the better one does.
    """

    def __init__(self, thresholds: Mapping[str, float], mode: str, relations: Relations) -> None:
        self._thresholds, self._is_stream, self._relations = thresholds, mode == "stream", relations
        self._waiting: list[Event] = []  # Offline.
        self._taken: list[Event] = []  # In order of their ends.
        self._longest_s = 0.0  # Of those.

    def push(
        self, detections: Iterable[Event], settled_s: Callable[[str], float] | None = None
    ) -> list[Event]:
        """Returns the events that are certain now.

        No later rival of a class starts before its `settled_s`. Without that, none will come.
        """
        events, ready, self._waiting = list[Event](), self._waiting, []
        for detection in detections:
            threshold = self._thresholds.get(detection.label, 0)
            if detection.score >= threshold:
                (events if threshold <= WHOLE_CURVE_SCORE else ready).append(detection)
        if not ready:
            return sorted(events, key=_as_emitted)
        until_s = functools.cache(settled_s) if settled_s else lambda label: math.inf
        ready.sort(key=_as_emitted if self._is_stream else lambda each: -each.score)
        for detection in ready:
            if not self._is_stream and self._must_wait(detection, until_s(detection.label)):
                self._waiting.append(detection)
            elif event := self._fitted(detection):
                events.append(event)
        first_s = min((detection.start_s for detection in self._waiting), default=math.inf)
        self._taken = [e for e in self._taken if e.end_s > min(first_s, until_s(e.label))]
        return sorted(events, key=_as_emitted)

    def _must_wait(self, detection: Event, settled_s: float) -> bool:
        """For a rival that is yet to come, or for a better one that waits."""
        if detection.end_s > settled_s:
            return True
        return any(self._clash(better, detection) for better in self._waiting)

    def _clash(self, first: Event, second: Event) -> bool:
        return (
            first.start_s < second.end_s
            and second.start_s < first.end_s
            and self._relations.are_rivals(first.label, second.label)
            and _share_a_subject(first, second)
        )

    def _fitted(self, detection: Event) -> Event | None:
        """Its longest part that no rival has taken, if that is most."""
        taken, start_s, end_s = self._taken, detection.start_s, detection.end_s
        first, stop = (
            bisect.bisect(taken, at, key=_END) for at in (start_s, end_s + self._longest_s)
        )
        if rivals := [event for event in taken[first:stop] if self._clash(event, detection)]:
            starts_s, ends_s = zip(*sorted((e.start_s, e.end_s) for e in rivals), strict=True)
            free_s = zip(
                itertools.accumulate([start_s, *ends_s], max), [*starts_s, end_s], strict=True
            )
            from_s, to_s = max(free_s, key=lambda span_s: span_s[1] - span_s[0])
            is_repeat = any(rival.label == detection.label for rival in rivals)
            least = _LEAST_SHARE_LEFT if is_repeat else _LEAST_SHARE_BETWEEN
            if to_s - from_s < least * (end_s - start_s):
                return None
            detection = dataclasses.replace(detection, start_s=from_s, end_s=to_s)
        bisect.insort(taken, detection, key=_END)
        self._longest_s = max(self._longest_s, detection.end_s - detection.start_s)
        return detection


def _share_a_subject(first: Event, second: Event) -> bool:
    return not (first.box and second.box) or bool(
        is_same_subject(*np.array([first.box, second.box]))
    )


def events_of(
    ranking: Iterable[Event], thresholds: Mapping[str, float], mode: str, relations: Relations
) -> list[Event]:
    """The same, for a whole video at once."""
    return EventFilter(thresholds, mode, relations).push(ranking)


def _as_emitted(detection: Event) -> tuple[float, float]:
    return detection.emitted_s or 0, -detection.score


class Ranking:
    """One video's best detections, in bounded memory unless it is to be `whole`."""

    def __init__(self, detections: Iterable[Event] = (), whole: bool = False) -> None:
        self._detections, self._is_whole = list[Event](), whole
        self.extend(detections)

    def extend(self, detections: Iterable[Event]) -> None:
        for detection in detections:
            self._detections.append(detection)
            if len(self._detections) == 2 * _MOST_KEPT and not self._is_whole:
                self._detections = self.best(_MOST_KEPT)

    def best(self, count: int) -> list[Event]:
        return heapq.nlargest(count, self._detections, key=lambda detection: detection.score)

    def over_time(
        self, classes: Sequence[str], grid: Grid, duration_s: float, gaps_s: Sequence[Span]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each snippet [time], and its best detection's score [time, classes]."""
        stretches_s = np.reshape([0, *np.ravel(gaps_s), duration_s], (-1, 2))
        indices = (np.arange(round(grid.snippets(a)), grid.count(b)) for a, b in stretches_s)
        times_s = np.minimum(grid.seconds(np.concatenate(list(indices)) + 0.5), duration_s)
        scores = np.zeros((len(times_s), len(classes)))
        for detection in sorted(self._detections, key=lambda detection: detection.score):
            first, stop = np.searchsorted(times_s, [detection.start_s, detection.end_s])
            scores[first:stop, classes.index(detection.label)] = detection.score
        return times_s, scores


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
