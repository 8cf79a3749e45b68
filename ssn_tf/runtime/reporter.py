"""Turns one source's responses into reports: its events, and word of actions still under way."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from ssn_tf.core.bouts import Bout
from ssn_tf.core.boxes import Box, is_same_subject
from ssn_tf.core.segments import Event
from ssn_tf.runtime.layout import HeadLayout, Mode
from ssn_tf.runtime.messages import Report, State
from ssn_tf.runtime.pooling import SubjectPooling, activity
from ssn_tf.runtime.postprocess import EventFinder, new_finder
from ssn_tf.runtime.shed import Shed
from ssn_tf.runtime.zones import Zone, is_wanted
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE, EventFilter, Ranking
from ssn_tf.video.subjects import MOST_SUBJECTS

_STILL_GOING = 0.5  # Of the threshold for starting.


class Rules(NamedTuple):
    """What is reported of one source. They are arguments of `Reporter`."""

    thresholds: Mapping[str, float]
    start_threshold: float | Sequence[float] | None
    zones: Sequence[Zone]


@dataclasses.dataclass
class _Warning:
    report: Report
    last: int  # The latest snippet at which the action still seemed to be going on.


class Reporter:
    """Every `started` is followed by one `ended` or `cancelled`. An `ended` may come alone."""

    def __init__(
        self,
        video: str,
        origin_s: float,
        layout: HeadLayout,
        thresholds: Mapping[str, float],
        start_threshold: float | Sequence[float] | None = None,
        mode: Mode = "stream",
        proposals: np.ndarray | None = None,
        rankings: Mapping[str, Ranking] | None = None,
        zones: Sequence[Zone] = (),
        within_s: float | None = None,
        shed: Shed | None = None,
    ) -> None:
        """Warnings need a `start_threshold`, or one a class. `origin_s` is the first snippet's.

        If the video has one of the `rankings`, its weaker detections are found too, and go there.
        A live source has an action `started` once it has gone on for `within_s`, and may be `shed`.
        """
        self._within_s, self._shed = within_s, shed
        self._video, self._layout, self._thresholds = video, layout, thresholds
        self._ranking, self._zones = (rankings or {}).get(video), zones
        lowest = min(*thresholds.values(), WHOLE_CURVE_SCORE if self._ranking else 1)
        self._start_threshold, self._origin_s = start_threshold, origin_s
        self._finder = new_finder(layout, mode, lowest, origin_s, proposals, thresholds)
        self._filter = EventFilter(thresholds, mode, layout.relations)
        self._warnings: dict[tuple[int, int], _Warning] = {}  # By slot and class.
        self._settled = np.zeros((MOST_SUBJECTS, len(layout.classes)))  # No action starts earlier.
        self._known_s = origin_s
        self.utc_offset_s: float | None = None

    def push(
        self, responses: np.ndarray, known_s: np.ndarray, subjects: np.ndarray | None = None
    ) -> list[Report]:
        events = self._events(
            self._finder.push(responses, known_s, subjects), self._finder.settled_s
        )
        reports = []
        if self._start_threshold is not None and isinstance(self._finder, EventFinder):
            pooling = self._finder.pooling
            ends = pooling.snippets + 1 + np.arange(-len(responses), 0)
            starts = ends[:, None] - self._layout.anchors.lengths
            spans = np.stack(np.broadcast_arrays(starts, ends[:, None]), -1)
            warned = {slot for slot, _ in self._warnings}
            slots = {
                slot: self._activity(pooling, slot, spans)
                for slot in range(len(pooling.slots))
                if slot in warned or pooling.has_subject_since(slot, starts.min())
            }
            for row, self._known_s in enumerate(known_s.tolist()):
                while events and (events[0].emitted_s or 0) <= self._known_s + 1e-6:
                    reports.append(self._end(events.pop(0)))
                for slot, (scores, boxes) in slots.items():
                    reports += self._warn(
                        slot, int(ends[row]), starts[row], scores[row], boxes[row]
                    )
        reports += [self._end(event) for event in events]
        self._known_s = float(known_s[-1])
        return reports + self._overdue()

    def finish(self) -> list[Report]:
        """An action that was still going on has `ended` here, since no more of it is known."""
        # In a stream, the filter must still know its events when the cut-off actions come.
        settled_s = self._finder.settled_s if self._warnings else None
        reports = [self._end(event) for event in self._events(self._finder.finish(), settled_s)]
        for slot, label in list(self._warnings):
            bout = self._bouts(slot, cast(EventFinder, self._finder).pooling.snippets).get(label)
            report = self._cancel((slot, label))
            if bout:
                start_s = max(report.start_s, self._seconds(bout.start))
                times_s = start_s, self._known_s, self._known_s
                cut_off = Event(report.label, bout.likelihood, *times_s, report.box)
                for event in self._events([cut_off], settled_s):
                    report = dataclasses.replace(report, **vars(event), state="ended")
            reports.append(report)
        return reports

    def latest_scores(self, snippets: int) -> np.ndarray:
        """Each class's best [K] in a stream's last push, which was of so many snippets."""
        finder = cast(EventFinder, self._finder)
        scores, classes = np.zeros(len(self._layout.classes)), self._layout.classes
        for found in finder.latest(snippets):
            boxes = [None] * len(found) if found.boxes is None else found.boxes.tolist()
            for label, score, box in zip(found.classes, found.scores, boxes, strict=True):
                if score > scores[label] and is_wanted(classes[label], box, self._zones):
                    scores[label] = score
        for slot in range(len(finder.trackers)):
            for label, bout in self._bouts(slot, finder.pooling.snippets).items():
                scores[label] = max(scores[label], bout.is_state * bout.likelihood)
        return scores

    def _events(
        self, detections: list[Event], settled_s: Callable[[str], float] | None
    ) -> list[Event]:
        """An event that a zone ignores still keeps out its rivals, which would be false."""
        if self._ranking:
            self._ranking.extend(filter(self._was_seen, self._wanted(detections)))
        events = self._wanted(self._filter.push(detections, settled_s))
        seen = list(filter(self._was_seen, events))
        if self._shed:
            self._shed.events += len(events) - len(seen)
        return seen

    def _wanted(self, events: list[Event]) -> list[Event]:
        return [event for event in events if is_wanted(event.label, event.box, self._zones)]

    def _was_seen(self, event: Event) -> bool:
        return not (self._shed and self._shed.spoils(event))

    def _overdue(self) -> list[Report]:
        """Starts the actions that have gone on too long to wait for their end."""
        if self._within_s is None or not isinstance(self._finder, EventFinder):
            return []
        now, reports = self._finder.pooling.snippets, []
        for slot, tracker in enumerate(self._finder.trackers):
            held = list(tracker.held())
            reports += self._cancel_stale(slot, now, {each.label for each in held})
            for label, start, score, box, is_state in held:
                if is_state or self._known_s - self._seconds(start) >= self._within_s:
                    reports += self._start((slot, label), now, start, score, box)
        return reports

    def _activity(
        self, pooling: SubjectPooling, slot: int, spans: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Spans [time, lengths, 2] to scores [.., K] and boxes [.., 4], or [.., 0] if none."""
        shape, flat = spans.shape[:2], spans.reshape(-1, 2)
        there, found = pooling.present(slot, flat)
        scores = np.zeros((len(flat), len(self._layout.classes)))
        boxes = np.zeros((len(flat), 0 if found is None else 4))
        if len(there):
            scores[there] = activity(pooling.slots[slot], flat[there])
        if found is not None:
            boxes[there] = found.round(3)
        return scores.reshape(*shape, -1), boxes.reshape(*shape, boxes.shape[1])

    def _warn(
        self, slot: int, now: int, starts: np.ndarray, scores: np.ndarray, boxes: np.ndarray
    ) -> list[Report]:
        """Takes one slot's scores [lengths, K] and boxes of the spans that end now."""
        thresholds = np.broadcast_to(self._start_threshold or 0, scores.shape[1:])
        best = (scores * (starts[:, None] >= self._settled[slot])).max(axis=0)
        going_on = np.flatnonzero(best >= _STILL_GOING * thresholds).tolist()
        reports, classes = self._cancel_stale(slot, now, going_on), self._layout.classes
        scores = scores * (starts[:, None] >= self._settled[slot])
        best = scores.max(axis=0)
        states = {  # One that is on its way to being an event is announced in any case.
            label: bout
            for label, bout in self._bouts(slot, now).items()
            if bout.outgrown <= now and bout.early_score >= self._thresholds[classes[label]]
        }
        for label in sorted({*np.flatnonzero((best >= thresholds) & (best > 0)).tolist(), *states}):
            length = scores[:, label].argmax()
            start, score = starts[length], best[label]
            if state := states.get(label):
                start, score = state.start, state.early_score
            box = tuple(boxes[length].tolist()) or None
            reports += self._start((slot, label), now, float(start), float(score), box)
        return reports

    def _start(
        self, key: tuple[int, int], now: int, start: float, score: float, box: Box | None
    ) -> list[Report]:
        """Its `started`, unless its subject has had one, or it is not to be reported."""
        others = (each.report for other, each in self._warnings.items() if other[1] == key[1])
        if key in self._warnings or any(
            is_same_subject(np.array(each.box), np.array(box)) for each in others
        ):
            return []
        name, now_s = self._layout.classes[key[1]], self._known_s
        event = Event(name, score, self._seconds(start), now_s, now_s, box)
        if not (self._wanted([event]) and self._was_seen(event)):
            return []
        self._warnings[key] = _Warning(self._report(event, "started"), now)
        return [self._warnings[key].report]

    def _cancel_stale(self, slot: int, now: int, going_on: Collection[int]) -> list[Report]:
        """The warnings whose class has long been neither `going_on` nor in a bout."""
        anchors, reports = self._layout.anchors, []
        wait = 2 * (anchors.look_ahead + anchors.hold)  # Twice what an `ended` takes.
        for label in [label for of_slot, label in self._warnings if of_slot == slot]:
            warning = self._warnings[slot, label]
            if label in going_on or label in self._bouts(slot, now):
                warning.last = now
            if now - wait > warning.last:
                self._settled[slot, label] = warning.last
                reports.append(self._cancel((slot, label)))
        return reports

    def _seconds(self, snippets: float) -> float:
        return self._origin_s + self._layout.grid.seconds(float(snippets))

    def _bouts(self, slot: int, now: int) -> dict[int, Bout]:
        """By class, those that were under way at that snippet."""
        return {
            bout.label: bout
            for tracker in cast(EventFinder, self._finder).trackers[slot : slot + 1]
            for bout in tracker.bouts
            if bout.start < now < bout.closed
        }

    def _end(self, event: Event) -> Report:
        label, report = self._layout.classes.index(event.label), self._report(event, "ended")
        if self._start_threshold is None and not self._warnings:
            return report
        start, end = (
            self._layout.grid.snippets(time_s - self._origin_s)
            for time_s in (event.start_s, event.end_s)
        )
        slots = self._slots_of(event, start, end)
        if not any((slot, label) in self._warnings for slot in slots):
            slots += self._slots_of_state(label, end)
        self._settled[slots, label] = np.maximum(self._settled[slots, label], end)
        for key in ((slot, label) for slot in slots):
            warning = self._warnings.get(key)
            if warning and event.end_s > warning.report.start_s and start < warning.last:
                return dataclasses.replace(report, id=self._warnings.pop(key).report.id)
        return report

    def _slots_of(self, event: Event, start: float, end: float) -> list[int]:
        """Those that held the event's subject, towards its end."""
        if not event.box:
            return [0]
        pooling = cast(EventFinder, self._finder).pooling
        span = np.array([[max(start, end - self._layout.anchors.longest / 2), end]])
        boxes = (cast(np.ndarray, pooling.present(slot, span)[1]) for slot in range(MOST_SUBJECTS))
        return [n for n, box in enumerate(boxes) if is_same_subject(box, np.array(event.box)).any()]

    def _slots_of_state(self, label: int, end: float) -> list[int]:
        """Its subject may have left the box in which it spent most of that time."""
        return [
            slot
            for slot, tracker in enumerate(cast(EventFinder, self._finder).trackers)
            for bout in tracker.bouts
            if bout.is_state and bout.label == label and abs(bout.end - end) < 1
        ]

    def _cancel(self, key: tuple[int, int]) -> Report:
        started, now_s = self._warnings.pop(key).report, self._known_s
        return dataclasses.replace(started, state="cancelled", end_s=now_s, emitted_s=now_s)

    def _report(self, event: Event, state: State) -> Report:
        report = Report.of(self._video, event, state, self.utc_offset_s)
        if not self._zones:
            return report
        names = tuple(zone.name for zone in self._zones if event.box and zone.holds(event.box))
        return dataclasses.replace(report, zones=names)
