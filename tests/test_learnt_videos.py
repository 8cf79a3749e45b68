"""`evaluate` does not count the videos that a model learnt from."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from helpers import ssn

from ssn_tf import Event, score
from ssn_tf.labels.identity import Identity, KnownVideos, SplitRecord
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action
from ssn_tf.scoring.results import Results, read_results, write_results
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene
from ssn_tf.video.trace import moments, trace_of


@pytest.fixture(scope="module")
def found(bundle, footage, tmp_path_factory):
    """The model learnt from box_0 to box_4, and box_5 and box_6 were held out."""
    path = tmp_path_factory.mktemp("found") / "found.json"
    assert ssn("detect", footage / "videos", model=bundle, output=path) == 0
    return path


def write_labels(path, videos, subset=""):
    rows = [
        f"{video.name},{action.start_s},{action.end_s},{action.label},{subset}"
        for video in videos
        for action in video.actions
    ]
    path.write_text("\n".join(["video,start,end,label,subset", *rows]))
    return path


def evaluate(labels, detections, **flags):
    output = labels.with_name("scores.json")
    status = ssn("evaluate", annotations=labels, detections=detections, output=output, **flags)
    return None if status else json.loads(output.read_bytes())


def actions(videos):
    return sum(len(video.actions) for video in videos)


@pytest.fixture
def videos(footage):
    return [dataclasses.replace(each, subset=None) for each in read_labels(footage / "labels.csv")]


@pytest.mark.parametrize(
    ("subset", "scored", "flatters"),
    [
        (None, slice(5, 8), False),
        ("validation", slice(5, 7), False),
        ("training", slice(0, 5), True),
        ("all", slice(0, 8), True),
    ],
)
def test_the_split_is_the_models_own(found, videos, tmp_path, capsys, subset, scored, flatters):
    labels = write_labels(tmp_path / "labels.csv", videos)
    figures = evaluate(labels, found, **{"subset": subset} if subset else {})
    assert figures["actions"] == actions(videos[scored])
    assert (
        ("The model learnt from 5" in capsys.readouterr().out)
        == bool(figures["caveat"])
        == flatters
    )


def test_a_learnt_video_that_is_moved_to_the_test_subset_is_left_out(found, videos, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", videos, "test")
    assert evaluate(labels, found, subset="test")["actions"] == actions(videos[5:])
    assert evaluate(write_labels(labels, videos[:5]), found) is None


def test_a_video_is_known_by_its_content_or_its_pictures_and_not_by_its_name(
    bundle, footage, videos, tmp_path
):
    (folder := tmp_path / "videos").mkdir()
    shutil.copy(footage / "videos/box_0.mp4", folder / "renamed.mp4")
    write_video(folder / "converted.mov", Scene.random(1, 20).pictures(10), 10)
    shutil.copy(footage / "videos/box_7.mp4", folder / "box_2.mp4")  # Another of the same name.
    named = {"renamed": videos[0], "converted": videos[1], "box_2": videos[7]}
    labelled = [dataclasses.replace(video, name=name) for name, video in named.items()]
    assert ssn("detect", folder, model=bundle, output=tmp_path / "found.json") == 0
    figures = evaluate(write_labels(tmp_path / "labels.csv", labelled), tmp_path / "found.json")
    assert figures["actions"] == actions(videos[7:])


def test_a_new_video_is_scored_though_its_name_and_its_labels_are_a_learnt_ones(
    bundle, footage, videos, tmp_path
):
    shutil.copy(footage / "videos/box_7.mp4", new := tmp_path / "box_0.mp4")
    assert ssn("detect", new, model=bundle, output=tmp_path / "found.json") == 0
    figures = evaluate(write_labels(tmp_path / "labels.csv", videos[:1]), tmp_path / "found.json")
    assert figures["actions"] == actions(videos[:1]) and not figures["caveat"]


def test_frames_in_memory_are_known_by_their_pictures(detector, videos, tmp_path):
    found = {
        video.name: detector.detect(Scene.random(seed, 20).pictures(20), fps=20)
        for video, seed in zip(videos, (7, 0), strict=False)
    }
    assert score(write_labels(tmp_path / "a.csv", videos[:2]), found).figures["actions"] == actions(
        videos[:1]
    )


@pytest.mark.parametrize(
    ("snippets", "light"),
    [(4800, lambda at: 1 + at / 96_000), (160, lambda at: 1 - 0.5 * 0.7**at)],
    ids=["daylight rises", "the exposure settles"],
)
def test_videos_of_one_camera_differ_though_they_share_a_change_of_light(snippets, light):
    rng = np.random.default_rng(0)
    room = rng.integers(60, 200, (8, 8, 1)).repeat(4, 0).repeat(4, 1).repeat(3, 2)

    def filmed(enters):
        pictures = [room * light(at) + rng.normal(0, 0.5, room.shape) for at in moments(snippets)]
        for at, picture in zip(moments(snippets), pictures, strict=True):
            if 0 <= (left := (at - enters) // 2) < 32:
                picture[8:28, left : left + 4] = 30
        return Identity(str(enters), trace_of([p.astype(np.uint8) for p in pictures], snippets))

    videos = [filmed(enters) for enters in range(0, snippets, snippets // 10)]
    assert list(map(KnownVideos(videos).same_as, videos)) == [{number} for number in range(10)]


@pytest.mark.parametrize(("starts_s", "subsets"), [([0], {}), ([0, 7], {"15": "training"})])
def test_without_traces_another_file_needs_the_name_and_two_starts(videos, starts_s, subsets):
    stored = {"training": {"15": {"content_id": "a", "starts_s": starts_s, "group": "Alice"}}}
    record = SplitRecord.from_json(stored | {"validation": {}, "grouped_by": "person"})
    falls = tuple(Action("fall", start_s, start_s + 2) for start_s in starts_s)
    new = [dataclasses.replace(videos[0], name=name, actions=falls) for name in ("15", "16")]
    assert record.subsets(new, {"15": Identity("b"), "16": Identity("c")}) == subsets
    assert "Alice" not in json.dumps(record.to_json())


@pytest.mark.parametrize("ids", [(None, None), ("a", "b")], ids=["format 1", "not detected"])
def test_without_content_ids_a_renamed_video_is_known_by_its_labels(videos, ids):
    record = SplitRecord(*([Identity(ids[n]).labelled(videos[n])] for n in range(2)))
    renamed = [dataclasses.replace(video, name=f"new {video.name}") for video in videos]
    assert record.subsets(renamed, {}) == {"new box_0": "training", "new box_1": "validation"}


def test_without_a_record_only_what_the_labels_hold_out_is_scored(
    found, footage, videos, tmp_path, caplog
):
    write_results(
        old := tmp_path / "old.json", dataclasses.replace(read_results(found), split=None)
    )
    labels = shutil.copy(footage / "labels.csv", tmp_path / "labels.csv")
    figures = evaluate(labels, old)
    assert figures["actions"] == actions(videos[5:]) and "do not say which" in figures["caveat"]
    assert evaluate(write_labels(labels, videos), old) is None
    assert "Export its run again" in caplog.text
    assert "only if the labels have not changed" in evaluate(labels, old, subset="val")["caveat"]
    assert evaluate(labels, old, subset="all")["actions"] == actions(videos)


def test_classes_that_differ_in_case_are_one(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("video,start,end,label\na,0,5,Sitting")
    events = [Event("sitting", 0.9, 0, 5), Event("sitting", 0.1, 7, 9)]
    write_results(tmp_path / "found.json", Results({"a": events}, thresholds={"sitting": 0.5}))
    figures = evaluate(labels, tmp_path / "found.json")
    assert (list(figures["classes"]), figures["average_map"], figures["precision"]) == (
        ["Sitting"],
        1,
        1,
    )
