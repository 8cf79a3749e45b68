"""The windows that the dense step learns from."""

from pathlib import Path

import numpy as np
import pytest

from ssn_tf.core.anchors import POSITIVE_IOU, AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.core.segments import regress
from ssn_tf.data.cache import EMPTY, PLAIN, Subjects, View
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.dense import Distortion, WindowSampler
from ssn_tf.data.records import Shard
from ssn_tf.labels.schema import Action, LabelledVideo

VIDEOS = [
    LabelledVideo("a", (Action("x", 10, 30), Action("y", 50, 65))),
    LabelledVideo(
        "b", (Action("x", 45, 60), Action("y", 85, 90)), labelled=((5, 12), (20, 70), (85, 90))
    ),
    LabelledVideo("c"),
]


class TellingStore:
    """A row is: in an x, in a y, in a part that nobody labelled, and its view."""

    def load(self, video, view=PLAIN):
        rows = np.zeros((100, 4), np.float32)
        for action in video.labels.actions:
            rows[action.start_s : action.end_s, "xy".index(action.label)] = 1
        rows[:, 2] = 1
        for start, end in video.labels.labelled or [(0, 100)]:
            rows[start:end, 2] = 0
        rows[:, 3] = 2 if view == EMPTY else view.number
        return rows

    def subjects(self, video, view):
        return None


class TwoSubjectStore:
    """Slot 0 does a video's x, and slot 2 its y. Slot 1 moves most, but outside the video."""

    def load(self, video, view=PLAIN):
        told = TellingStore().load(video, view)
        rows = np.stack([told * [1, 0, 1, 1], 0 * told, told * [0, 1, 1, 1]], axis=1)
        return np.vstack([np.zeros(4), *rows])

    def subjects(self, video, view):
        table, told = np.zeros((100, 4, 5)), TellingStore().load(video, view)
        table[:, :3] = (0, 0, 0.2, 1, 1), (0.8, 0, 1, 1, 9), (0.3, 0, 0.5, 1, 1)
        table[:, [0, 2], 4] += told[:, :2]
        return Subjects(table, np.array([0, 0, 0.6, 1]))


def sampler(seed=0, has_empty_view=False, store=TellingStore, blend=0):
    videos = [VideoRecord.of(each, Shard(Path(), 100, 100.0), Grid(1), "xy") for each in VIDEOS]
    views = [PLAIN, View("near", 1), *[EMPTY] * has_empty_view]
    drawing = AnchorGrid(8, 30, 4, 2), 128, Distortion(0.5, blend, 1.22), seed
    return WindowSampler(videos, 2, store(), views, slice(None), *drawing)


@pytest.fixture(scope="module")
def examples():
    return list(map(sampler().example, range(60)))


@pytest.mark.parametrize("store", [TellingStore, TwoSubjectStore])
def test_a_positive_candidate_regresses_onto_rows_of_its_class(store):
    shares = []
    for example in map(sampler(store=store).example, range(60)):
        for index, label in np.argwhere(example["ious"] >= POSITIVE_IOU):
            span = regress(example["spans"][index], example["targets"][index, label])
            start, end = np.round(span).clip(0).astype(int)
            shares.append(example["features"][start:end, label].mean())
    assert len(shares) > 1000 and min(shares) > 0.8


def test_what_nobody_labelled_is_not_shown_and_mirrored_rows_are_marked(examples):
    features, mirrored = (
        np.stack([e[name] for e in examples]) for name in ("features", "mirrored")
    )
    assert features[..., 2].mean() < 0.002  # Rounding may take one row past the span.
    assert 0.3 < mirrored.mean() < 0.7 and np.array_equal(mirrored[..., 0], features[..., 3])


def test_background_partial_and_good_candidates_are_drawn_equally(examples):
    best = np.concatenate([e["ious"].max(axis=1) for e in examples if e["ious"].max() >= 0.5])
    assert [np.mean(best == 0), np.mean(best >= 0.5)] == pytest.approx([1 / 3] * 2, abs=0.03)


def test_an_example_depends_on_the_seed_and_its_index_alone(examples):
    np.testing.assert_equal(sampler().example(41), examples[41])
    assert not np.array_equal(sampler(seed=1).example(41)["spans"], examples[41]["spans"])


def test_some_windows_are_empty_pictures_and_all_background():
    examples = map(sampler(has_empty_view=True).example, range(200))
    empty = [each for each in examples if (each["features"][:, 3] > 1).any()]
    assert 10 < len(empty) < 35
    assert all((each["features"][:, 3] > 1).all() and not each["ious"].any() for each in empty)


def test_each_snippet_is_told_its_classes(examples):
    present, features = (np.stack([e[name] for e in examples]) for name in ("present", "features"))
    assert present.mean() > 0.05 and np.mean(present != features[..., :2]) < 0.01


def test_some_windows_are_blended_with_another_but_keep_their_own_labels(examples):
    blended = list(map(sampler(blend=0.4).example, range(60)))
    changes = [
        abs(a["features"] - b["features"]).max() for a, b in zip(blended, examples, strict=True)
    ]
    assert 25 < np.count_nonzero(changes) < 47 and max(changes) <= 0.4
    np.testing.assert_equal(*([each["present"] for each in both] for both in (blended, examples)))
