"""The measures of action segmentation, and the summary of a video's events."""

import csv

import numpy as np
import pytest

import ssn_tf
from ssn_tf import Event
from ssn_tf.labels.identity import UNSEEN
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.outputs.tables import write_summary
from ssn_tf.scoring.results import Results
from ssn_tf.scoring.segmentation import edit_score, frame_accuracy
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import format_confusion, scores_json

ACTIONS = Action("cut", 0, 10), Action("mix", 10, 20), Action("cut", 30, 40), Action("mix", 50, 60)
EVENTS = [
    Event("cut", 0.9, 0, 10),
    Event("cut", 0.8, 10, 20),
    Event("cut", 0.7, 30, 33),
    Event("cut", 0.6, 34, 36),
]


def test_a_case_worked_by_hand():
    videos = [LabelledVideo("a", ACTIONS), LabelledVideo("quiet")]
    scores = Selection(videos, {"a": EVENTS}, durations_s={"a": 100, "quiet": 5}).score()
    figures = scores_json(scores)
    assert [figures[f"f1_at_{percent}"] for percent in (10, 25, 50)] == [0.5, 0.5, 0.25]
    assert (figures["edit_score"], figures["frame_accuracy"]) == (0.5, (0.75 + 1) / 2)
    low, high = figures["intervals"]["edit_score"]
    assert low < 0.5 < high
    counts = [[1, 0, 1], [1, 0, 1], [2, 0, 0]]
    assert figures["confusion"] == {"classes": ["cut", "mix"], "counts": counts}
    assert format_confusion(scores.segmentation).splitlines()[2].split() == [
        "2",
        "mix",
        "1",
        ".",
        "1",
    ]


def test_frame_accuracy_needs_every_class_right_and_skips_what_was_not_seen_or_labelled():
    video = LabelledVideo("a", (Action("sit", 10, 50), Action("eat", 20, 30)), labelled=((10, 60),))
    events = [Event("sit", 1, 0, 40)]
    assert frame_accuracy(video, events, 100, [(40, 50)]) == 0.75


@pytest.mark.parametrize("seed", range(10))
def test_the_edit_score_equals_the_plain_recursion(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.choice([*"abc"], rng.integers(least, 7)).tolist() for least in (1, 0))

    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(
            distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
        )

    actions = [Action(label, n, n + 1) for n, label in enumerate(first)]
    events = [Event(label, 1, n, n + 1) for n, label in enumerate(second)][::-1]
    expected = 1 - distance(first, second) / max(len(first), len(second))
    assert edit_score(actions, events) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("gtea", [70.8, 65.9, 49.9, 66.6, 60.9]), ("salads", [76.4, 73.9, 65.0, 69.0, 74.6])],
)
def test_ed_tcns_figures_from_its_frames(shared, name, expected):
    """Its file has rounded times, which move an overlap that is just at a threshold."""
    folder = shared / name / "split1"
    figures = ssn_tf.score(folder / "labels.csv", folder / "edtcn.json", subset="test").figures
    names = "f1_at_10", "f1_at_25", "f1_at_50", "edit_score", "frame_accuracy"
    errors = abs(np.multiply([figures[each] for each in names], 100) - expected)
    assert (errors < [1.5, 1.5, 1.5, 0.05, 0.5]).all()


def summary(folder, bin_s):
    left, right = (0, 0, 0.4, 1), (0.6, 0, 1, 1)
    events = [Event("=x", 1, 5, 25, 26, left), Event("=x", 1, 10, 20, 21, right)]
    events += [Event("=x", 1, 42, 45, 46, left), Event("=x", 0.02, 0, 50, 50, left)]
    results = Results({"a": events, "broken": events}, "offline", {"=x": 0.5, "y": 0.5}, 0.01)
    results.add("a", 50, [(30, 40)], UNSEEN)
    results.failures["broken"] = "damaged"
    write_summary(folder / "summary.csv", results, bin_s)
    return list(map(" ".join, csv.reader((folder / "summary.csv").read_text("utf-8-sig").split())))


def test_a_summary_has_a_row_for_each_video_and_class(tmp_path):
    assert summary(tmp_path, None) == [
        "video label count total_s mean_s share first_s",
        "a '=x 3 33.0 11.0 0.575 5.0",
        "a y 0 0.0  0.0 ",
    ]


def test_in_bins_an_event_counts_where_it_starts_and_its_time_where_it_lies(tmp_path):
    assert summary(tmp_path, 20.0)[1::2] == [
        "a 0.0 20.0 '=x 2 25.0 15.0 0.75 5.0",
        "a 20.0 40.0 '=x 0 5.0  0.5 ",
        "a 40.0 50.0 '=x 1 3.0 3.0 0.3 2.0",
    ]
