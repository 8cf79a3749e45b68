"""States, which outlast the candidates, and the candidates that wait while a bout goes on.

A candidate's middle may lie in a bout of its class, or of one that excludes it. If that bout is not
over, the candidate waits for it. If the bout turns out to be a state, that takes the place of its
own class's candidates. It takes a rival's only if it has reached its threshold by then, since
otherwise neither would be reported.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ssn_tf.core.bouts import Bout, BoutFinder, BoutLimits
from ssn_tf.core.boxes import Box, box_moments, mean_boxes
from ssn_tf.core.segments import Segments
from ssn_tf.runtime.layout import HeadLayout

LONGEST_WAIT = 2  # Of a candidate, in longest candidates: for a bout to grow, and then to close.


@dataclasses.dataclass
class _Followed:
    bout: Bout
    before: np.ndarray  # The sums of the subject's `box_moments` up to its start,
    after: np.ndarray  # and up to its end.
    best: float = 0.0  # The highest score among the candidates that it took the place of.
    convinced: float = math.inf  # When the first of its class that reached the threshold was seen.
    is_reported: bool = False

    @property
    def score(self) -> float:
        """It never falls below what it was when it became a state."""
        return max(self.bout.likelihood, self.bout.early_score, self.best)

    @property
    def boxes(self) -> np.ndarray | None:
        moments = self.after - self.before
        return mean_boxes(moments[None]) if moments.any() else None


class Held(NamedTuple):
    """An action that has reached its threshold, and waits for a bout to end."""

    label: int
    start: float
    score: float
    box: Box | None
    is_state: bool = False


class StateTracker:
    """Follows one slot, in constant memory."""

    def __init__(self, layout: HeadLayout, limits: BoutLimits, thresholds: Sequence[float]) -> None:
        self._layout, self._thresholds = layout, np.array(thresholds)
        self._look_ahead, self._hold = layout.anchors.look_ahead, layout.anchors.hold + 1
        self._finder = BoutFinder(limits, layout.rivals, self._look_ahead)
        self._followed: list[_Followed] = []
        self._waiting, self._seen = Segments.empty(), np.zeros(0)
        self._snippets, self._moments = 0, np.zeros(8)

    @property
    def bouts(self) -> list[Bout]:
        """The recent ones, with all that the last push has touched."""
        return [each.bout for each in self._followed]

    def due(self, bout: Bout) -> float:
        """Once it is over, and the candidates that end with it have been seen."""
        return max(bout.closed, bout.end + self._look_ahead)

    def extend(self, logits: np.ndarray, subject: np.ndarray | None) -> None:
        """Takes each snippet's logits [time, K + 1], and any box and motion [time, 5]."""
        first, self._snippets = self._snippets, self._snippets + len(logits)
        self._forget(first)
        if subject is not None and not (self._followed or subject[:, 4].any()):
            return
        likelihoods, sums = self._layout.likelihoods(logits), np.zeros((len(logits) + 1, 8))
        if subject is not None:
            likelihoods *= subject[:, 4:] > 0
            sums = np.vstack([self._moments, box_moments(subject)]).cumsum(axis=0)
            self._moments = sums[-1]
        for bout in self._finder.push(likelihoods, first):
            self._followed.append(_Followed(bout, *sums[[bout.start - first] * 2]))
        for each in self._followed:
            if each.bout.end > first:
                each.after = sums[each.bout.end - first].copy()

    def admit(self, new: Segments, seen: np.ndarray, now: float) -> tuple[Segments, np.ndarray]:
        """Takes the candidates seen up to `now`. Returns those that are free, and since when."""
        if not (len(self._waiting) or (self._followed and len(new))):
            return new, seen
        candidates = Segments.concatenate([self._waiting, new])
        seen, middles = np.concatenate([self._seen, seen]), candidates.spans.mean(axis=1)
        free, stays = seen.copy(), np.ones(len(seen), bool)
        passes = candidates.scores >= self._thresholds[candidates.classes]
        for each in self._followed:
            bout = each.bout
            inside = self._layout.rivals[bout.label, candidates.classes] & (middles > bout.start)
            waits, alike = inside & (seen < bout.closed), candidates.classes == bout.label
            each.convinced = seen.min(where=waits & alike & passes, initial=each.convinced)
            # One that ends early waits until those that end with the bout have been decided.
            is_partial = candidates.spans[:, 1] < bout.end - self._look_ahead / 2
            until = self.due(bout) + is_partial * self._hold
            if bout.is_state:
                judged = np.maximum(seen, bout.outgrown)
                is_sure = bout.early_score >= self._thresholds[bout.label]
                gives_way = alike | is_sure | (each.convinced <= judged)
                until = np.where(gives_way, until, judged)
                replaced = inside & gives_way & (middles < bout.end)
                stays &= ~replaced
                each.best = candidates.scores.max(where=replaced & waits & alike, initial=each.best)
            free[waits] = np.maximum(free, until)[waits]
        waits, goes = stays & (free > now), stays & (free <= now)
        self._waiting, self._seen = candidates[waits], seen[waits]
        return candidates[goes], np.minimum(free[goes], self._snippets + self._look_ahead)

    def states(self, now: float) -> tuple[Segments, np.ndarray]:
        """Those that have fallen due since the last call, and when each did."""
        states, dues = [Segments.empty()], []
        for each in self._followed:
            bout = each.bout
            if bout.is_state and self.due(bout) <= now and not each.is_reported:
                each.is_reported, span = True, np.array([[bout.start, bout.end]], float)
                label, score = np.array([bout.label]), np.array([each.score])
                states.append(Segments(span, label, score, each.boxes))
                dues.append(self.due(bout))
        return Segments.concatenate(states), np.array(dues)

    def held(self) -> Iterator[Held]:
        """The bouts that go on and have reached their thresholds, and then the best that wait."""
        waiting = self._waiting[np.argsort(-self._waiting.scores)]
        waiting = waiting[waiting.scores >= self._thresholds[waiting.classes]]
        for each in self._followed:
            bout = each.bout
            if bout.closed == math.inf and each.score >= self._thresholds[bout.label]:
                yield Held(bout.label, bout.start, each.score, _box(each.boxes), bout.is_state)
                waiting = waiting[~self._layout.rivals[bout.label, waiting.classes]]
        while len(waiting):
            label, start, score = int(waiting.classes[0]), waiting.spans[0, 0], waiting.scores[0]
            yield Held(label, float(start), float(score), _box(waiting.boxes))
            waiting = waiting[~self._layout.rivals[label, waiting.classes]]

    def unsettled(self, label: int) -> float:
        """The start of the first bout that may still become a rival of this class's events."""
        rivals = (bout for bout in self.bouts if self._layout.rivals[bout.label, label])
        starts = (bout.start for bout in rivals if self.due(bout) > self._snippets)
        return min(starts, default=math.inf)

    def _forget(self, now: int) -> None:
        """A state is kept as long as a new candidate could reach back into it."""
        memory = LONGEST_WAIT * self._layout.anchors.longest
        self._followed = [
            each
            for each in self._followed
            if self.due(each.bout) + self._hold + memory * each.bout.is_state > now
        ]


def _box(boxes: np.ndarray | None) -> Box | None:
    """The first."""
    return None if boxes is None else tuple(boxes[0].round(3).tolist())
