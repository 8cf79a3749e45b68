"""From the network's per-snippet responses to events in seconds."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ssn_tf.core.nms import StreamingSoftNMS
from ssn_tf.core.segments import Event, Segments
from ssn_tf.core.tag import sliding_windows, tag_proposals
from ssn_tf.runtime.layout import HeadLayout, Mode
from ssn_tf.runtime.pooling import LARGEST_STRETCH, SubjectPooling
from ssn_tf.video.sampling import Snippet

_SPANS_AT_ONCE = 2048


class Encoded(NamedTuple):
    """Consecutive snippets' features."""

    rows: np.ndarray  # [time, slots, D]. A model that follows no subjects has one slot.
    subjects: np.ndarray | None = None  # [time, slots, 5], as in `Snippet`.

    def take(self, index: slice | np.ndarray) -> "Encoded":
        return Encoded(self.rows[index], None if self.subjects is None else self.subjects[index])


class Chunk(NamedTuple):
    """Consecutive snippets' features or responses."""

    rows: np.ndarray  # [time, slots, ...]
    known_s: np.ndarray  # [time]: when each one's last frame was seen.
    subjects: np.ndarray | None = None
    origin_s: float = 0.0  # Where their stretch began: at 0, or after a gap.


class SnippetEncoder:
    """Runs an encoder on the rows of some snippets, and deals its features out to their slots."""

    def __init__(self, encode: Callable[[np.ndarray], np.ndarray]) -> None:
        self._encode = encode
        self._idle: np.ndarray | None = None

    def __call__(self, snippets: Sequence[Snippet]) -> Encoded:
        features = self._encode(np.concatenate([snippet.pixels for snippet in snippets]))
        if snippets[0].subjects is None:
            return Encoded(features[:, None])
        if self._idle is None:
            self._idle = self._encode(snippets[0].idle)
        subjects = np.array([snippet.subjects for snippet in snippets])
        rows = np.tile(self._idle, (*subjects.shape[:2], 1))
        rows[subjects[..., 4] > 0] = features
        return Encoded(rows, subjects)


def respond(
    features: Iterable[Chunk],
    step: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    state_shape: Sequence[int],
) -> Iterator[Chunk]:
    """Runs a temporal graph over one video's features, afresh after each gap."""
    for _, stretch in itertools.groupby(features, lambda chunk: chunk.origin_s):
        state = None
        for chunk in stretch:
            if state is None:
                state = np.zeros((chunk.rows.shape[1], *state_shape), np.float32)
            responses, state = step(chunk.rows.swapaxes(0, 1), state)
            yield chunk._replace(rows=responses.swapaxes(0, 1))


def find_events(
    responses: Iterable[Chunk],
    layout: HeadLayout,
    mode: Mode,
    lowest: float,
    proposals: np.ndarray | None = None,
) -> Iterator[Event]:
    """Yields one video's events that score at least `lowest`, as soon as the mode allows."""
    for origin_s, stretch in itertools.groupby(responses, lambda chunk: chunk.origin_s):
        finder = new_finder(layout, mode, lowest, origin_s, proposals)
        for chunk in stretch:
            yield from finder.push(chunk.rows, chunk.known_s, chunk.subjects)
        yield from finder.finish()


def new_finder(
    layout: HeadLayout, mode: Mode, lowest: float, origin_s: float, proposals: np.ndarray | None
) -> "EventFinder | ProposalFinder":
    """For one stretch. `proposals` [N, 2], in snippets, replace the candidates of offline mode."""
    if mode == "stream" or (proposals is None and layout.candidates == "grid"):
        return EventFinder(layout, mode, lowest, origin_s)
    return ProposalFinder(layout, lowest, origin_s, proposals)


class ProposalFinder:
    """Waits for the end, and then scores proposals: the given ones, TAG's, or sliding windows."""

    reach_s = math.inf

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
        return score_proposals(pooling.score, spans, layout, known_s, self._lowest, self._origin_s)


def joined(chunks: Iterable[Chunk]) -> Chunk:
    """Of one stretch."""
    rows, known_s, subjects, origins_s = zip(*chunks, strict=True)
    table = None if subjects[0] is None else np.concatenate(subjects)
    return Chunk(np.concatenate(rows), np.concatenate(known_s), table, origins_s[0])


def score_proposals(
    score: Callable[[np.ndarray, np.ndarray, float], tuple[Segments, np.ndarray]],
    proposals: np.ndarray,
    layout: HeadLayout,
    known_s: np.ndarray,
    lowest: float,
    origin_s: float,
) -> list[Event]:
    """The events among the proposals of a stretch that has ended. `score` is as `score_spans`."""
    snippets, scored = len(known_s), [Segments.empty()]
    proposals = np.clip(proposals, 0, snippets)
    proposals = proposals[proposals[:, 1] > proposals[:, 0]]
    for start in range(0, len(proposals), _SPANS_AT_ONCE):
        spans = proposals[start : start + _SPANS_AT_ONCE]
        scored.append(score(spans, np.full(len(spans), snippets), lowest)[0])
    candidates = Segments.concatenate(scored)
    kept, _ = StreamingSoftNMS(0, snippets).push(
        candidates, np.full(len(candidates), snippets), math.inf
    )
    return _in_seconds(kept, np.full(len(kept), known_s[-1]), layout, lowest, origin_s)


class EventFinder:
    """Follows one video with the grid's candidates, in constant memory.

    The events do not depend on how the video is cut into pushes. The modes differ only in how long
    a candidate waits for a better one: offline, until all that could beat it have been seen.
    """

    def __init__(
        self, layout: HeadLayout, mode: Mode, lowest: float = 0.0, origin_s: float = 0.0
    ) -> None:
        anchors = layout.anchors
        longest = anchors.longest * LARGEST_STRETCH
        hold = anchors.hold if mode == "stream" else math.ceil(longest)
        self._layout, self._lowest, self._origin_s = layout, lowest, origin_s
        self.pooling = SubjectPooling(layout, anchors.reach)
        self._nms = StreamingSoftNMS(anchors.look_ahead + hold, longest + anchors.look_ahead)
        # The longest from an event's start to its emission. Voting may move the start back too.
        self.reach_s = layout.grid.seconds(2 * longest + anchors.look_ahead + hold + 2)
        self._scored_to = 0
        self._known_s = np.zeros(1)

    def push(
        self, responses: np.ndarray, known_s: np.ndarray, subjects: np.ndarray | None = None
    ) -> list[Event]:
        """Scores each candidate whose look-ahead has now arrived."""
        self._known_s = known_s
        self.pooling.extend(responses, subjects)
        now = self.pooling.snippets
        return self._decide(now - self._layout.anchors.look_ahead, now)

    def finish(self) -> list[Event]:
        """The events that were still waiting when the video ended."""
        return self._decide(self.pooling.snippets, math.inf)

    def _decide(self, last_end: int, now: float) -> list[Event]:
        anchors, snippets = self._layout.anchors, self.pooling.snippets
        spans = anchors.candidates(self._scored_to + 1, last_end)
        self._scored_to = max(self._scored_to, last_end)
        seen = spans[:, 1] + anchors.look_ahead
        candidates, index = self.pooling.score(spans, np.minimum(seen, snippets), self._lowest)
        events, due = self._nms.push(candidates, seen[index], now)
        if not len(events):
            return []
        snippets_ago = np.maximum(snippets - due, 0).astype(int)
        emitted_s = self._known_s[-1 - snippets_ago]
        return _in_seconds(events, emitted_s, self._layout, self._lowest, self._origin_s)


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
