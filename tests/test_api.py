"""The Python calls, from one thread, as in a notebook."""

import json
import threading

import av
import numpy as np
import pytest
from helpers import assert_same_events

import ssn_tf


@pytest.fixture(scope="module")
def frames(video):
    with av.open(str(video)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def test_frames_in_memory_give_the_events_of_the_file(detector, video, frames):
    expected, threads = detector.detect(video), threading.active_count()
    for source in (frames, list(frames), iter(frames)):
        assert_same_events(detector.detect(source, fps=20), expected, tolerance=0.1)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("change", "fps", "message"),
    [
        (lambda frames: frames, None, "fps=25"),
        (lambda frames: frames[0], 20, r"must be \[time, H, W, 3\]"),
        (lambda frames: frames[:2] / 255, 20, "must be uint8"),
        (lambda frames: frames[:0], 20, "has no frames"),
    ],
)
def test_frames_that_cannot_be_used_are_refused(detector, frames, change, fps, message):
    with pytest.raises(ssn_tf.InputError, match=message):
        detector.detect(change(frames), fps=fps)


def test_an_error_in_the_callers_frames_reaches_the_caller(detector, frames):
    def failing():
        yield from frames[:50]
        raise KeyError("theirs")

    with pytest.raises(KeyError, match="theirs"):
        detector.detect(failing(), fps=20)


def test_one_thread_can_fill_a_feed_and_then_read_it(detector, video, frames):
    feed = ssn_tf.Feed(live=False)
    for number, frame in enumerate(frames):
        feed.push(frame, number / 20)
    feed.close()
    assert_same_events(list(detector.stream(feed)), list(detector.stream(video)), tolerance=0.1)


def test_scores_reach_a_threshold_where_there_is_an_event(detector, video):
    times_s, scores = detector.scores(video)
    assert scores.shape == (len(times_s), 3) and 0 <= scores.min() < scores.max() <= 1
    assert (times_s[0], times_s[-1]) == pytest.approx((0, 20), abs=0.2)
    expected = np.zeros(scores.shape, bool)
    for event in detector.detect(video, min_score=0.5):
        is_during = (event.start_s <= times_s) & (times_s < event.end_s)
        expected[is_during, detector.classes.index(event.label)] = True
    assert 0 < expected.mean() < 0.3 and np.array_equal(scores >= 0.5, expected)


def test_score_leaves_out_what_was_learnt_from_as_evaluate_does(detector, footage, video):
    paths = {"box_0": footage / "videos/box_0.mp4", "box_7": video}
    found = {name: detector.detect(path, min_score=0.01) for name, path in paths.items()}
    result = ssn_tf.score(footage / "labels.csv", found, tiou=[0.5])
    assert [each.name for each in result.selection.videos] == ["box_7"]
    assert result.average_map == result.figures["map"]["0.5"] > 0.7
    assert result.figures["false_events_per_hour"] is not None and "Average mAP" in str(result)
    plain = {"box_7": list(found["box_7"])}
    assert ssn_tf.score(footage / "labels.csv", plain, tiou=0.5).average_map == result.average_map


def test_a_loaded_run_has_its_figures(run):
    figures = json.loads((run / "validation.json").read_bytes())
    assert ssn_tf.Run.load(str(run)).validation == figures


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"seeed": 1}, "Did you mean: seed"),
        ({"nocontext": True}, "does not take"),
        ({"streams": ["rgb", "rgb"]}, "all different"),
    ],
)
def test_fit_checks_its_keywords_as_flags_are_checked(flags, message):
    with pytest.raises(ssn_tf.InputError, match=message):
        ssn_tf.fit("labels.csv", videos="videos", run="run", **flags)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"min_score": 50}, "from 0 to 1"),
        ({"min_score": float("nan")}, "from 0 to 1"),
        ({"min_score": {"leap": 0.5}}, "the classes are"),
        ({"mode": "online"}, "mode must be"),
        ({"proposals_s": [(2.1, 4.4, 0.9), (9, 10.8, 0.8)]}, "pairs"),
        ({"proposals_s": [(4.4, 2.1)]}, "pairs"),
    ],
)
def test_keywords_that_would_lose_events_are_refused(detector, video, keywords, message):
    with pytest.raises(ssn_tf.InputError, match=message):
        detector.detect(video, **keywords)


def test_changing_the_returned_thresholds_changes_no_detector(detector):
    detector.thresholds("offline").clear()
    assert tuple(detector.thresholds("offline")) == detector.classes


def test_what_has_ended_says_so(bundle, video):
    with ssn_tf.Detector.load(bundle) as detector:
        watch = detector.watch(video)
        assert list(watch)
        with pytest.raises(ssn_tf.InputError, match="has ended"):
            list(watch)
    with pytest.raises(ssn_tf.InputError, match="has been closed"):
        detector.detect(video)


def test_score_refuses_what_it_would_misread(detector, footage, video):
    labels, events = footage / "labels.csv", detector.detect(video, min_score=0.01)
    assert ssn_tf.score(labels, {video: events}, tiou=np.array([0.3, 0.5])).average_map > 0.5
    edited = detector.detect(video)
    edited.clear()
    assert ssn_tf.score(labels, {video: edited}).figures["recall"] == 0
    for detections, message in [
        (events, "by video"),
        ({"box_7": [("jump", 0.9, 1, 2)]}, "list of ssn_tf.Event"),
        ({"box_7": events, "box_6": detector.detect(video)}, "the same thresholds"),
    ]:
        with pytest.raises(ssn_tf.InputError, match=message):
            ssn_tf.score(labels, detections)
