import math
import pickle

import numpy as np
import pytest

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.grid import Grid
from ssn_tf.core.segments import Segments
from ssn_tf.core.suppression import LOWEST_SCORE, Suppressor
from ssn_tf.runtime.events import EventFinder, Readout


def overlap(a, b):
    shared = max(0, min(a[1], b[1]) - max(a[0], b[0]))
    return shared / (a[1] - a[0] + b[1] - b[0] - shared)


def brute_force(candidates, delay):
    """The rule of `suppression`'s docstring, for (span, class, score, seen), forgetting nothing."""
    events = []
    timed = [(max(own[3], round(own[0][1]) + delay), own) for own in candidates]
    for due, (span, label, score, _) in sorted(timed, key=lambda item: (item[0], -item[1][2])):
        rivals = [own for own in candidates if own[1] == label and own[3] <= due]
        if any(own[2] > score and overlap(own[0], span) > 0.5 for own in rivals):
            continue
        voters = [own for own in rivals if overlap(own[0], span) >= 0.6]
        span = np.average([own[0] for own in voters], 0, [own[2] ** 2 for own in voters])
        for start, end, earlier_label, earlier_score, _ in events:
            if earlier_label == label:
                score -= earlier_score * min(1, overlap(span, (start, end)) / 0.6)
        if score >= LOWEST_SCORE:
            events.append((*span, label, score, due))
    return events


def suppress(candidates, delay, stops=()):
    spans, classes, scores, seen = map(np.array, zip(*candidates, strict=True))
    pool, suppressor, events = Segments(spans, classes, scores), Suppressor(delay, 15), []
    for after, now in zip([-1, *stops], [*stops, math.inf], strict=True):
        new = (seen > after) & (seen <= now)
        kept, due = suppressor.push(pool[new], seen[new], now)
        events += zip(*kept.spans.T, kept.classes, kept.scores, due, strict=True)
    return events


@pytest.mark.parametrize("seed", range(12))
def test_suppression_equals_brute_force_however_it_is_chunked(seed):
    rng = np.random.default_rng(seed)
    ends, delay = np.sort(rng.uniform(15, 150, 200)), int(rng.integers(0, 20))
    candidates = [
        ((end - rng.uniform(1, 15), end), rng.integers(2), rng.random(), math.ceil(end) + late)
        for end, late in zip(ends, rng.integers(0, 10, 200), strict=True)
    ]
    expected = brute_force(candidates, delay)
    assert 10 < len(expected) < 150
    for stops in ([], range(170), np.unique(rng.integers(0, 170, 12))):
        np.testing.assert_allclose(suppress(candidates, delay, stops), expected)


def test_a_better_view_that_comes_too_late_is_not_reported_twice():
    candidates = [((0, 10), 0, 0.8, 11), ((0, 12), 0, 0.9, 14)]
    assert [event[3] for event in suppress(candidates, delay=2)] == pytest.approx([0.8, 0.1])
    assert [event[3] for event in suppress(candidates, delay=4)] == [0.9]


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_long_stream_takes_no_more_memory_and_scores_the_same(mode):
    finder = EventFinder(Readout(("a",), Grid(1), Geometry(4, 16, 4, 2), np.zeros(5)), mode)
    pattern = np.random.default_rng(0).normal(0, 0.5, (100, 2 + 5 * 3))
    sizes, scores = [], []
    for repeat in range(60):
        events = finder.push(pattern, 100.0 * repeat + np.arange(1, 101))
        sizes.append(len(pickle.dumps(finder)))
        scores.append([event.score for event in events])
    assert sizes[-1] <= sizes[5] + 16
    assert scores[5] and scores[-1] == pytest.approx(scores[5])
