"""Steadying, following subjects, and the views that stand for other cameras."""

import itertools
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from ssn_tf.core.boxes import is_same_subject
from ssn_tf.core.grid import Grid
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.staging import CONDITIONS, Stage, Staging
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import cluttered_frames
from ssn_tf.video.sampling import Sample, Sampling, make_snippets, sample_video
from ssn_tf.video.scale import picture_scale
from ssn_tf.video.subjects import MOST_SUBJECTS

SAMPLING = Sampling(10, 64, framing=True)
ROOM = next(cluttered_frames(0, 480, 1, 1)).picture()


def scene(places, size=(320, 240), radius=12, count=20):
    """A disc circles round each place."""
    for step in range(count):
        picture = ROOM[: size[1], : size[0]].copy()
        for x, y in places(step) if callable(places) else places:
            centre = round(x + radius * np.cos(step)), round(y + radius * np.sin(step))
            cv2.circle(picture, centre, radius, (255, 255, 255), cv2.FILLED)
        yield picture


def samples(pictures):
    return [Sample(picture, at / 10, at / 10) for at, picture in enumerate(pictures, 1)]


def snippets(pictures, modalities=("subject",), sampling=SAMPLING):
    return list(make_snippets(samples(pictures), sampling, modalities))


def centres(snippet, size=(320, 240)):
    used = snippet.subjects[snippet.subjects[:, 4] > 0]
    return (used[:, :2] + used[:, 2:4]) / 2 * size


def motion(pixels):
    return np.abs(pixels - 128.0).mean()


@pytest.mark.parametrize("seed", range(3))
def test_the_cameras_own_motion_is_taken_out_and_the_subjects_is_not(seed):
    rng, steady, shaken = np.random.default_rng(seed), [], []
    for picture in scene([(200, 160)], (400, 320)):
        move = cv2.getRotationMatrix2D((200, 160), rng.normal(0, 0.5), rng.normal(1, 0.004))
        move[:, 2] += rng.normal(0, 3, 2) - 40
        steady.append(picture[40:280, 40:360])
        shaken.append(cv2.warpAffine(picture, move, (320, 240)))
    still, steadied, plain = (
        motion(np.array([each.pixels[0] for each in snippets(pictures, ["difference"], sampling)]))
        for pictures, sampling in [
            (steady, SAMPLING),
            (shaken, SAMPLING),
            (shaken, Sampling(10, 64)),
        ]
    )
    assert 0.8 * still < steadied < still + (plain - still) / 5
    np.testing.assert_allclose(centres(snippets(shaken)[-1]), [[160, 120]], atol=15)


def test_a_large_subject_before_a_bare_wall_is_not_taken_for_the_camera():
    pictures = np.full((6, 240, 320, 3), 90, np.uint8)
    for step, picture in enumerate(pictures):
        picture[40:200, 60 + 4 * step : 180 + 4 * step] = ROOM[:160, :120]
    framed, plain = (
        motion(snippets(pictures, ["difference"], sampling)[-1].pixels)
        for sampling in (SAMPLING, Sampling(10, 64))
    )
    assert framed > 0.6 * plain


def test_a_close_up_is_alike_at_any_size_place_and_shape_of_picture():
    near, *others = (
        snippets(scene([place], size, radius))[-1].pixels[0]
        for place, size, radius in [
            ((160, 120), (320, 240), 30),
            ((380, 60), (448, 252), 20),
            ((60, 380), (252, 448), 20),
        ]
    )
    for other in others:
        assert np.corrcoef(near.ravel(), other.ravel())[0, 1] > 0.7


def test_each_subject_has_a_row_without_the_others_and_keeps_its_slot():
    def places(step):
        return [(60 + 2 * step, 120), *[(260, 100)] * (10 <= step < 25)]

    found = snippets(scene(places, count=70), ["difference", "subject"])
    assert [len(found[step].pixels) for step in (5, 20, 69)] == [1, 2, 1]
    np.testing.assert_allclose(centres(found[20]), [[88, 120], [260, 100]], atol=12)
    left, right = (np.split(row[..., :3], 2, axis=1) for row in found[20].pixels)
    assert motion(left[1]) == motion(right[0]) == 0 < min(motion(left[0]), motion(right[1]))
    assert all(each.subjects[0, 0] < 0.6 and each.subjects[0, 4] > 1 for each in found[1:])


def test_more_subjects_than_slots_share_them():
    places = list(itertools.product((30, 224, 418), (30, 222)))
    last = snippets(scene(places, (448, 252), radius=8))[-1]
    assert len(last.pixels) == MOST_SUBJECTS
    for x, y in np.divide(places, (448, 252)):
        assert any(box[0] < x < box[2] and box[1] < y < box[3] for box in last.subjects)


def test_a_subject_that_stops_keeps_its_box_and_grain_makes_no_other():
    rng, pictures = np.random.default_rng(0), list(scene([(80, 60)]))
    grainy = [
        (picture + rng.normal(0, 4, picture.shape)).clip(0, 255).astype(np.uint8)
        for picture in pictures + pictures[-1:] * 20
    ]
    for ending in (snippets(grainy), snippets(pictures + pictures[-1:] * 400)):
        np.testing.assert_allclose(centres(ending[-1]), [[80, 60]], atol=10)


def test_boxes_are_in_the_whole_picture_whatever_the_crop(tmp_path):
    write_video(tmp_path / "a.mp4", scene([(240, 180)]), 10)
    for sampling in (SAMPLING, SAMPLING.cropped((0.5, 0.4, 1, 1))):
        *_, last = sampling.read(tmp_path / "a.mp4", ["subject"])
        np.testing.assert_allclose(centres(last), [[240, 180]], atol=8)


@pytest.mark.parametrize(
    ("size", "stored"),
    [
        ((640, 360), (256, 144)),
        ((360, 640), (144, 256)),
        ((160, 120), (160, 120)),
        ((2, 2), (72, 72)),
    ],
)
def test_pictures_keep_their_shape_and_only_the_detail_that_is_needed(tmp_path, size, stored):
    write_video(tmp_path / "a.mp4", np.zeros((3, size[1], size[0], 3), np.uint8), 10)
    first = next(sample_video(tmp_path / "a.mp4", SAMPLING))
    assert first.picture.shape[1::-1] == stored
    assert snippets([first.picture] * 2)[1].pixels.shape == (1, 64, 64, 3)


@pytest.mark.parametrize(("colorspace", "color_range"), [(1, 1), (1, 2), (6, 1), (6, 2), (2, 0)])
def test_a_large_frame_keeps_its_colours(colorspace, color_range):
    planes = np.repeat(np.uint8([90, 90, 90, 90, 100, 170]), 180 * 1280).reshape(1080, 1280)
    frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
    frame.colorspace, frame.color_range = colorspace, color_range
    quick, exact = (picture_scale(each)(frame)[9, 9] for each in (SAMPLING, Sampling(10, 64)))
    np.testing.assert_allclose(quick.astype(int), exact, atol=3)


def test_boxes_are_one_subjects_if_they_share_much_of_the_smaller():
    others = [(0.1, 0.1, 0.2, 0.2), (0.3, 0, 0.8, 1), (0.48, 0, 1, 1), (0.6, 0, 1, 1)]
    same = is_same_subject(np.array([0, 0, 0.5, 1]), np.array(others))
    assert same.tolist() == [True, True, False, False]


class Stored:
    """In the action, from snippet 10 to 20, the disc is red."""

    path, snippets, duration_s, gaps = Path(), 40, 4.0, ()

    def __init__(self):
        greys = [
            cv2.cvtColor(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
            for p in scene([(160, 120)], radius=30, count=40)
        ]
        for picture in greys[10:20]:
            picture[picture[..., 0] == 255] = 255, 0, 0
        self.samples = samples(greys)

    def read_at(self, indices):
        return [self.samples[index] for index in indices]


@pytest.mark.parametrize("seed", range(6))
def test_a_staged_video_lies_in_its_place_and_other_movement_is_never_an_action(seed):
    rng, stored = np.random.default_rng(seed), Stored()
    video = VideoRecord.of(LabelledVideo("a", (Action("x", 1, 2),)), stored, Grid(10), "x")
    stage = Stage(video, Staging(rng.uniform(0.5, 1), is_busy=True), SAMPLING, rng)
    pictures = np.array([each.picture for each in stage.film(stored.samples)], int)
    changes = np.abs(np.diff(pictures, axis=0)).max(axis=-1) > 40
    redness = np.abs(np.diff(pictures[..., 0] - pictures[..., 1], axis=0)) > 40
    left, top, right, bottom = np.rint(np.multiply(stage.place, 2 * pictures.shape[2:0:-1])).astype(
        int
    )
    assert redness[9:20, top:bottom, left:right].any(axis=(1, 2)).all()
    changes[:, top:bottom, left:right] = redness[:, top:bottom, left:right] = False
    assert changes.any(axis=(1, 2)).all() and not redness.any()


@pytest.mark.parametrize("condition", CONDITIONS)
def test_each_condition_alters_a_video_that_is_all_action(condition):
    stored = Stored()
    video = VideoRecord.of(LabelledVideo("a", (Action("x", 0, 4),)), stored, Grid(10), "x")
    sampling, rng = Sampling(10, 112, framing=True), np.random.default_rng(0)
    filmed = list(Stage(video, CONDITIONS[condition], sampling, rng).film(stored.samples))
    assert [each.time_s for each in filmed] == [each.time_s for each in stored.samples]
    # Such a video has no other movement to give.
    assert np.array_equal(filmed[9].picture, stored.samples[9].picture) == (condition == "busy")
