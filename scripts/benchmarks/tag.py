"""TAG, against the loops of the paper's section 5 in plain Python."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, faster, race
from ssn_tf.core.errors import require
from ssn_tf.core.tag import tag_proposals

Span = tuple[int, int]


def tag(files: list[Path]) -> Iterator[Row]:
    """Each file's first column is its actionness. One round, as the loops take minutes."""
    ours_s = theirs_s = 0.0
    for file in files:
        chances = np.load(file)[:, 0].astype(float).clip(1e-6, 1 - 1e-6)
        logits = np.log(np.stack([1 - chances, chances], -1))
        actionness = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:, 1]
        ours, theirs = _race(logits, actionness.tolist(), file)
        ours_s, theirs_s = ours_s + ours, theirs_s + theirs
    yield faster(f"TAG on {len(files)} signals; plain loops, equal output", ours_s, theirs_s)


def _race(logits: np.ndarray, actionness: list[float], file: Path) -> list[float]:
    found: list[list[Span]] = []
    ways = {
        "ours": lambda: found.append(list(map(tuple, tag_proposals(logits).spans.tolist()))),
        "plain": lambda: found.append(_plain_tag(actionness)),
    }
    costs = race(ways, rounds=1, warm=False)
    require(found[0] == found[1], f"The two ways differ on {file}.")
    return [cost.wall_s for cost in costs]


def _plain_tag(actionness: list[float]) -> list[Span]:
    spans = set()
    for level in range(1, 20):
        basins, at = [], 0
        for flooded, run in itertools.groupby(1 - chance < level / 20 for chance in actionness):
            start, at = at, at + len(list(run))
            basins += [(start, at)] * flooded
        for tolerance, seed in itertools.product(range(1, 20), range(len(basins))):
            first, last = basins[seed]
            water = last - first
            for start, end in itertools.islice(basins, seed + 1, None):
                water += end - start
                if 20 * water < tolerance * (end - first):
                    break
                last = end
            spans.add((first, last))

    sums = [0.0, *itertools.accumulate(actionness)]

    def mean(start: float, end: float) -> float:
        def total(position: float) -> float:
            row = int(position := min(max(position, 0), len(actionness)))
            return sums[row] + (position - row) * (sums[min(row + 1, len(actionness))] - sums[row])

        return (total(end) - total(start)) / (end - start)

    def rank(span: Span) -> tuple[float, Span]:
        context = (span[1] - span[0]) / 2
        return mean(span[0] - context, span[1] + context) - mean(*span), span

    kept: list[Span] = []
    for start, end in sorted(spans, key=rank):
        for other_start, other_end in kept:
            shared = min(end, other_end) - max(start, other_start)
            if shared > 0 and shared / (end - start + other_end - other_start - shared) > 0.95:
                break
        else:
            kept.append((start, end))
    return kept
