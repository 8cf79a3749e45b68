"""Turns an unbroken stretch of responses into reports, and warns of actions that are under way.

Completeness cannot be judged before an action's end, but the activity classifier sees only a span's
course. So an action is under way when a span that ends *now* is likely to be of its class.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ssn_tf.core.segments import Event
from ssn_tf.runtime.events import EventFinder, new_finder
from ssn_tf.runtime.messages import Report, State
from ssn_tf.runtime.pooling import LARGEST_STRETCH, activity
from ssn_tf.runtime.readout import Mode, Readout

_STILL_GOING = 0.5  # Of the threshold for starting.


@dataclasses.dataclass
class _Warning:
    report: Report
    first: int  # The snippet at which it was given.
    last: int  # The latest at which the action still seemed to be going on.


class Reporter:
    """Every `started` is followed by one `ended` or `cancelled`. An `ended` may come alone."""

    def __init__(
        self,
        video: str,
        origin_s: float,
        readout: Readout,
        thresholds: Mapping[str, float],
        start_threshold: float | None = None,
        mode: Mode = "stream",
        proposals: np.ndarray | None = None,
    ) -> None:
        """Without a `start_threshold` there are no warnings. `origin_s` is the first snippet's."""
        self._video, self._readout, self._thresholds = video, readout, thresholds
        self._start_threshold, self._origin_s = start_threshold, origin_s
        self._finder = new_finder(readout, mode, min(thresholds.values()), origin_s, proposals)
        self._warnings: dict[int, _Warning] = {}  # By class.
        self._settled = np.zeros(len(readout.classes))  # No new action starts before this.
        self._known_s = origin_s
        self.utc_offset_s: float | None = None

    def push(self, responses: np.ndarray, known_s: np.ndarray) -> list[Report]:
        events = self._passing(self._finder.push(responses, known_s))
        reports = []
        if self._start_threshold is not None and isinstance(self._finder, EventFinder):
            ends = self._finder.pooling.snippets + 1 + np.arange(-len(responses), 0)
            starts = ends[:, None] - self._readout.geometry.lengths
            spans = np.stack(np.broadcast_arrays(starts, ends[:, None]), -1).reshape(-1, 2)
            scores = activity(self._finder.pooling, spans).reshape(*starts.shape, -1)
            for row, self._known_s in enumerate(known_s.tolist()):
                while events and (events[0].emitted_s or 0) <= self._known_s + 1e-6:
                    reports.append(self._end(events.pop(0)))
                reports += self._warn(
                    int(ends[row]), starts[row], scores[row], self._start_threshold
                )
        return reports + [self._end(event) for event in events]

    def finish(self) -> list[Report]:
        reports = [self._end(event) for event in self._passing(self._finder.finish())]
        return reports + [self._cancel(label) for label in list(self._warnings)]

    def _passing(self, events: list[Event]) -> list[Event]:
        return [event for event in events if event.score >= self._thresholds[event.label]]

    def _warn(
        self, now: int, starts: np.ndarray, scores: np.ndarray, threshold: float
    ) -> list[Report]:
        """Takes the scores [lengths, K] of the spans that end now."""
        geometry, reports = self._readout.geometry, []
        scores = scores * (starts[:, None] >= self._settled)
        best = scores.max(axis=0)
        wait = 2 * (geometry.look_ahead + geometry.hold)  # Twice what an `ended` takes.
        for label, warning in list(self._warnings.items()):
            if best[label] >= _STILL_GOING * threshold:
                warning.last = now
            if now - wait > min(warning.last, warning.first + LARGEST_STRETCH * geometry.longest):
                self._settled[label] = warning.last
                best[label] = 0
                reports.append(self._cancel(label))
        for label in np.flatnonzero(best >= threshold).tolist():
            if label not in self._warnings:
                start = float(starts[scores[:, label].argmax()])
                start_s = self._origin_s + self._readout.grid.seconds(start)
                name, score = self._readout.classes[label], float(best[label])
                event = Event(name, score, start_s, self._known_s, self._known_s)
                self._warnings[label] = _Warning(self._report(event, "started"), now, now)
                reports.append(self._warnings[label].report)
        return reports

    def _end(self, event: Event) -> Report:
        label, report = self._readout.classes.index(event.label), self._report(event, "ended")
        start, end = (
            self._readout.grid.snippets(own - self._origin_s)
            for own in (event.start_s, event.end_s)
        )
        self._settled[label] = max(self._settled[label], end)
        warning = self._warnings.get(label)
        if warning and event.end_s > warning.report.start_s and start < warning.last:
            return dataclasses.replace(report, id=self._warnings.pop(label).report.id)
        return report

    def _cancel(self, label: int) -> Report:
        started, now_s = self._warnings.pop(label).report, self._known_s
        return dataclasses.replace(started, state="cancelled", end_s=now_s, emitted_s=now_s)

    def _report(self, event: Event, state: State) -> Report:
        return Report.of(self._video, event, state, self.utc_offset_s)
