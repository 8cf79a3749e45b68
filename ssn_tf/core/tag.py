"""The paper's proposals: temporal actionness grouping (TAG) and sliding windows. In snippets."""

import numpy as np

from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import CONTEXT
from ssn_tf.core.segments import Segments, iou

_STEPS = 20  # The water level and the tolerance each take every 0.05 between 0 and 1.
_DUPLICATE_IOU = 0.95

_WINDOW_SCALES, _SHORTEST_WINDOW_S, _WINDOW_STEP = 20, 0.3, 0.4


def sliding_windows(snippets: int, longest: float, grid: Grid) -> np.ndarray:
    """Spans [N, 2] of 20 exponential lengths from 0.3 s, stepping by 0.4 of each (section 6.2)."""
    windows = []
    shortest = min(grid.snippets(_SHORTEST_WINDOW_S), longest / 4)
    for length in np.geomspace(max(shortest, 1), longest, _WINDOW_SCALES):
        step = length * _WINDOW_STEP
        starts = np.arange(0, max(snippets - length, 0) + step, step)
        windows.append(np.stack([starts, np.minimum(starts + length, snippets)], -1))
    return np.unique(np.concatenate(windows), axis=0)


def tag_proposals(logits: np.ndarray) -> Segments:
    """TAG (section 5) on actionness logits [time, 1 + kinds], background first. Best come first.

    With several kinds of action, each one's probability is grouped as well as their sum. That
    finds the borders between actions that follow each other without a pause.
    """
    chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:, 1:]
    signals = [chances.sum(axis=1)]
    if chances.shape[1] > 1:
        signals += list(chances.T[chances.max(axis=0) > 0.5])
    return _without_duplicates(Segments.concatenate([_grouped(signal) for signal in signals]))


def _grouped(actionness: np.ndarray) -> Segments:
    """The union over all levels and tolerances, scored by their contrast with their context."""
    groups = [_groups(_basins(actionness, step / _STEPS)) for step in range(1, _STEPS)]
    keys = np.unique(np.concatenate(groups) @ [len(actionness) + 1, 1])
    spans = np.stack(np.divmod(keys, len(actionness) + 1), -1).astype(float)
    both = np.stack([spans, spans + np.diff(spans) * [-CONTEXT, CONTEXT]])
    sums = np.append(0, actionness).cumsum(dtype=float)
    inside, around = np.diff(np.interp(both, np.arange(len(sums)), sums)) / np.diff(both)
    return Segments(spans, np.zeros(len(spans), int), (inside - around)[:, 0])


def _basins(actionness: np.ndarray, level: float) -> np.ndarray:
    """The spans [B, 2] where the terrain, 1 - actionness, is under water."""
    flooded = np.pad(1 - actionness < level, 1)
    return np.flatnonzero(flooded[1:] != flooded[:-1]).reshape(-1, 2)


def _groups(basins: np.ndarray) -> np.ndarray:
    """For each tolerance and seed, the span that it grows to before too little of it is basin.

    Basins i to j fill at least a share t of their span if reached[j] >= needed[i], where both are
    the water so far minus t times the position. So the first j that fails is the first value under
    a bound, which minima over blocks of 1, 2, 4... basins find in log(B) steps. Counting in
    twentieths keeps it exact.
    """
    starts, ends = basins.T
    water, tolerances = np.cumsum(ends - starts), np.arange(1, _STEPS)[:, None]
    needed = _STEPS * (water - (ends - starts)) - tolerances * starts
    reached = _STEPS * water - tolerances * ends
    minima = [np.pad(reached, [(0, 0), (0, 1)], constant_values=np.iinfo(np.int64).min)]
    seeds = np.arange(len(basins))
    for power in range(len(basins).bit_length()):
        later = np.minimum(np.arange(len(basins) + 1) + 2**power, len(basins))
        minima.append(np.minimum(minima[-1], minima[-1][:, later]))
    stops = np.tile(seeds, (len(tolerances), 1))
    for power, lowest in reversed(list(enumerate(minima))):
        stops += 2**power * (np.take_along_axis(lowest, stops, axis=1) >= needed)
    return np.stack(np.broadcast_arrays(starts, ends[stops - 1]), -1).reshape(-1, 2)


def _without_duplicates(proposals: Segments) -> Segments:
    """Greedy non-maximum suppression. A duplicate starts nearby, so only those are compared."""
    proposals = proposals[np.argsort(proposals.spans[:, 0], kind="stable")]
    spans, starts = proposals.spans, proposals.spans[:, 0]
    reach = (spans[:, 1] - starts) * (1 / _DUPLICATE_IOU - 1)
    firsts, stops = np.searchsorted(starts, starts - reach), np.searchsorted(starts, starts + reach)
    alive, kept = np.ones(len(spans), bool), []
    for index in np.argsort(-proposals.scores, kind="stable"):
        if alive[index]:
            kept.append(index)
            near = slice(firsts[index], stops[index])
            alive[near] &= iou(spans[index], spans[near]) <= _DUPLICATE_IOU
    return proposals[np.array(kept, int)]
