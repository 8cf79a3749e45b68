"""From the network's per-snippet responses to events in seconds."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ssn_tf.core.proposals import sliding_windows, tag_proposals
from ssn_tf.core.segments import Event, Segments
from ssn_tf.core.suppression import Suppressor
from ssn_tf.runtime.pooling import LARGEST_STRETCH, Pooling, ReorderedPooling, score_spans
from ssn_tf.runtime.readout import Mode, Readout

Chunk = tuple[np.ndarray, np.ndarray]  # Rows [time, ...], and when their frames were known [time].

_SPANS_AT_ONCE = 2048


def find_events(
    responses: Iterable[Chunk],
    readout: Readout,
    mode: Mode,
    lowest: float,
    proposals: np.ndarray | None = None,
) -> Iterator[Event]:
    """Yields one video's events that score at least `lowest`, as soon as the mode allows.

    `proposals` [N, 2], in snippets, replace the candidates of offline mode.
    """
    if mode == "stream" or (proposals is None and readout.candidates == "grid"):
        finder = EventFinder(readout, mode, lowest)
        for chunk in responses:
            yield from finder.push(*chunk)
        yield from finder.finish()
        return

    whole, known_s = (np.concatenate(column) for column in zip(*responses, strict=True))
    if proposals is None and readout.candidates == "tag":
        proposals = tag_proposals(readout.split(whole)[2]).spans
    elif proposals is None:
        proposals = sliding_windows(len(whole), readout.geometry.longest, readout.grid)
    pooling = ReorderedPooling(readout, history=0)
    pooling.extend(whole)
    yield from score_proposals(pooling, proposals, readout, known_s, lowest)


def score_proposals(
    pooling: Pooling, proposals: np.ndarray, readout: Readout, known_s: np.ndarray, lowest: float
) -> list[Event]:
    """The events among the proposals of a video that has ended."""
    snippets, scored = len(known_s), [Segments.empty()]
    proposals = np.clip(proposals, 0, snippets)
    proposals = proposals[proposals[:, 1] > proposals[:, 0]]
    for start in range(0, len(proposals), _SPANS_AT_ONCE):
        spans = proposals[start : start + _SPANS_AT_ONCE]
        scored.append(score_spans(pooling, spans, np.full(len(spans), snippets), lowest)[0])
    candidates = Segments.concatenate(scored)
    kept, _ = Suppressor(0, snippets).push(candidates, np.full(len(candidates), snippets), math.inf)
    return _in_seconds(kept, np.full(len(kept), known_s[-1]), readout, lowest)


class EventFinder:
    """Follows one video with the grid's candidates, in constant memory.

    The events do not depend on how the video is cut into pushes. The modes differ only in how long
    a candidate waits for a better one: offline, until all that could beat it have been seen.
    """

    def __init__(self, readout: Readout, mode: Mode, lowest: float = 0.0) -> None:
        geometry = readout.geometry
        longest = geometry.longest * LARGEST_STRETCH
        hold = geometry.hold if mode == "stream" else math.ceil(longest)
        self._readout, self._lowest = readout, lowest
        self.pooling = ReorderedPooling(readout, geometry.reach)
        self._suppressor = Suppressor(geometry.look_ahead + hold, longest + geometry.look_ahead)
        self._scored_to = 0
        self._known_s = np.zeros(1)

    def push(self, responses: np.ndarray, known_s: np.ndarray) -> list[Event]:
        """Scores each candidate whose look-ahead has now arrived."""
        self._known_s = known_s
        self.pooling.extend(responses)
        now = self.pooling.snippets
        return self._decide(now - self._readout.geometry.look_ahead, now)

    def finish(self) -> list[Event]:
        """The events that were still waiting when the video ended."""
        return self._decide(self.pooling.snippets, math.inf)

    def _decide(self, last_end: int, now: float) -> list[Event]:
        geometry, snippets = self._readout.geometry, self.pooling.snippets
        spans = geometry.candidates(self._scored_to + 1, last_end)
        self._scored_to = max(self._scored_to, last_end)
        seen = spans[:, 1] + geometry.look_ahead
        candidates, index = score_spans(
            self.pooling, spans, np.minimum(seen, snippets), self._lowest
        )
        events, due = self._suppressor.push(candidates, seen[index], now)
        if not len(events):
            return []
        snippets_ago = np.maximum(snippets - due, 0).astype(int)
        return _in_seconds(events, self._known_s[-1 - snippets_ago], self._readout, self._lowest)


def _in_seconds(
    events: Segments, emitted_s: np.ndarray, readout: Readout, lowest: float
) -> list[Event]:
    # The last snippet may reach past the video's end.
    spans_s = np.minimum(readout.grid.seconds(events.spans), emitted_s[:, None])
    columns = events.classes, events.scores, spans_s, emitted_s
    return [
        Event(readout.classes[label], score, start_s, end_s, at_s)
        for label, score, (start_s, end_s), at_s in zip(
            *(column.tolist() for column in columns), strict=True
        )
        if start_s < end_s and score >= lowest
    ]
