import json

import pytest
from helpers import ssn

from ssn_tf import Event, InputError
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.scoring.results import Results, apply_video_scores, read_results, write_results
from ssn_tf.scoring.selection import Selection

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
    results = Results(events, None, {"x": 0.5}, 0.01, durations_s)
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
    video = LabelledVideo("a", (Action("x", 0, 10), Action("missed", 0, 10)))
    scores = Selection([video], {"a": [EVENTS[0], Event("unlabelled", 1, 0, 10)]}).score()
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


def test_the_thumos14_toolkits_own_answer(shared, tmp_path):
    folder, output = shared / "thumos14", tmp_path / "scores.json"
    files = {"annotations": folder / "original", "detections": folder / "detections/scnn.txt"}
    assert ssn("evaluate", **files, protocol="thumos14", output=output) == 0
    assert round(json.loads(output.read_bytes())["map"]["0.5"], 6) == 0.189701


def test_activitynets_own_answers_for_proposals(shared, tmp_path):
    folder, output = shared / "thumos14", tmp_path / "scores.json"
    proposals = folder / "detections/reference_tag.json"
    files = {"annotations": folder / "annotations.json", "detections": proposals}
    assert ssn("evaluate", **files, output=output) == 0
    found = json.loads(output.read_bytes())
    recalls = {number: round(value, 6) for number, value in found["average_recall"].items()}
    assert recalls == {"50": 0.169327, "100": 0.304646, "200": 0.469357}
    assert found["auc"] == pytest.approx(0.283517, abs=2e-6)  # NumPy orders ties by processor.


def test_the_thumos14_protocol_on_a_case_worked_by_hand(tmp_path):
    (tmp_path / "labels/test").mkdir(parents=True)
    (tmp_path / "labels/test/Diving_test.txt").write_text("a  0 10\r\n\r\na\t20 30\r\na 40 50\r\n")
    (tmp_path / "labels/test/Ambiguous_test.txt").write_text("a 9 12\na 60 70")
    lines = [
        "a 65 80 26 0.9",  # Forgiven: it touches an ambiguous span.
        "a 0 8 26 0.8",  # False: the action takes the closer one, whatever its score.
        "a 20 25 26 0.7",  # False: an IoU of exactly 0.5 is not enough.
        "a 10 0 26 0.6",  # A hit, though it is reversed and touches an ambiguous span.
        "a 40 50 26 0.5",
    ]
    (tmp_path / "found.txt").write_text("\n".join(lines))
    converted, output = tmp_path / "labels.json", tmp_path / "scores.json"
    assert ssn("check", annotations=tmp_path / "labels", output=converted) == 0
    for labels in (tmp_path / "labels", converted):
        files = {"annotations": labels, "detections": tmp_path / "found.txt"}
        assert ssn("evaluate", **files, protocol="thumos14", output=output) == 0
        scores = json.loads(output.read_bytes())
        assert scores["map"]["0.5"] == pytest.approx((1 / 3 + 2 / 4) / 3)
        assert scores["false_events"] == 2


def test_thumos14_detections_are_written_as_they_are_read(tmp_path):
    events = {"a": [Event("Diving", 0.5, 1.25, 3)]}
    write_results(tmp_path / "found.txt", Results({"test/a": events["a"]}))
    assert (tmp_path / "found.txt").read_text() == "a 1.250 3.000 26 0.500000\n"
    assert read_results(tmp_path / "found.txt").events == events


@pytest.mark.parametrize(("file", "line"), [("x_val.txt", "a 1"), ("d.txt", "a 1 2 Diving 0.5")])
def test_a_bad_thumos14_line_is_named(tmp_path, caplog, file, line):
    (tmp_path / "x_val.txt").write_text("a 1 2")
    (tmp_path / "d.txt").touch()
    (tmp_path / file).write_text(f"\n{line}")
    assert ssn("evaluate", annotations=tmp_path, detections=tmp_path / "d.txt") == 1
    assert f"{file}, line 2" in caplog.text


def test_recall_on_a_case_worked_by_hand(tmp_path):
    events = [Event("y", 0.9, 0, 10), Event("y", 0.8, 50, 60), Event("y", 0.7, 20, 27.2)]
    recall = evaluate(tmp_path, Results({"a": [*events, events[1]]}), proposals=4)
    assert recall["average_recall"] == {"1": 0.5, "2": 0.5, "4": 0.75}
    assert recall["average_recall_of_each_videos_best"] == 0.75


def test_video_scores_name_or_filter_the_classes(tmp_path):
    scores = [
        {"label": name, "score": value} for name, value in {"x": 0.5, "y": 0.1, "z": 0.2}.items()
    ]
    (tmp_path / "v.json").write_text(json.dumps({"results": {"a.mp4": scores}}))
    events = [Event("action", 0.8, 0, 1), Event("y", 1, 2, 3), Event("z", 1, 4, 5)]
    expected = [Event("x", 0.4, 0, 1), Event("z", 0.8 * 0.2, 0, 1), Event("z", 0.2, 4, 5)]
    assert apply_video_scores({"a": events}, tmp_path / "v.json", 2) == {"a": expected}
    with pytest.raises(InputError, match="has no scores for b"):
        apply_video_scores({"b": events}, tmp_path / "v.json", 2)
    found = Results({"a": [Event("action", 0.8, 0, 10)]})
    assert evaluate(tmp_path, found, video_scores=tmp_path / "v.json")["average_map"] == 0.5
