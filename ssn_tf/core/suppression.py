"""Non-maximum suppression that need not see the future. All times are snippets.

A candidate is *due* a fixed delay after its end. It is then weighed against the candidates of its
class that have been seen so far:

1. If a better one overlaps it by more than half, it is dropped.
2. Its borders become the weighted mean of those that agree with it.
3. It loses score to each overlapping event already emitted. Those cannot be taken back, so a later
   and better view of the same action is worth only what it adds to them.
"""

import numpy as np

from ssn_tf.core.segments import Segments, iou

LOWEST_SCORE = 0.001

_RIVAL_IOU = 0.5
_VOTING_IOU = 0.6
_SAME_ACTION_IOU = 0.6  # From here on, an earlier event's whole score is subtracted.


class Suppressor:
    """Takes scored candidates as they are seen, and gives out events as they fall due."""

    def __init__(self, delay: int, longest: float) -> None:
        """No candidate may be longer than `longest`, or be seen later than that after its end."""
        self._delay = delay
        self._memory = delay + 2 * longest + 1
        self._now = -np.inf
        self._candidates = Segments.empty()
        self._seen = np.zeros(0)
        self._emitted = Segments.empty()

    def push(self, new: Segments, seen: np.ndarray, now: float) -> tuple[Segments, np.ndarray]:
        """Adds all the candidates seen up to `now`, which is infinite once the video has ended.

        Returns the events that have fallen due since the last call, in order, and when each did.
        """
        pool = Segments.concatenate([self._candidates, new])
        seen = np.concatenate([self._seen, seen])
        due = np.maximum(seen, np.round(pool.spans[:, 1]) + self._delay)
        undecided = (due > self._now) & (due <= now)
        winners = _local_maxima(pool, seen, due, undecided)
        events = [self._emit(pool, index, seen <= due[index]) for index in winners]
        kept = Segments.concatenate([Segments.empty(), *events])
        worthwhile = kept.scores >= LOWEST_SCORE

        recent = pool.spans[:, 1] > now - self._memory
        self._candidates, self._seen, self._now = pool[recent], seen[recent], now
        self._emitted = self._emitted[self._emitted.spans[:, 1] > now - self._memory]
        return kept[worthwhile], due[winners][worthwhile]

    def _emit(self, pool: Segments, index: int, known: np.ndarray) -> Segments:
        label = pool.classes[index]
        rivals = pool[known & (pool.classes == label)]
        votes = rivals.scores**2 * (iou(pool.spans[index], rivals.spans) >= _VOTING_IOU)
        span = votes @ rivals.spans / votes.sum()
        earlier = self._emitted[self._emitted.classes == label]
        sameness = np.minimum(iou(span, earlier.spans) / _SAME_ACTION_IOU, 1)
        score = pool.scores[index] - sameness @ earlier.scores
        event = Segments(span[None], np.array([label]), np.array([score]))
        if score >= LOWEST_SCORE:
            self._emitted = Segments.concatenate([self._emitted, event])
        return event


def _local_maxima(
    pool: Segments, seen: np.ndarray, due: np.ndarray, undecided: np.ndarray
) -> np.ndarray:
    """The undecided candidates that no rival beats, by when they are due and then by score."""
    rank = np.empty(len(pool), int)
    rank[np.argsort(-pool.scores, kind="stable")] = np.arange(len(pool))
    winners = []
    for label in np.unique(pool.classes[undecided]):
        own = np.flatnonzero(pool.classes == label)
        own = own[np.argsort(rank[own])]
        spans, own_seen, own_due, waiting = pool.spans[own], seen[own], due[own], undecided[own]
        while waiting.any():
            best = int(waiting.argmax())
            waiting[best] = False
            beaten_by = (iou(spans[best], spans[:best]) > _RIVAL_IOU) & (
                own_seen[:best] <= own_due[best]
            )
            if not beaten_by.any():
                winners.append(own[best])
            # Whoever won here beats most of the cluster too, which saves asking about each member.
            victor = int(beaten_by.argmax()) if beaten_by.any() else best
            waiting &= (iou(spans[victor], spans) <= _RIVAL_IOU) | (own_seen[victor] > own_due)
    found = np.array(winners, int)
    return found[np.lexsort((rank[found], due[found]))]
