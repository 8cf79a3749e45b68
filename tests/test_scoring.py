import json

import numpy as np
import pytest
from helpers import ssn

from ssn_tf import Event
from ssn_tf.labels.labels import Action
from ssn_tf.scoring.matching import Matches
from ssn_tf.scoring.metrics import score
from ssn_tf.scoring.results import Results, write_results
from ssn_tf.training.calibration import choose_thresholds

LABELS = "video,start,end,label,subset\na,0,10,x,val\na,20,30,x,val\nb,,,,val\nc,0,5,x,train\n"
EVENTS = [
    Event("x", 0.9, 0, 10, 11),
    Event("x", 0.8, 1, 10, 11),  # A duplicate.
    Event("x", 0.2, 20, 25, 33),  # An IoU of exactly 0.5.
]


def evaluate(folder, results, **flags):
    (folder / "labels.csv").write_text(LABELS)
    write_results(folder / "found.json", results)
    files = {"annotations": folder / "labels.csv", "detections": folder / "found.json"}
    status = ssn("evaluate", **files, output=folder / "scores.json", **flags)
    return None if status else json.loads((folder / "scores.json").read_bytes())


def test_a_case_worked_by_hand(tmp_path):
    events, durations_s = {"a": EVENTS, "b": [], "c": EVENTS}, {"a": 600, "b": 1200, "c": 5}
    results = Results(events, "stream", {"x": 0.5}, 0.01, durations_s)
    scores = evaluate(tmp_path, results, subset="validation", tiou="0.5,0.6")
    assert scores["map"] == pytest.approx({"0.5": (1 + 2 / 3) / 2, "0.6": 1 / 2})
    assert scores["average_map"] == pytest.approx(2 / 3)
    assert (scores["precision"], scores["recall"], scores["false_events_per_hour"]) == (0.5, 0.5, 2)
    assert scores["median_delay_s"] == 2


def test_without_a_subset_those_of_the_detections_are_scored(tmp_path, caplog):
    scores = evaluate(tmp_path, Results({"cam/a.mp4": EVENTS}, thresholds={"x": 0.2}))
    assert scores["actions"] == 2
    assert list(scores["map"]) == ["0.3", "0.4", "0.5", "0.6", "0.7"]
    assert "1 videos have no entry in the detections" in caplog.text
    assert "cuts the mAP short" in caplog.text


def test_detections_of_other_videos_are_refused(tmp_path, caplog):
    assert evaluate(tmp_path, Results({"z": EVENTS})) is None
    assert "Give labels for the same videos" in caplog.text


@pytest.mark.parametrize("content", ["", "[]", '{"results": {"a": [{"label": "x"}]}}'])
def test_damaged_detections_are_named(tmp_path, caplog, content):
    (tmp_path / "labels.csv").write_text(LABELS)
    (tmp_path / "d.json").write_text(content)
    assert ssn("evaluate", annotations=tmp_path / "labels.csv", detections=tmp_path / "d.json") == 1
    assert "d.json" in caplog.text


def test_a_missed_class_scores_zero_and_an_unlabelled_one_has_no_ap():
    truth = {"a": [Action("x", 0, 10), Action("missed", 0, 10)]}
    scores = score(truth, {"a": [EVENTS[0], Event("unlabelled", 1, 0, 10)]})
    assert scores.average_map == 0.5
    assert scores.counts.false_events == 1


def test_activitynets_own_answers(shared, tmp_path):
    folder, output = shared / "thumos14", tmp_path / "scores.json"
    files = {
        "annotations": folder / "annotations.json",
        "detections": folder / "detections/scnn.json",
    }
    assert ssn("evaluate", **files, subset="test", tiou=".1,.2,.3,.4,.5,.6,.7", output=output) == 0
    found = [round(value, 6) for value in json.loads(output.read_bytes())["map"].values()]
    assert found == [0.429762, 0.404071, 0.362057, 0.302712, 0.215782, 0.118369, 0.039272]


def test_a_rare_class_takes_the_shared_threshold():
    def matches(hit_scores, miss_scores):
        hits = np.array([[True] * len(hit_scores) + [False] * len(miss_scores)])
        return Matches(len(hit_scores), np.array(hit_scores + miss_scores), hits, hits * np.nan)

    found = {
        "bold": matches([0.9] * 20, [0.7] * 20),
        "shy": matches([0.3] * 10, [0.1]),
        "rare": matches([0.2], []),
    }
    thresholds = choose_thresholds(found, ["bold", "shy", "rare", "unseen"])
    assert thresholds == {"bold": 0.8, "shy": 0.2, "rare": 0.8, "unseen": 0.8}
