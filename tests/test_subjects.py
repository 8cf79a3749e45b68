"""Several subjects, and other cameras, from a trained detector."""

import itertools
import json

import av
import cv2
import numpy as np
import pytest
from helpers import assert_same_events, ssn

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.boxes import WHOLE_PICTURE, is_same_subject
from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.relations import ONE_SOFTMAX
from ssn_tf.core.segments import Event, Segments
from ssn_tf.data.cache import Subjects
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.runtime.layout import HeadLayout
from ssn_tf.runtime.messages import Report
from ssn_tf.runtime.pooling import SubjectPooling
from ssn_tf.scoring.ranking import events_of
from ssn_tf.scoring.results import read_results
from ssn_tf.scoring.selection import Selection
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

LEFT, RIGHT = (0.0, 0.0, 0.4, 1.0), (0.6, 0.0, 1.0, 1.0)
SCENE = Scene.random(7, 20)


def recall_and_precision(events):
    video = LabelledVideo("a", tuple(Action(*action) for action in SCENE.actions))
    counts = Selection([video], {"a": events}).score().counts
    return counts.recall, counts.precision or 0


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The same actions at the same times, on the left and on the right."""
    path, wall = tmp_path_factory.mktemp("twins") / "twins.mp4", np.full((120, 40, 3), 70, "uint8")
    write_video(path, (np.hstack([each, wall, each]) for each in SCENE.pictures(20)), 20)
    return path


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_overlapping_events_are_kept_only_for_different_subjects(mode):
    left, right, again, both = ranking = [
        Event("x", 0.9, 1, 3, 3.1, LEFT),
        Event("x", 0.8, 1.2, 3.2, 3.3, RIGHT),
        Event("x", 0.7, 1.5, 3.4, 3.5, (0.1, 0.2, 0.3, 0.8)),
        Event("x", 0.6, 2.5, 7.0, 7.1, (0.0, 0.0, 1.0, 1.0)),
    ]
    events = events_of(ranking, {"x": 0.5}, mode, ONE_SOFTMAX)
    assert events[:2] == [left, right] and again not in events
    assert [(event.start_s, event.box) for event in events[2:]] == [(right.end_s, both.box)]


def test_a_walkers_box_holds_its_whole_way():
    layout = HeadLayout(
        ("x",), Grid(10), AnchorGrid(4, 80, 4, 2), Pyramid((1,), False), 1, np.zeros(5)
    )
    subjects, pooling = np.zeros((80, 4, 5)), SubjectPooling(layout, 80)
    subjects[:, 0] = np.linspace((0, 0.4, 0.1, 0.6, 1), (0.8, 0.4, 0.9, 0.6, 1), 80)
    pooling.extend(np.zeros((80, 4, 5)), subjects)
    _, (whole, early, late) = pooling.present(0, np.array([[0.0, 80], [0, 50], [30, 80]]))
    np.testing.assert_allclose(whole, [0, 0.4, 0.9, 0.6], atol=0.01)
    assert is_same_subject(early, late)


def test_two_actions_of_one_class_at_once_are_two_subjects():
    table = np.zeros((30, 4, 5))
    table[:, 1], table[:20, 3] = (*LEFT, 9), (*RIGHT, 4)
    spans = np.array([[0.0, 10], [2, 12], [2, 12], [20, 30], [21, 30]])
    actions = Segments(spans, np.array([0, 0, 1, 0, 0]), np.ones(5))
    assert Subjects(table, np.array(WHOLE_PICTURE)).actors(actions).tolist() == [1, 3, 1, 1, 1]


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_two_subjects_doing_the_same_are_two_events_each_with_its_box(detector, twins, mode):
    events = detector.detect(twins, mode=mode)
    sides = [e for e in events if e.box[2] < 0.5], [e for e in events if e.box[0] > 0.5]
    assert sum(map(len, sides)) == len(events)
    assert min(figure for side in sides for figure in recall_and_precision(side)) >= 0.75


def test_each_subject_has_its_own_warnings(detector, twins):
    reports = [
        each for each in detector.watch(twins, early_warning=True) if isinstance(each, Report)
    ]
    started = {report.id: report for report in reports if report.state == "started"}
    closed = [report for report in reports if report.state != "started"]
    assert len({report.id for report in closed}) == len(closed)
    assert started.keys() <= {report.id for report in closed}
    pairs = [(started[r.id], r) for r in closed if r.state == "ended" and r.id in started]
    assert len(pairs) >= len(SCENE.actions)
    assert all((first.box[0] < 0.5) == (last.box[0] < 0.5) for first, last in pairs)
    assert {last.box[0] < 0.5 for _, last in pairs} == {True, False}


def test_subjects_do_not_depend_on_the_other_sources_in_a_batch(detector, twins, video):
    alone = list(detector.stream(twins))
    shared = [
        r for r in detector.watch(video, twins) if isinstance(r, Report) and "twins" in r.video
    ]
    assert_same_events(shared, alone)
    np.testing.assert_allclose([e.box for e in shared], [e.box for e in alone], atol=2e-3)


def test_a_far_and_shaking_camera_is_no_worse(detector):
    rng = np.random.default_rng(0)
    wall = cv2.resize(rng.integers(30, 120, (40, 60, 3), np.uint8), (400, 300))

    def filmed(picture):
        wall[150:270, 40:200] = picture
        x, y = rng.integers(0, 8, 2)
        return wall[y : y + 280, x : x + 380].copy()

    events = detector.detect(map(filmed, SCENE.pictures(20)), fps=20)
    assert min(recall_and_precision(events)) >= 0.75
    assert all(event.box[2] < 0.6 and event.box[1] > 0.4 for event in events)


def test_boxes_are_printed_stored_and_drawn(bundle, twins, tmp_path, capsys):
    found, rendering = tmp_path / "found.json", tmp_path / "shown.mp4"
    assert ssn("detect", twins, model=bundle, output=found, render=rendering) == 0
    printed = [tuple(json.loads(line)["box"]) for line in capsys.readouterr().out.splitlines()]
    events = read_results(found).events["twins"]
    assert printed == [event.box for event in events]
    event = max(events, key=lambda event: event.box[0])
    with av.open(str(rendering)) as file:
        frames = itertools.islice(
            file.decode(video=0), round(10 * (event.start_s + event.end_s)), None
        )
        picture = next(frames).to_ndarray(format="rgb24")[:160].astype(int)
    _, top, right, bottom = np.multiply(event.box, [479, 159] * 2).round().astype(int)
    edge = picture[top + 2 : bottom - 2, right]
    assert np.ptp(edge, axis=0).max() < 50 and edge.max() > 130  # One bright colour all along.


def test_train_says_how_the_model_holds_up_on_other_cameras(run):
    figures = json.loads((run / "validation.json").read_bytes())["stream"]["other_cameras"]
    assert list(figures) == ["as filmed", "smaller", "shaken", "dark", "busy"]
    for each in figures.values():
        low, high = each["interval"]
        assert each["average_map"] > 0.5 and low <= each["average_map"] <= high
