"""From the network's per-snippet responses to events in seconds."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ssn_tf.core.nms import LOWEST_SCORE, WEAK_SCORE, WEAKEST_RIVAL, StreamingSoftNMS
from ssn_tf.core.segments import Event, Segments
from ssn_tf.core.tag import sliding_windows, tag_proposals
from ssn_tf.runtime.layout import HeadLayout, Mode
from ssn_tf.runtime.pooling import LARGEST_STRETCH, SubjectPooling
from ssn_tf.runtime.responses import Chunk, joined
from ssn_tf.runtime.states import LONGEST_WAIT, StateTracker

Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[Segments, np.ndarray]]

_SPANS_AT_ONCE = 2048
_LOWEST_SHOWN = 0.02


def find_events(
    responses: Iterable[Chunk],
    layout: HeadLayout,
    mode: Mode,
    lowest: float,
    proposals: np.ndarray | None = None,
    thresholds: Mapping[str, float] | None = None,
) -> Iterator[Event]:
    """Yields one video's events that score at least `lowest`, as soon as the mode allows."""
    for origin_s, stretch in itertools.groupby(responses, lambda chunk: chunk.origin_s):
        finder = new_finder(layout, mode, lowest, origin_s, proposals, thresholds)
        for chunk in stretch:
            yield from finder.push(chunk.rows, chunk.known_s, chunk.subjects)
        yield from finder.finish()


def new_finder(
    layout: HeadLayout,
    mode: Mode,
    lowest: float,
    origin_s: float,
    proposals: np.ndarray | None,
    thresholds: Mapping[str, float] | None,
) -> "EventFinder | ProposalFinder":
    """For one stretch. `proposals` [N, 2], in snippets, replace the candidates of offline mode."""
    layout = layout.in_mode(mode)
    if mode == "stream" or (proposals is None and layout.candidates == "grid"):
        return EventFinder(layout, mode, lowest, origin_s, thresholds)
    return ProposalFinder(layout, lowest, origin_s, proposals)


class ProposalFinder:
    """Waits for the end, and then scores proposals: the given ones, TAG's, or sliding windows."""

    def __init__(
        self, layout: HeadLayout, lowest: float, origin_s: float, proposals: np.ndarray | None
    ) -> None:
        self._layout, self._lowest, self._origin_s = layout, lowest, origin_s
        self._proposals = proposals
        self._chunks: list[Chunk] = []

    def push(
        self, responses: np.ndarray, known_s: np.ndarray, subjects: np.ndarray | None = None
    ) -> list[Event]:
        self._chunks.append(Chunk(responses, known_s, subjects))
        return []

    def settled_s(self, label: str) -> float:
        return -math.inf

    def finish(self) -> list[Event]:
        layout = self._layout
        whole, known_s, subjects, _ = joined(self._chunks)
        if self._proposals is not None:
            spans = self._proposals - layout.grid.snippets(self._origin_s)
        elif layout.candidates == "tag":
            spans = tag_proposals(layout.split(whole.reshape(len(whole), -1))[2]).spans
        else:
            spans = sliding_windows(len(whole), layout.anchors.longest, layout.grid)
        pooling = SubjectPooling(layout, history=0)
        pooling.extend(whole, subjects)
        slots = [functools.partial(pooling.score, slot) for slot in range(len(pooling.slots))]
        return score_proposals(slots, spans, layout, known_s, self._lowest, self._origin_s)


def score_proposals(
    slots: Sequence[Scorer],
    proposals: np.ndarray,
    layout: HeadLayout,
    known_s: np.ndarray,
    lowest: float,
    origin_s: float,
) -> list[Event]:
    """The events among the proposals of a stretch that has ended. A slot is as `score_spans`."""
    snippets, scored = len(known_s), [Segments.empty()]
    proposals = np.clip(proposals, 0, snippets)
    proposals = proposals[proposals[:, 1] > proposals[:, 0]]
    for start in range(0, len(proposals), _SPANS_AT_ONCE):
        spans = proposals[start : start + _SPANS_AT_ONCE]
        limits, floors = np.full(len(spans), snippets), np.full(len(spans), _floor(lowest))
        scored += [score(spans, limits, floors)[0] for score in slots]
    candidates = Segments.concatenate(scored)
    kept, _ = StreamingSoftNMS(0, snippets).push(
        candidates, np.full(len(candidates), snippets), math.inf
    )
    return _in_seconds(kept, np.full(len(kept), known_s[-1]), layout, lowest, origin_s)


def _floor(lowest: float) -> float:
    """The least score of a candidate that could bear on an event of score `lowest`."""
    return max(lowest * WEAKEST_RIVAL, LOWEST_SCORE)


class EventFinder:
    """Follows one video with the grid's candidates and the states, in constant memory.

    The events do not depend on how the video is cut into pushes. Offline, a candidate waits until
    all that could beat it have been seen. A weak one counts only if it lies on the coarse grid:
    the ranking's tail needs no more, and would otherwise take most of the time.
    """

    def __init__(
        self,
        layout: HeadLayout,
        mode: Mode,
        lowest: float = 0.0,
        origin_s: float = 0.0,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        """The `thresholds` decide only which states will be reported. Without them, all are."""
        anchors = layout.anchors
        self._thresholds = [thresholds[name] if thresholds else 0 for name in layout.classes]
        longest = anchors.longest * LARGEST_STRETCH
        hold = anchors.hold if mode == "stream" else math.ceil(longest)
        wait = math.ceil(LONGEST_WAIT * anchors.longest) + anchors.hold + 1 if layout.bouts else 0
        self._layout, self._lowest, self._origin_s = layout, lowest, origin_s
        self.pooling = SubjectPooling(layout, anchors.reach + wait)
        self.trackers: list[StateTracker] = []  # By slot, if the model has learnt bouts.
        self._nms = StreamingSoftNMS(anchors.look_ahead + hold, longest + anchors.look_ahead + wait)
        # The longest from a candidate's start to its emission. Voting may move the start back too.
        self._reach = 2 * longest + anchors.look_ahead + hold + wait + 2
        self._scored_to = 0
        self._known_s = np.zeros(1)

    def push(
        self, responses: np.ndarray, known_s: np.ndarray, subjects: np.ndarray | None = None
    ) -> list[Event]:
        """Scores each candidate whose look-ahead has now arrived."""
        layout, self._known_s = self._layout, known_s
        self.pooling.extend(responses, subjects)
        if layout.bouts:
            by_slot = responses.reshape(len(responses), len(self.pooling.slots), -1).swapaxes(0, 1)
            self.trackers = self.trackers or [
                StateTracker(layout, layout.bouts, self._thresholds) for _ in by_slot
            ]
            for slot, tracker in enumerate(self.trackers):
                subject = None if subjects is None else subjects[:, slot]
                tracker.extend(layout.split(by_slot[slot])[2], subject)
        now = self.pooling.snippets
        return self._decide(now - layout.anchors.look_ahead, now)

    def finish(self) -> list[Event]:
        """The events that were still waiting when the video ended."""
        return self._decide(self.pooling.snippets, math.inf)

    def settled_s(self, label: str) -> float:
        """No detection to come that is a rival of this class starts earlier."""
        index = self._layout.classes.index(label)
        starts = (tracker.unsettled(index) for tracker in self.trackers)
        settled = min([self.pooling.snippets - self._reach, *starts])
        return self._origin_s + self._layout.grid.seconds(settled)

    def latest(self, snippets: int) -> Iterator[Segments]:
        """Each subject's candidates of the last push, of so many snippets, with the weak ones."""
        anchors, now = self._layout.anchors, self.pooling.snippets
        spans = anchors.candidates(max(1, self._scored_to - snippets + 1), self._scored_to)
        limits, floors = np.full(len(spans), now), np.full(len(spans), _LOWEST_SHOWN)
        for slot in range(len(self.pooling.slots)):
            yield self.pooling.score(slot, spans, limits, floors)[0]

    def _decide(self, last_end: int, now: float) -> list[Event]:
        found = [self._nms.push(*self._candidates(last_end, now), now)]
        events, due = _in_order(found + [tracker.states(now) for tracker in self.trackers])
        if not len(events):
            return []
        snippets_ago = np.maximum(self.pooling.snippets - due, 0).astype(int)
        emitted_s = self._known_s[-1 - snippets_ago]
        return _in_seconds(events, emitted_s, self._layout, self._lowest, self._origin_s)

    def _candidates(self, last_end: int, now: float) -> tuple[Segments, np.ndarray]:
        """Every subject's that are new or wait no more, and when each was seen."""
        anchors, floor, found = self._layout.anchors, _floor(self._lowest), []
        spans = anchors.candidates(self._scored_to + 1, last_end)
        self._scored_to = max(self._scored_to, last_end)
        seen = spans[:, 1] + anchors.look_ahead
        limits = np.minimum(seen, self.pooling.snippets)
        floors = np.where(anchors.are_coarse(spans), floor, max(floor, WEAK_SCORE))
        for slot in range(len(self.pooling.slots)):
            scored, index = self.pooling.score(slot, spans, limits, floors)
            if self.trackers:
                found.append(self.trackers[slot].admit(scored, seen[index], now))
            else:
                found.append((scored, seen[index]))
        return _in_order(found)


def _in_order(parts: list[tuple[Segments, np.ndarray]]) -> tuple[Segments, np.ndarray]:
    """Joins segments that come with times, in order of those."""
    parts = [part for part in parts if len(part[1])]
    if not parts:
        return Segments.empty(), np.zeros(0)
    segments, times = zip(*parts, strict=True)
    order = np.argsort(joint := np.concatenate(times), kind="stable")
    return Segments.concatenate(segments)[order], joint[order]


def _in_seconds(
    events: Segments, emitted_s: np.ndarray, layout: HeadLayout, lowest: float, origin_s: float
) -> list[Event]:
    # The last snippet may reach past the video's end.
    spans_s = np.minimum(origin_s + layout.grid.seconds(events.spans), emitted_s[:, None])
    columns = (column.tolist() for column in (events.classes, events.scores, spans_s, emitted_s))
    boxes = [None] * len(events) if events.boxes is None else events.boxes.round(3).tolist()
    return [
        Event(layout.classes[label], score, start_s, end_s, at_s, box)
        for label, score, (start_s, end_s), at_s, box in zip(*columns, boxes, strict=True)
        if start_s < end_s and score >= lowest
    ]
