import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import ssn
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ssn_tf
from ssn_tf import train
from ssn_tf.core.flags import parse_flags
from ssn_tf.run.folder import RunFolder
from ssn_tf.scoring.intervals import Bootstrap
from ssn_tf.scoring.metrics import Precisions
from ssn_tf.training.config import TrainConfig
from ssn_tf.training.fusion import best_fusion, fusion_for_any_camera
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

pytestmark = pytest.mark.slow

TWO = "rgb", "difference"
QUICK = {"image_size": 32, "steps": 3, "views": 2, "streams": "difference", "offline_model": False}


def validation_map(run):
    return json.loads((run / "validation.json").read_bytes())["stream"]["average_map"]


def test_a_run_learns_and_keeps_its_logs_checkpoints_and_flags(run):
    assert validation_map(run) > 0.85
    assert (
        "loss/total" in EventAccumulator(str(*run.glob("logs/dense-*"))).Reload().Tags()["tensors"]
    )
    assert list(run.glob("checkpoints/*/ckpt-250.index"))
    resolved = parse_flags(train.Options, [f"--flagfile={run / 'train.flags'}", "--seed=7"])
    manifest = json.loads((run / "run.json").read_bytes())
    assert resolved.snippet_rate == manifest["sampling"]["rate_hz"]
    assert (
        round(resolved.look_ahead_s * resolved.snippet_rate) == manifest["geometry"]["look_ahead"]
    )
    assert (resolved.steps, resolved.seed) == (250, 7)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("configs/*.flags")))
def test_a_recipe_needs_only_paths(path):
    paths = [
        "--annotations=a.csv",
        "--features=f" if "signals" in path.name else "--videos=v",
        "--run=r",
    ]
    config = parse_flags(train.Options, [f"--flagfile={path}", *paths])
    assert any(getattr(config, name) != value for name, value in vars(TrainConfig()).items())


def test_the_motion_recipe_encodes_and_exports_the_difference_alone(footage, tmp_path):
    recipe = Path(__file__).parents[1] / "configs/motion.flags"
    flags = {"flagfile": recipe, "image_size": 32, "views": 1, "steps": 3, "snippet_rate": 4}
    run = ssn_tf.fit(footage / "labels.csv", videos=footage / "videos", run=tmp_path / "r", **flags)
    assert [branch.modality for branch in run.model.branches] == ["difference"]
    assert run.export(tmp_path / "bundle", precisions=["fp32"]).bundle.image_shape == (32, 32, 3)


@pytest.mark.parametrize(
    ("modalities", "maps", "noise", "expected"),
    [
        pytest.param(TWO, [60, 66, 70, 68, 50, 40], 0.5, (0.35, 0.65), id="both help"),
        pytest.param(TWO, [60, 66, 70, 68, 50, 40], 5, (0.2, 0.8), id="the same, but noise"),
        pytest.param(TWO, [70, 70.3, 70.2, 70, 60, 50], 0.1, (0, 1), id="not worth it"),
        pytest.param(TWO, [72, 70, 70, 70, 60, 50], 5, (0.2, 0.8), id="not dropped for noise"),
        pytest.param(TWO[::-1], [40, 40, 75, 40, 70, 70], 0.1, (0, 1), id="a lone peak"),
        pytest.param((*TWO, "flow"), [1, 2, 6, 9, 6, 1], 0.1, (0.5, 0.25, 0.25), id="three"),
        pytest.param((*TWO, "subject"), [1, 2, 3, 4, 9, 99], 0.1, (0.75, 0.125, 0.125), id="kept"),
    ],
)
def test_the_fusion_leaves_the_usual_one_only_beyond_noise(modalities, maps, noise, expected):
    by_share, rng = (
        dict(zip((0, 0.2, 0.35, 0.5, 0.75, 1), maps, strict=True)),
        np.random.default_rng(0),
    )

    def mean_ap(fusion):
        value = np.array([by_share[fusion[modalities.index("rgb")]]])
        resampled = rng.normal(value, noise, (400, 1))
        return Precisions(value / 100, resampled / 100, 100, Bootstrap("video", 20, {}, None))

    assert best_fusion(mean_ap, modalities) == expected


@pytest.mark.parametrize(
    ("loss", "noise", "gain_elsewhere", "is_alone"),
    [
        pytest.param(2, 1, 15, True, id="a little here for much elsewhere"),
        pytest.param(2, 1, 2, False, id="for little elsewhere"),
        pytest.param(7, 1, 50, False, id="one fixed room"),
        pytest.param(0, 5, 50, False, id="too few videos to know"),
        pytest.param(0, 1, 0, True, id="as good, and cheaper"),
    ],
)
def test_the_whole_picture_is_dropped_only_at_little_cost(loss, noise, gain_elsewhere, is_alone):
    rng, mixed, alone = np.random.default_rng(0), (0.2, 0.4, 0.4), (0, 0, 1)

    def mean_ap(fusion):
        value = np.array([70 - loss * (fusion == alone)])
        resampled = rng.normal(value, noise, (400, 1))
        return Precisions(value / 100, resampled / 100, 100, Bootstrap("video", 20, {}, None))

    elsewhere = {mixed: 0.4, alone: 0.4 + gain_elsewhere / 100}
    chosen = fusion_for_any_camera(mixed, mean_ap, elsewhere.get, (*TWO, "subject"))
    assert chosen == (alone if is_alone else mixed)


def test_a_finished_run_is_replaced_only_on_request(run, footage, tmp_path, caplog, capsys):
    copy = shutil.copytree(run, tmp_path / "run")
    flags = {"annotations": footage / "labels.csv", "shards": copy / "shards", "run": copy}
    assert ssn("train", **flags) == 1
    assert "holds a finished run" in caplog.text
    assert ssn("train", **flags, overwrite=True, snippet_rate=3) == 1
    assert "which the flags contradict" in caplog.text
    assert validation_map(copy) == validation_map(run)
    assert ssn("train", **flags, overwrite=True, steps=2, views=2, offline_model=False) == 0
    assert validation_map(copy) < validation_map(run)
    assert "Average mAP" in capsys.readouterr().out


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("place", ["ssn_tf.training.validate.calibrate", "shutil.copyfile"])
def test_a_run_that_is_being_replaced_is_whole_at_any_moment(
    footage, tmp_path, monkeypatch, caplog, scheme, place
):
    def interrupt(*given):
        if "copyfile" not in place or given[0].name == "snippets.npy":
            raise KeyboardInterrupt
        copyfile(*given)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run, copyfile = f"{scheme}{tmp_path}/run", shutil.copyfile
    flags = {"annotations": footage / "labels.csv", "videos": footage / "videos", "run": run}
    flags |= QUICK | {"snippet_rate": 2, "views": 1}
    assert ssn("train", **flags, channels=8) == 0
    report = (tmp_path / "run/report.html").read_bytes()
    with monkeypatch.context() as patched:
        patched.setattr(place, interrupt)
        assert ssn("train", **flags, channels=4, overwrite=True) == 130
    is_new_whole = "copyfile" in place
    assert ssn_tf.Run.load(run).model.state_shape[-1] == (4 if is_new_whole else 8)
    assert is_new_whole or (tmp_path / "run/report.html").read_bytes() == report
    assert ssn("train", **flags, channels=4, overwrite=True) == 0
    assert is_new_whole or "Dense step: already finished" in caplog.text
    assert ssn_tf.Run.load(run).model.state_shape[-1] == 4
    assert not [path for path in tmp_path.glob("run/.next/**/*") if path.is_file()]
    assert "--channels=4" in (tmp_path / "run/train.flags").read_text()


def test_the_model_is_saved_though_its_report_fails(footage, tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise OSError("The disk is full.")

    monkeypatch.setattr("ssn_tf.training.fit.write_report", fail)
    data = {"videos": footage / "videos", "run": tmp_path, "snippet_rate": 2}
    assert ssn_tf.fit(footage / "labels.csv", **data, **QUICK).validation
    assert "saved, but not its report. The disk is full." in caplog.text


def test_a_folder_of_other_work_is_not_trained_over(footage, tmp_path, caplog):
    (tmp_path / "logs").mkdir()
    data = {"annotations": footage / "labels.csv", "videos": footage / "videos"}
    assert ssn("train", **data, run=tmp_path, overwrite=True) == 1
    assert "training would replace its logs" in caplog.text


@pytest.mark.parametrize("name", ["report.html", "held_out.json"])
def test_a_users_file_inside_an_unfinished_run_is_kept(footage, tmp_path, caplog, name):
    RunFolder(tmp_path).begin()
    (tmp_path / name).write_text("mine")
    data = {"annotations": footage / "labels.csv", "videos": footage / "videos"}
    assert ssn("train", **data, run=tmp_path, **QUICK) == 1
    assert "may hold someone's work" in caplog.text and (tmp_path / name).read_text() == "mine"


def test_an_interrupted_run_cannot_be_exported(footage, tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ssn_tf.training.validate.calibrate", interrupt)
    data = {"annotations": footage / "labels.csv", "videos": footage / "videos"}
    assert ssn("train", **data, run=tmp_path, snippet_rate=2, **QUICK) == 130
    assert ssn("export", run=tmp_path, output=tmp_path / "bundle") == 1
    assert "not a finished run" in caplog.text
    monkeypatch.undo()
    assert ssn("train", **data, run=tmp_path, snippet_rate=2, **QUICK) == 0
    assert "Dense step: already finished" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param("long,0,3,x", id="one video, one class, no background"),
        pytest.param("long,1,1.001,x\ntiny,,,", id="no candidate is positive"),
        pytest.param("tiny,0,0.05,x", id="shorter than a snippet"),
    ],
)
def test_the_least_data_goes_the_whole_way(tmp_path, rows):
    write_video(tmp_path / "videos/long.mp4", Scene.random(0, 3).pictures(20), 20)
    write_video(tmp_path / "videos/tiny.mp4", Scene.random(0, 0.05).pictures(20), 20)
    (tmp_path / "labels.csv").write_text(f"video,start,end,label\n{rows}")
    data = {"annotations": tmp_path / "labels.csv", "videos": tmp_path / "videos"}
    flags = QUICK | {"streams": "subject", "offline_model": rows.startswith("tiny")}
    assert ssn("train", **data, run=tmp_path / "run", snippet_rate=4, **flags) == 0
    assert ssn("export", run=tmp_path / "run", output=tmp_path / "bundle") == 0
    detector = ssn_tf.Detector.load(tmp_path / "bundle")
    for name, duration_s in [("long", 3), ("tiny", 0.05)]:
        for event in detector.detect(tmp_path / f"videos/{name}.mp4", min_score=0):
            assert 0 <= event.start_s < event.end_s <= event.emitted_s <= duration_s + 1e-6


def test_mirrored_views_do_not_confuse_left_with_right(tmp_path):
    rng, rows = np.random.default_rng(0), ["video,start,end,label"]
    for video in range(4):
        x = []
        for side in rng.permutation(["left", "right"] * 5):
            x += [-99] * rng.integers(5, 20)
            rows.append(f"{video},{len(x) / 10},{len(x) / 10 + 1.2},{side}")
            x += np.linspace(0, 64, 12)[:: 1 if side == "right" else -1].astype(int).tolist()
        blank = np.full((64, 64, 3), 60, np.uint8)
        pictures = (cv2.circle(blank.copy(), (at, 32), 10, (255, 255, 255), -1) for at in x + x[:5])
        write_video(tmp_path / f"videos/{video}.mp4", pictures, 10)
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    data = {"annotations": tmp_path / "labels.csv", "videos": tmp_path / "videos"}
    flags = {**QUICK, "image_size": 64, "steps": 300, "snippet_rate": 10, "folds": 1}
    assert ssn("train", **data, run=tmp_path / "run", **flags) == 0
    assert validation_map(tmp_path / "run") > 0.95


def test_golf_swings_are_found_on_any_camera(shared, tmp_path, capsys):
    labels, videos = shared / "golf/labels.csv", shared / "golf/videos"
    quick = {"views": 1, "streams": "subject", "offline_model": False}
    assert ssn("train", annotations=labels, videos=videos, run=tmp_path / "run", **quick) == 0
    assert "as other cameras might film them" in capsys.readouterr().out
    run = ssn_tf.Run.load(tmp_path / "run")
    assert min(x["average_map"] for x in run.validation["stream"]["other_cameras"].values()) > 0.6
    detector = run.export(tmp_path / "bundle", precisions=["fp32"], validation_snippets=1)
    names = [video.name for video in run.dataset.validation]
    found = {name: detector.detect(videos / f"{name}.mp4", mode="stream") for name in names}
    scores = ssn_tf.score(labels, found, subset="validation").figures
    assert scores["average_map"] >= 0.85
    assert scores["median_delay_s"] <= 0.5
