import numpy as np
import pytest

from ssn_tf.core.anchors import LONGEST_CANDIDATE, AnchorGrid
from ssn_tf.core.grid import Grid, choose_rate_hz
from ssn_tf.core.io import atomic_write
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.segments import iou, regress, regression_targets
from ssn_tf.runtime.pooling import PrefixSum


@pytest.mark.parametrize("seed", range(5))
def test_iou_equals_counting(seed):
    spans = np.sort(np.random.default_rng(seed).integers(0, 30, (25, 2)))
    members = [set(range(*span)) for span in spans]
    expected = [[len(a & b) / max(1, len(a | b)) for b in members] for a in members]
    np.testing.assert_allclose(iou(spans[:, None], spans), expected)


def test_regression_undoes_its_targets():
    candidates, truths = np.sort(np.random.default_rng(0).uniform(0, 50, (2, 40, 2)))
    np.testing.assert_allclose(regress(candidates, regression_targets(candidates, truths)), truths)


@pytest.mark.parametrize("seed", range(10))
def test_running_sum_equals_averaging_rows(seed):
    rng = np.random.default_rng(seed)
    rows, sums = rng.normal(size=(60, 3)), PrefixSum(1, 3, history=20)
    seen = 0
    for chunk in np.split(rows, np.sort(rng.integers(0, 60, 6))):
        earliest = seen - 20
        sums.extend(chunk[:, None])
        seen += len(chunk)
        spans = np.sort(rng.uniform(earliest, seen + 5, (10, 2)))
        for (start, end), mean in zip(spans, sums.pooled(spans[:, None]), strict=True):
            shares = [max(0, min(end, t + 1) - max(start, t)) for t in range(seen)]
            np.testing.assert_allclose(mean, shares @ rows[:seen] / (end - start), atol=1e-9)


def test_the_pyramid_is_the_papers_until_the_look_ahead_cuts_it():
    span = np.array([10.0, 18.0])
    assert Pyramid().parts(span, 100).tolist() == [[10, 18], [10, 14], [14, 18], [6, 10], [18, 22]]
    assert Pyramid().parts(span, 3)[-1].tolist() == [18, 21]
    assert Pyramid((1,), False, edge=5).parts(span, 3).tolist() == [[10, 18], [10, 13], [18, 21]]


def test_every_action_has_a_close_candidate():
    rng = np.random.default_rng(0)
    starts, lengths = np.append(rng.uniform(0, 100, 199), 0), rng.uniform(5, 150, 200)
    candidates = AnchorGrid.for_actions(lengths).candidates(1, 260)
    actions = np.stack([starts, starts + lengths], -1)
    assert iou(actions[:, None], candidates).max(axis=1).min() > 0.7


def test_a_mistyped_end_does_not_make_candidates_huge():
    assert AnchorGrid.for_actions(np.array([10, 10, 1e7])).longest == LONGEST_CANDIDATE


@pytest.mark.parametrize(
    ("lengths_s", "rate_hz"),
    [([0.3, 0.6, 0.9], 15), ([3, 5, 8], 4), ([0.1] * 3, 30), ([600], 0.25)],
)
def test_the_rate_follows_the_lengths(lengths_s, rate_hz):
    assert choose_rate_hz(lengths_s) == rate_hz


@pytest.mark.parametrize(("duration_s", "count"), [(0.01, 1), (0.3, 3), (0.1 + 0.2, 3), (0.31, 4)])
def test_a_partial_snippet_counts(duration_s, count):
    assert Grid(10).count(duration_s) == count


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
