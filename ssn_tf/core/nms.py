"""Soft non-maximum suppression that need not see the future. All times are snippets.

A candidate is *due* a fixed delay after its end. It is then weighed against the candidates of its
class and subject that have been seen so far:

1. If a better one nearly coincides with it, it is dropped, and a weak one at a smaller overlap.
   Otherwise it loses score by its largest overlap with a better one, so that other readings of an
   action stay, far down the ranking.
2. Its borders become the weighted mean of the candidates that agree with it.
3. A worse one that fell due earlier cannot be taken back. If that scored nearly as much, it has
   already reported the action, and this one loses score by their overlap. A weak one costs nothing.

Unlike greedy suppression, one decision sets off no chain of others. So the work is a few matrices,
and no candidate with under half of an event's score has any effect on it.
"""

from collections.abc import Iterator

import numpy as np

from ssn_tf.core.boxes import is_same_subject
from ssn_tf.core.segments import Segments, iou

LOWEST_SCORE = 0.001
WEAKEST_RIVAL = 0.5  # As a share of a candidate's own score.
WEAK_SCORE = 0.25  # Below it, a detection is seldom an event.

_COINCIDING_IOU, _WEAKEST_COINCIDING_IOU = 0.9, 0.4  # From a weak score on, and for a score of 0.
_VOTING_IOU, _VOTING_POWER = 0.8, 4
_BETTER_SPREAD, _EARLIER_SPREAD = 0.5, 0.25  # A score is multiplied by exp(-IoU² / spread).

_BLOCK = 64  # Candidates weighed at once.

_CANDIDATE = np.dtype(
    [
        ("span", float, 2),
        ("box", float, 4),  # Zeros, if subjects are not followed.
        ("score", float),
        ("seen", float),
        ("due", float),
        ("claim", float),  # What the first rule left of its score: 0 until it has fallen due.
    ]
)


class StreamingSoftNMS:
    """Takes scored candidates as they are seen, and gives out events as they fall due."""

    def __init__(self, delay: int, longest: float) -> None:
        """No candidate may be longer than `longest`, or be seen later than that after its end."""
        self._delay = delay
        self._memory = delay + 2 * longest + 1
        self._now = -np.inf
        self._pools: dict[int, np.ndarray] = {}  # By class, in the order that they were seen.
        self._next_due: dict[int, float] = {}  # Until then, a class needs no work.

    def push(self, new: Segments, seen: np.ndarray, now: float) -> tuple[Segments, np.ndarray]:
        """Adds all the candidates seen up to `now`, which is infinite once the video has ended.

        Returns the events that have fallen due since the last call, in order, and when each did.
        """
        if len(new):
            self._add(new, seen)
        events, dues, before, self._now = [], [], self._now, now
        for label in sorted(label for label, due in self._next_due.items() if due <= now):
            pool = self._pools[label]
            undecided = np.flatnonzero((pool["due"] > before) & (pool["due"] <= now))
            for spans, scores, stayed in _decide(pool, undecided):
                boxes = stayed["box"] if stayed["box"].any() else None
                events.append(Segments(spans, np.full(len(spans), label), scores, boxes))
                dues.append(stayed["due"])
            self._next_due[label] = pool["due"].min(where=pool["due"] > now, initial=np.inf)
            self._pools[label] = pool[pool["span"][:, 1] > now - self._memory]
        if not events:
            return Segments.empty(), np.zeros(0)
        found, due = Segments.concatenate(events), np.concatenate(dues)
        order = np.lexsort((-found.scores, due))
        order = order[found.scores[order] >= LOWEST_SCORE]
        return found[order], due[order]

    def _add(self, new: Segments, seen: np.ndarray) -> None:
        added = np.zeros(len(new), _CANDIDATE)
        added["span"], added["score"], added["seen"] = new.spans, new.scores, seen
        added["box"] = 0 if new.boxes is None else new.boxes
        added["due"] = np.maximum(seen, np.round(new.spans[:, 1]) + self._delay)
        for label in set(new.classes.tolist()):
            of_class = added[new.classes == label]
            # Naming the type spares NumPy a slow comparison of the fields.
            before = self._pools.get(label, of_class[:0])
            self._pools[label] = np.concatenate([before, of_class], dtype=_CANDIDATE)
            self._next_due[label] = min(self._next_due.get(label, np.inf), of_class["due"].min())


def _decide(pool: np.ndarray, undecided: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields the new spans and scores of those that stay, and them. Notes their claims."""
    if not len(undecided := _thinned(pool, undecided)):
        return
    undecided = undecided[np.lexsort((pool["span"][undecided, 1], pool["due"][undecided]))]
    starts, ends = pool["span"].T.copy()
    for first in range(0, len(undecided), _BLOCK):
        block = undecided[first : first + _BLOCK]
        deciding = pool[block]
        near = (ends > starts[block].min()) & (starts < ends[block].max())
        near = np.flatnonzero(near & (pool["score"] >= WEAKEST_RIVAL * deciding["score"].min()))
        scores, rivals = deciding["score"][:, None], pool[near]
        overlaps = _overlaps(pool, block[:, None], near)
        overlaps *= rivals["seen"] <= deciding["due"][:, None]
        better = _better(pool, near, block[:, None])
        largest = (overlaps * better).max(axis=1)
        stays = largest <= np.interp(
            deciding["score"], (0, WEAK_SCORE), (_WEAKEST_COINCIDING_IOU, _COINCIDING_IOU)
        )
        pool["claim"][block] = stays * deciding["score"] * np.exp(-(largest**2) / _BETTER_SPREAD)

        if not stays.any():
            continue
        overlaps, scores, block = overlaps[stays], scores[stays], block[stays]
        voters = (overlaps >= _VOTING_IOU) & (rivals["score"] >= WEAKEST_RIVAL * scores)
        votes = voters * rivals["score"] ** _VOTING_POWER
        spans = votes @ rivals["span"] / votes.sum(axis=1, keepdims=True)

        claims, dues = pool["claim"][near], pool["due"][block]
        earlier = np.flatnonzero(claims)
        weights = np.clip((claims[earlier] / scores - WEAKEST_RIVAL) / (1 - WEAKEST_RIVAL), 0, 1)
        weights *= ~better[stays][:, earlier] & (rivals["due"][earlier] < dues[:, None])
        losses = weights * -np.expm1(-(overlaps[:, earlier] ** 2) / _EARLIER_SPREAD)
        yield spans, pool["claim"][block] * (1 - losses.max(axis=1, initial=0)), pool[block]


def _overlaps(pool: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By indices into the pool. Two subjects' candidates do not overlap."""
    spans, boxes = pool["span"], pool["box"]
    overlaps = iou(spans[first], spans[second])
    return overlaps * is_same_subject(boxes[first], boxes[second]) if boxes[0].any() else overlaps


def _better(pool: np.ndarray, rivals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """By indices into the pool. Of equal scores, the one seen first is the better."""
    theirs, ours = pool["score"][rivals], pool["score"][candidates]
    return (theirs > ours) | ((theirs == ours) & (rivals < candidates))


def _thinned(pool: np.ndarray, undecided: np.ndarray) -> np.ndarray:
    """Saves time alone: most candidates coincide with a better one that is next in some order."""
    if len(undecided) <= _BLOCK:
        return undecided
    for shift in (0.0, 0.5, 0.25, 0.75):
        spans = pool["span"][undecided]
        sizes = np.floor(np.log(spans[:, 1] - spans[:, 0]) / -np.log(_COINCIDING_IOU) + shift)
        undecided = undecided[np.lexsort((spans.sum(axis=1), sizes))]
        beaten = np.zeros(len(undecided), bool)
        for step in (-2, -1, 1, 2):
            rivals = np.roll(undecided, step)
            beaten |= (
                (_overlaps(pool, undecided, rivals) > _COINCIDING_IOU)
                & (pool["seen"][rivals] <= pool["due"][undecided])
                & _better(pool, rivals, undecided)
            )
        undecided = undecided[~beaten]
    return undecided
