import itertools
from fractions import Fraction

import numpy as np
import pytest

from ssn_tf.core.grid import Grid
from ssn_tf.core.segments import iou
from ssn_tf.core.tag import sliding_windows, tag_proposals


def logits_of(*chances):
    return np.log(np.stack([1 - sum(chances), *chances], -1))


def grouped_as_the_paper_says(actionness):
    spans = set()
    for level, tolerance in itertools.product(range(1, 20), repeat=2):
        basins, at = [], 0
        for flooded, run in itertools.groupby(1 - actionness < level / 20):
            start, at = at, at + len(list(run))
            basins += [(start, at)] * bool(flooded)
        for seed, (first, last) in enumerate(basins):
            water = last - first
            for start, end in basins[seed + 1 :]:
                water += end - start
                if Fraction(water, end - first) < Fraction(tolerance, 20):
                    break
                last = end
            spans.add((first, last))
    return spans


@pytest.mark.parametrize("seed", range(8))
def test_tag_is_the_papers_grouping_without_near_duplicates(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 2, int(rng.integers(30, 150)))
    actionness = 1 / (1 + np.exp(-np.convolve(noise, np.ones(seed % 3 + 1), "same")))
    union = np.array(sorted(grouped_as_the_paper_says(actionness)), float)
    found = tag_proposals(logits_of(actionness))
    assert set(map(tuple, found.spans)) <= set(map(tuple, union))
    assert (iou(union[:, None], found.spans).max(axis=1) > 0.95).all()
    assert np.triu(iou(found.spans[:, None], found.spans), 1).max() <= 0.95
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize(
    ("actionness", "expected"),
    [
        ([0.01] * 5, []),
        ([0.99], [[0, 1]]),
        ([0.01, 0.99, 0.99], [[1, 3]]),
        ([0.99, 0.01, 0.01, 0.99], [[0, 1], [0, 4], [3, 4]]),
    ],
)
def test_tag_on_small_cases(actionness, expected):
    assert sorted(tag_proposals(logits_of(np.array(actionness))).spans.tolist()) == expected


def test_actionness_by_class_parts_actions_that_touch():
    first, second = (np.repeat(chances, 5) for chances in ([0.01, 0.97, 0.01], [0.01, 0.01, 0.97]))
    assert tag_proposals(logits_of(first + second)).spans.tolist() == [[5, 15]]
    found = tag_proposals(logits_of(first, second)).spans.tolist()
    assert sorted(found) == [[5, 10], [5, 15], [10, 15]]


@pytest.mark.parametrize("snippets", [1, 7, 400])
def test_sliding_windows_stay_inside_and_cover_every_action(snippets):
    windows = sliding_windows(snippets, 100, Grid(10))
    assert windows.min() == 0 and windows.max() == snippets and (np.diff(windows) > 0).all()
    rng = np.random.default_rng(0)
    lengths = rng.uniform(min(3, snippets), min(100, snippets), 200)
    starts = rng.uniform(0, snippets - lengths)
    actions = np.stack([starts, starts + lengths], -1)
    assert iou(actions[:, None], windows).max(axis=1).min() > 0.6
