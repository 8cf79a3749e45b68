import math
import pickle

import numpy as np
import pytest

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.core.nms import LOWEST_SCORE, StreamingSoftNMS
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.segments import Segments
from ssn_tf.runtime.layout import HeadLayout
from ssn_tf.runtime.postprocess import EventFinder


def overlap(a, b):
    shared = max(0, min(a[1], b[1]) - max(a[0], b[0]))
    return shared / (a[1] - a[0] + b[1] - b[0] - shared)


def brute_force(candidates, delay):
    """The rule of `suppression`'s docstring, for (span, class, score, seen), forgetting nothing."""
    events, claims = [], []
    timed = [
        (max(candidate[3], round(candidate[0][1]) + delay), candidate) for candidate in candidates
    ]
    for due, (span, label, score, _) in sorted(timed, key=lambda item: item[0]):
        rivals = [
            candidate for candidate in candidates if candidate[1] == label and candidate[3] <= due
        ]
        largest = max((overlap(rival[0], span) for rival in rivals if rival[2] > score), default=0)
        if largest > min(0.9, 0.4 + 2 * score):
            continue
        claim = score * math.exp(-(largest**2) / 0.5)
        voters = [
            rival for rival in rivals if overlap(rival[0], span) >= 0.8 and rival[2] >= score / 2
        ]
        voted = np.average([voter[0] for voter in voters], 0, [voter[2] ** 4 for voter in voters])
        losses = [
            max(0, 2 * their_claim / score - 1)
            * (1 - math.exp(-(overlap(span, theirs) ** 2) / 0.25))
            for theirs, their_label, their_score, their_claim, their_due in claims
            if their_label == label and their_score < score and their_due < due
        ]
        claims.append((span, label, score, claim, due))
        events.append((*voted, label, claim * (1 - max(losses, default=0)), due))
    kept = [event for event in events if event[3] >= LOWEST_SCORE]
    return sorted(kept, key=lambda event: (event[4], -event[3]))


def suppress(candidates, delay, stops=()):
    spans, classes, scores, seen = map(np.array, zip(*candidates, strict=True))
    pool, suppressor, events = Segments(spans, classes, scores), StreamingSoftNMS(delay, 15), []
    for after, now in zip([-1, *stops], [*stops, math.inf], strict=True):
        new = (seen > after) & (seen <= now)
        kept, due = suppressor.push(pool[new], seen[new], now)
        events += zip(*kept.spans.T, kept.classes, kept.scores, due, strict=True)
    return events


@pytest.mark.parametrize("seed", range(12))
def test_suppression_equals_brute_force_however_it_is_chunked(seed):
    rng = np.random.default_rng(seed)
    ends, delay = np.sort(rng.uniform(15, 100, 300)), int(rng.integers(0, 20))
    candidates = [
        ((end - rng.uniform(1, 15), end), rng.integers(2), rng.random(), math.ceil(end) + late)
        for end, late in zip(ends, rng.integers(0, 10, 300), strict=True)
    ]
    expected = brute_force(candidates, delay)
    assert 10 < len(expected) < 299
    for stops in ([], range(120), np.unique(rng.integers(0, 120, 12))):
        np.testing.assert_allclose(suppress(candidates, delay, stops), expected)


@pytest.mark.parametrize(
    ("first_score", "delay", "expected"),
    [
        pytest.param(0.8, 4, [0.2, 0.9], id="the better view comes in time"),
        pytest.param(0.8, 2, [0.8, 0.24], id="too late, so it is not reported twice"),
        pytest.param(0.1, 2, [0.1, 0.9], id="too late, but the first was weak"),
    ],
)
def test_two_views_of_one_action(first_score, delay, expected):
    events = suppress([((0, 10), 0, first_score, 11), ((0, 12), 0, 0.9, 14)], delay)
    assert [event[3] for event in events] == pytest.approx(expected, abs=0.01)


def test_of_equal_candidates_one_stays():
    assert len(suppress([((0, 10), 0, 1.0, 11)] * 100, delay=2)) == 1


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_long_stream_takes_no_more_memory_and_scores_the_same(mode):
    finder = EventFinder(
        HeadLayout(("a",), Grid(1), AnchorGrid(4, 16, 4, 2), Pyramid(), 3, np.zeros(5)), mode
    )
    pattern = np.random.default_rng(0).normal(
        0, 0.5, (840, 3 * 2 + 5 * 3)
    )  # A multiple of every stride.
    sizes, scores = [], []
    for repeat in range(8):
        events = finder.push(pattern, 840.0 * repeat + np.arange(1, 841))
        sizes.append(len(pickle.dumps(finder)))
        scores.append([event.score for event in events])
    assert sizes[-1] <= sizes[2] + 16
    assert scores[2] and scores[-1] == pytest.approx(scores[2])
