"""States, which outlast the candidates, and the candidates that wait while a bout goes on.

A candidate's middle may lie in a bout of its class, or of one that excludes it. If that bout is not
over, the candidate waits for it. It is dropped if the bout turns out to be a state.
"""

import dataclasses
import math

import numpy as np

from ssn_tf.core.bouts import Bout, BoutFinder, BoutLimits
from ssn_tf.core.boxes import box_moments, mean_boxes
from ssn_tf.core.segments import Segments
from ssn_tf.runtime.layout import HeadLayout

LONGEST_WAIT = 2  # Of a candidate, in longest candidates: for a bout to grow, and then to close.


@dataclasses.dataclass
class _Followed:
    bout: Bout
    before: np.ndarray  # The sums of the subject's `box_moments` up to its start,
    after: np.ndarray  # and up to its end.
    best: float = 0.0  # The highest score among the candidates that it took the place of.
    is_reported: bool = False


class StateTracker:
    """Follows one slot, in constant memory."""

    def __init__(self, layout: HeadLayout, limits: BoutLimits) -> None:
        self._layout = layout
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
        for each in self._followed:
            bout = each.bout
            inside = self._layout.rivals[bout.label, candidates.classes] & (middles > bout.start)
            waits = inside & (seen < bout.closed)
            # One that ends early waits until those that end with the bout have been decided.
            is_partial = candidates.spans[waits, 1] < bout.end - self._look_ahead / 2
            free[waits] = np.maximum(free[waits], self.due(bout) + is_partial * self._hold)
            if bout.is_state:
                replaced = inside & (middles < bout.end)
                stays &= ~replaced
                alike = replaced & waits & (candidates.classes == bout.label)
                each.best = candidates.scores.max(where=alike, initial=each.best)
        waits, goes = stays & (free > now), stays & (free <= now)
        self._waiting, self._seen = candidates[waits], seen[waits]
        return candidates[goes], np.minimum(free[goes], self._snippets + self._look_ahead)

    def states(self, now: float) -> tuple[Segments, np.ndarray]:
        """Those that have fallen due since the last call, and when each did."""
        states, dues = [Segments.empty()], []
        for each in self._followed:
            bout = each.bout
            if bout.is_state and self.due(bout) <= now and not each.is_reported:
                each.is_reported, moments = True, each.after - each.before
                span = np.array([[bout.start, bout.end]], float)
                score = max(bout.likelihood, each.best)
                boxes = mean_boxes(moments[None]) if moments.any() else None
                states.append(Segments(span, np.array([bout.label]), np.array([score]), boxes))
                dues.append(self.due(bout))
        return Segments.concatenate(states), np.array(dues)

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
