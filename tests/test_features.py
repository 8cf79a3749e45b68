"""Training and detecting on features that were made elsewhere."""

import json

import numpy as np
import pytest
from helpers import ssn

from ssn_tf import Detector, InputError
from ssn_tf.video.features import FeatureFile, FeatureTiming

pytestmark = pytest.mark.slow

STRIDE, WINDOW = 4, 16
TIMING = {"feature_stride": STRIDE, "feature_window": WINDOW}


def write_set(folder):
    """Videos at several frame rates. A feature is how much of a window a class fills."""
    rng, database = np.random.default_rng(0), {}
    (folder / "features").mkdir()
    for number, fps in enumerate([30, 24, 30, 15, 30, 50, 12]):
        starts = np.arange(3, 55, 9) + rng.uniform(0, 3, 6)
        spans = np.stack([starts, starts + rng.uniform(2, 5, 6)], -1)
        classes = rng.integers(2, size=6)
        frames, times_s = rng.normal(0, 0.3, (60 * fps, 3)), (np.arange(60 * fps) + 0.5) / fps
        for (start, end), label in zip(spans, classes, strict=True):
            frames[(start <= times_s) & (times_s < end), label] += 1
        rows = [frames[at : at + WINDOW].mean(0) for at in range(0, 60 * fps - WINDOW + 1, STRIDE)]
        np.save(folder / f"features/v_{number}.npy", np.float16(rows))
        actions = [
            {"label": "ab"[k], "segment": list(span)}
            for k, span in zip(classes, spans, strict=True)
        ]
        subset = "training" if number < 4 else "validation" if number < 5 else "test"
        database[number] = {"subset": subset, "fps": fps, "duration": 60, "annotations": actions}
    (folder / "labels.json").write_text(json.dumps({"database": database}))
    return {"annotations": folder / "labels.json", "features": folder / "features"}


@pytest.fixture
def data(tmp_path):
    return write_set(tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        {"steps": 150},
        {
            "training": "sparse",
            "sparse_steps": 120,
            "sparse_learning_rate": 0.05,
            "sparse_dropout": 0,
            "sparse_batch_size": 32,
        },
    ],
    ids=["dense", "sparse"],
)
def test_features_go_the_whole_way_at_frame_rates_never_seen(data, tmp_path, config, caplog):
    run, bundle, found, scores = (tmp_path / name for name in ("r", "b", "d.json", "s.json"))
    assert ssn("train", **data, **TIMING, **config, run=run) == 0
    assert ssn("export", run=run, output=bundle) == 0
    assert not (bundle / "encoder.onnx").exists()
    labels = {"annotations": data["annotations"]}
    assert ssn("detect", data["features"], model=bundle, **labels, output=found) == 0
    assert ssn("evaluate", **labels, detections=found, subset="test", output=scores) == 0
    assert json.loads(scores.read_bytes())["map"]["0.7"] > 0.8

    assert ssn("detect", data["features"] / "v_6.npy", model=bundle) == 1
    assert "its video's frame rate is needed" in caplog.text
    np.save(tmp_path / "turned.npy", np.zeros((3, 50)))
    for source, message in [("turned.npy", r"takes \[time, 3\]"), ("a.mp4", "not a .npy file")]:
        with pytest.raises(InputError, match=message):
            Detector.load(bundle).detect(tmp_path / source, fps=30)


def test_rows_at_a_rate_are_the_snippets(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(7))
    file = FeatureFile.open(tmp_path / "a.npy", FeatureTiming(6), None)
    assert file[:].ravel().tolist() == list(range(7))
    np.testing.assert_allclose(file.known_s(np.zeros(7)), np.arange(1, 8) / 6)


def test_pooled_rows_are_means_known_with_their_last_row(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(8))
    file = FeatureFile.open(tmp_path / "a.npy", FeatureTiming(6, pooled=3), None)
    np.testing.assert_allclose(file[:].ravel(), [1, 4, 20 / 3])
    np.testing.assert_allclose(file.known_s(np.zeros(3)), [0.5, 1, 8 / 6])


@pytest.mark.parametrize("fps", [10, 25, 59.94])
def test_a_row_with_a_stride_lies_at_the_middle_of_its_window(tmp_path, fps):
    np.save(tmp_path / "a.npy", (np.arange(99) * STRIDE + WINDOW / 2) / fps)
    file = FeatureFile.open(tmp_path / "a.npy", FeatureTiming(5, STRIDE, WINDOW), fps)
    middles_s = (np.arange(len(file)) + 0.5) / 5
    np.testing.assert_allclose(file[5:-5].ravel(), middles_s[5:-5], atol=1e-4)
    assert (
        file.known_s(np.zeros(len(file)))[:-5] >= middles_s[:-5] + WINDOW / 2 / fps - 1e-6
    ).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.zeros((446, 4)), "Each must be [time, D], with the same D"),
        (np.zeros((9, 2, 3)), "Features must be numbers [time, D]"),
        (np.zeros((0, 3)), "v_2.npy"),
        (np.array([{}]), "is not a whole .npy array"),
        (np.where(np.arange(446)[:, None] == 40, np.nan, [0, 0, 0]), "NaN or infinity near row 40"),
    ],
)
def test_a_bad_file_is_named(data, tmp_path, caplog, content, message):
    np.save(data["features"] / "v_2.npy", content)
    assert ssn("train", **data, **TIMING, run=tmp_path / "run") == 1
    assert "v_2.npy" in caplog.messages[-1] and message in caplog.messages[-1]


def test_a_wrong_rate_is_noticed(data, tmp_path, caplog):
    assert ssn("train", **data, snippet_rate=15, run=tmp_path / "run") == 1
    assert "the features last 0.5 times as long" in caplog.text


def test_a_model_for_video_refuses_features(bundle, data):
    with pytest.raises(InputError, match="this model takes video"):
        Detector.load(bundle).detect(data["features"] / "v_0.npy")


def test_what_was_not_labelled_is_neither_learnt_nor_scored(tmp_path):
    """The same pattern goes on past the labelled span, three times as often as inside it."""
    rows = ["video,start,end,label,subset"]
    for name, subset in {"a": "training", "b": "training", "c": "validation"}.items():
        features = np.random.default_rng(ord(name)).normal(0, 0.1, (1200, 2))
        features[np.arange(1200) % 50 >= 35, 0] += 1
        np.save(tmp_path / f"{name}.npy", features)
        rows += [f"{name},{end - 3},{end},on,{subset}" for end in range(70, 121, 10)]
        rows.append(f"{name},62,122,labelled,")
    (labels := tmp_path / "labels.csv").write_text("\n".join(rows))
    run = tmp_path / "run"
    assert (
        ssn("train", annotations=labels, features=tmp_path, snippet_rate=5, run=run, steps=150) == 0
    )
    scores = json.loads((run / "validation.json").read_bytes())["stream"]
    assert (scores["true_events"], scores["false_events"]) == (6, 0)
    assert scores["classes"]["on"]["threshold"] > 0.3  # Half the score of a certain event.


def test_an_unfinished_run_of_format_1_keeps_its_settings(data, tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ssn_tf.training.validate.calibrate", interrupt)
    then = {"steps": 2, "dropout": 0.5, "dilations": "1,2", "weight_decay": 0.05}
    later = {"states": False, "offline_model": False, "blend": 0, "feature_pooling": 1}
    assert ssn("train", **data, **TIMING, **then, **later, run=tmp_path / "run") == 130
    settings = json.loads((path := tmp_path / "run/settings.json").read_bytes())
    settings["flags"] = {
        name: text for name, text in settings["flags"].items() if name not in later
    }
    path.write_text(json.dumps(settings))
    assert ssn("train", **data, **TIMING, run=tmp_path / "run") == 130
    assert "Dense step: already finished" in caplog.text
