"""`train` with no validation subset, from the labels to a draft of more."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import ssn

import ssn_tf
from ssn_tf.labels.read import read_labels
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

pytestmark = pytest.mark.slow

PEOPLE = "ppqqrr"


@pytest.fixture(scope="module")
def folder(once, footage):
    """With labels.csv, run/ and bundle/."""

    def make(folder):
        rows = [
            f"{video.name},{action.start_s},{action.end_s},{action.label},{person}"
            for video, person in zip(read_labels(footage / "labels.csv"), PEOPLE, strict=False)
            for action in video.actions
        ]
        folder.mkdir()
        (folder / "labels.csv").write_text("\n".join(["video,start,end,label,Person", *rows]))
        flags = {"image_size": 48, "views": 1, "steps": 150, "streams": "subject"}
        flags["offline_model"] = False
        paths = {"videos": footage / "videos", "run": folder / "run"}
        ssn_tf.fit(folder / "labels.csv", **paths, **flags).export(
            folder / "bundle", precisions=["fp32"]
        )

    return once("folds", make)


def test_every_action_is_scored_by_heads_that_never_saw_its_person(folder):
    run, videos = ssn_tf.Run.load(folder / "run"), read_labels(folder / "labels.csv")
    assert sorted(run.dataset.folds) == [[f"box_{n}", f"box_{n + 1}"] for n in (0, 2, 4)]
    figures = run.validation["stream"]
    assert (figures["actions"], figures["groups"]) == (sum(len(v.actions) for v in videos), 3)
    low, high = figures["intervals"]["average_map"]
    assert low < figures["average_map"] <= high and figures["average_map"] > 0.6
    assert figures["minutes"] == pytest.approx(2, abs=0.01)
    page = (folder / "run/report.html").read_text()
    assert 'id="preview-0"' in page and "footage/" not in page  # A link would name two folders.
    # Export scores each video with its own fold's heads too.
    variant = ssn_tf.Detector.load(folder / "bundle").bundle.variant("fp32")
    assert variant.average_map["stream"] == pytest.approx(figures["average_map"], abs=0.01)
    again = ssn_tf.score(folder / "labels.csv", folder / "run/held_out.json").figures
    assert again["average_map"] == pytest.approx(figures["average_map"], abs=1e-3)
    assert (again["recall"], again["false_events"]) == (figures["recall"], figures["false_events"])


def test_the_bundle_has_learnt_from_every_video(folder, footage):
    detector = ssn_tf.Detector.load(folder / "bundle")
    assert len(ssn_tf.Run.load(folder / "run").model.branches) == 3
    found = {f"box_{n}": detector.detect(footage / f"videos/box_{n}.mp4") for n in (0, 7)}
    assert ssn_tf.score(footage / "labels.csv", found, subset="test").average_map > 0.6
    with pytest.raises(ssn_tf.InputError, match=r"open report\.html"):
        ssn_tf.score(folder / "labels.csv", found)


@pytest.mark.parametrize("level", [0, 90, 255])
def test_an_empty_picture_is_no_event(folder, level):
    frames = (
        np.random.default_rng(0).normal(level, 2, (100, 48, 48, 3)).clip(0, 255).astype("uint8")
    )
    assert ssn_tf.Detector.load(folder / "bundle").detect(frames, fps=10, min_score=0.1) == []


def test_a_draft_keeps_the_groups_and_asks_for_new_ones(folder, footage, tmp_path, caplog):
    videos, draft = [footage / f"videos/box_{n}.mp4" for n in (0, 2, 7)], tmp_path / "draft.csv"
    labels = folder / "labels.csv"
    assert ssn("detect", *videos, model=folder / "bundle", annotations=labels, output=draft) == 0
    rows = csv.DictReader(draft.read_text("utf-8-sig").splitlines())
    expected = {"box_0": "p", "box_2": "q", "box_7": ""}
    assert {row["video"]: row["person"] for row in rows} == expected
    assert ssn("check", annotations=draft) == 1 and "no person for box_7" in caplog.text


def test_a_class_that_one_fold_lacks_is_still_found(tmp_path):
    rng, rows = np.random.default_rng(0), ["video,start,end,label"]
    for name, labels in {"a": "xxxx", "b": "xyxy"}.items():
        features = rng.normal(0, 0.2, (160, 2))
        for number, label in enumerate(labels):
            features[40 * number + 10 : 40 * number + 25, "xy".index(label)] += 1
            rows.append(f"{name},{40 * number + 10},{40 * number + 25},{label}")
        np.save(tmp_path / f"{name}.npy", features)
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    flags = {
        "features": tmp_path,
        "snippet_rate": 1,
        "steps": 100,
        "channels": 8,
        "learning_rate": 0.02,
    }
    run = ssn_tf.fit(tmp_path / "labels.csv", run=tmp_path / "run", **flags)
    figures = json.loads((tmp_path / "run/validation.json").read_bytes())["stream"]
    assert figures["classes"]["y"]["recall"] == 0
    events = run.export(tmp_path / "bundle").detect(tmp_path / "b.npy", min_score=0.25)
    assert [event.label for event in events] == [*"xyxy"]


QUICK = {"image_size": 32, "steps": 2, "views": 1, "streams": "difference", "offline_model": False}


@pytest.mark.parametrize("subsets", ["", "ttvvv"], ids=["folds", "subsets"])
def test_a_video_under_two_names_stays_on_one_side(tmp_path, caplog, subsets):
    rows, spelt = ["video,start,end,label,subset"], {"t": "training", "v": "validation"}
    for number, (name, seed) in enumerate({"a": 0, "b": 1, "c": 2, "copy": 0, "re": 1}.items()):
        scene, fps = Scene.random(seed, 6), 10 if name == "re" else 20
        write_video(tmp_path / f"videos/{name}.mp4", scene.pictures(fps), fps)
        subset = spelt.get(subsets[number : number + 1], "")
        rows += [f"{name},{start},{end},act,{subset}" for _, start, end in scene.actions]
    shutil.copy(tmp_path / "videos/a.mp4", tmp_path / "videos/copy.mp4")
    (labels := tmp_path / "labels.csv").write_text("\n".join(rows))
    assert ssn("check", annotations=labels, videos=tmp_path / "videos") == 0
    assert "a and copy." in caplog.text
    dataset = ssn_tf.fit(labels, videos=tmp_path / "videos", run=tmp_path / "run", **QUICK).dataset
    assert "a and copy, b and re." in caplog.text
    if subsets:
        assert [video.name for video in dataset.validation] == ["c"]
    else:
        assert sorted(dataset.folds) == [["a", "copy"], ["b", "re"], ["c"]]


def test_a_fold_knows_nothing_of_its_held_out_labels(tmp_path):
    """Only b has a long action, short pauses, and two classes at once."""
    apart = [(label, 20 * n, 20 * n + 8) for n, label in enumerate("xyxyxy")]
    odd = [(label, 12 * n, 12 * n + 8) for n in range(5) for label in "xy"] + [("x", 70, 110)]
    rows = ["video,start,end,label"]
    for seed, (name, actions) in enumerate({"a": apart, "b": odd}.items()):
        write_video(tmp_path / f"videos/{name}.mp4", Scene.random(seed, 120).pictures(1), 1)
        rows += [f"{name},{start},{end},{label}" for label, start, end in actions]
    (labels := tmp_path / "labels.csv").write_text("\n".join(rows))
    run = ssn_tf.fit(
        labels, videos=tmp_path / "videos", run=tmp_path / "r", snippet_rate=1, **QUICK
    )
    unseen = run.fold_layouts[run.dataset.fold_indices["b"]]
    assert (unseen.anchors.longest, run.layout.anchors.longest) == (10, 50)
    assert (unseen.bouts.pauses, run.layout.bouts.pauses) == ([5, 5], [2, 2])
    assert (unseen.relations.coinciding, run.layout.relations.coinciding) == ((), (("x", "y"),))
    assert len(run.model.branches) == 1  # One more fit, since the folds' heads would not agree.
