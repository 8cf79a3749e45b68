"""The paper's recipe and its switches, the whole way from videos to events."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import assert_engines_build, needs_rtx, ssn, write_scenes

from ssn_tf import Detector
from ssn_tf.api import Run
from ssn_tf.model.backbones import find_weights
from ssn_tf.model.pretrained import load_encoder

pytestmark = pytest.mark.slow

CONFIGS = Path(__file__).parents[1] / "configs"
QUICK = {"training": "sparse", "streams": "difference", "sparse_steps": 2, "sparse_batch_size": 8}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    write_scenes(folder, ["training", "training", "validation"], duration_s=10)
    return {"annotations": folder / "labels.csv", "videos": folder / "videos"}


@pytest.fixture(scope="module")
def small(data, tmp_path_factory):
    return {**data, **QUICK, "shards": tmp_path_factory.mktemp("shards"), "image_size": 32}


def was_tuned(encoder, name, weights=None):
    first = load_encoder(name, weights or find_weights(name), encoder.input_shape[1:], "first")
    pairs = list(zip(encoder.weights, first.weights, strict=True))
    assert all(np.array_equal(now, then) for now, then in pairs if not now.trainable)
    return any(not np.array_equal(now, then) for now, then in pairs)


@pytest.fixture(scope="module")
def narrow_inception(tmp_path_factory):
    """With a quarter of each layer's channels. Exporting two whole ones takes 10 GB."""
    weights = safetensors.numpy.load_file(find_weights("inception_v3"))
    narrow = {
        name: value[
            tuple(slice(size // 4 if size > 3 else size) for size in value.shape[:2])
        ].copy()
        for name, value in weights.items()
        if value.ndim
    }
    safetensors.numpy.save_file(narrow, path := tmp_path_factory.mktemp("narrow") / "a.safetensors")
    return path


@pytest.fixture(scope="module")
def anet(data, narrow_inception, tmp_path_factory):
    """A run of anet.flags, and its bundle. TAG would take two more Inceptions."""
    run, bundle = (tmp_path_factory.mktemp("anet") / name for name in ("run", "bundle"))
    sizes = {"image_size": 75, "proposals": "sliding", "sparse_batch_size": 8, "sparse_steps": 2}
    sizes["encoder_weights"] = narrow_inception
    assert ssn("train", flagfile=CONFIGS / "anet.flags", **data, run=run, **sizes) == 0
    with pytest.MonkeyPatch.context() as patched:  # After two steps, its mAP is mere chance.
        patched.setattr("ssn_tf.deploy.precision._why_unfit", lambda *_: None)
        patched.setattr("ssn_tf.deploy.precision._CALIBRATION_SNIPPETS", 8)
        patched.setattr("ssn_tf.deploy.quantise._SHARES_IN_INT8", [1])
        assert ssn("export", run=run, output=bundle) == 0
    return run, bundle


def test_anet_flags_train_export_and_detect(anet, narrow_inception, data):
    run, bundle = anet
    encoders = Run.load(run).model.encoders
    assert [encoder.input_shape[-1] for encoder in encoders] == [3, 10]
    assert was_tuned(encoders[1], "inception_v3", narrow_inception)
    assert Detector.load(bundle).detect(data["videos"] / "box_2.mp4", min_score=0)


def test_tag_goes_into_the_bundle_for_offline_mode(small, data, tmp_path):
    run, bundle, found = (tmp_path / name for name in ("run", "bundle", "found.json"))
    assert ssn("train", **small, run=run) == 0
    assert ssn("export", run=run, output=bundle, precisions="fp32") == 0
    assert len(Run.load(run).model.encoders) == 2  # SSN's, and the actionness classifier's.
    assert (
        ssn("evaluate", annotations=data["annotations"], detections=run / "tag_proposals.json") == 0
    )

    assert ssn("detect", data["videos"] / "box_2.mp4", model=bundle, min_score=0, output=found) == 0
    offline = json.loads(found.read_bytes())["results"]["box_2"]
    assert offline and {event["emitted"] for event in offline} == {10}
    streamed = Detector.load(bundle).detect(
        data["videos"] / "box_2.mp4", mode="stream", min_score=0
    )
    assert min(event.emitted_s for event in streamed) < 5


@needs_rtx
def test_the_papers_two_streams_build_in_each_precision(anet):
    assert_engines_build(anet[1])


def test_end_to_end_and_then_dense_learns(footage, tmp_path):
    data = {"annotations": footage / "labels.csv", "videos": footage / "videos", "run": tmp_path}
    sparse = {**QUICK, "training": "sparse,dense", "proposals": "sliding", "sparse_steps": 30}
    assert (
        ssn("train", **data, **sparse, image_size=64, views=1, steps=200, offline_model=False) == 0
    )
    run = Run.load(tmp_path)
    assert was_tuned(run.model.encoders[0], "mobilenetv3_small")
    assert run.model.branches[0].causal and run.layout.candidates == "grid"
    assert json.loads((tmp_path / "validation.json").read_bytes())["stream"]["average_map"] > 0.7


def test_what_is_finished_is_skipped_and_max_pooling_is_not_exported(
    small, tmp_path, monkeypatch, caplog
):
    def interrupt(*_):
        raise KeyboardInterrupt

    flags = {**small, "run": tmp_path, "end_to_end": False, "views": 1}
    with monkeypatch.context() as patched:
        patched.setattr("ssn_tf.training.validate.calibrate", interrupt)
        assert ssn("train", **flags) == 130
    caplog.clear()
    monkeypatch.setattr("ssn_tf.training.sparse.tag_proposals", interrupt)
    assert ssn("train", **flags, pooling="max", pyramid=1, context=False, overwrite=True) == 0
    assert "actionness, difference: already finished" in caplog.text
    assert "ssn, difference: 2 steps" in caplog.text
    [shared] = Run.load(tmp_path).model.encoders
    assert not was_tuned(shared, "mobilenetv3_small")
    assert ssn("export", run=tmp_path, output=tmp_path / "bundle") == 1
    assert "pools by maximum, which cannot be reordered" in caplog.text


def test_proposals_from_a_file_with_one_classifier_and_no_regression(small, tmp_path, caplog):
    proposals, run, bundle = tmp_path / "proposals.json", tmp_path / "run", tmp_path / "bundle"
    spans = [[1.0, 2.5], [6.0, 7.0], [9.0, 99.0]]
    entries = {f"box_{n}.mp4": [{"segment": span, "score": 1} for span in spans] for n in range(3)}
    flags = {**small, "run": run, "proposal_file": proposals, "classifiers": 1, "regression": False}
    proposals.write_text(json.dumps({"results": {"box_0": []}}))
    assert ssn("train", **flags) == 1
    assert "has no proposals for box_1, box_2" in caplog.text
    proposals.write_text(json.dumps({"results": entries}))
    assert ssn("train", **flags) == 0
    assert ssn("export", run=run, output=bundle, precisions="fp32") == 0

    video, found = small["videos"] / "box_2.mp4", tmp_path / "found.json"
    assert (
        ssn("detect", video, model=bundle, proposal_file=proposals, min_score=0, output=found) == 0
    )
    segments = {
        tuple(event["segment"]) for event in json.loads(found.read_bytes())["results"]["box_2"]
    }
    assert segments == {(1, 2.5), (6, 7), (9, 10)}
    assert len(Detector.load(bundle).detect(video, min_score=0)) > 50  # From sliding windows.
    assert ssn("detect", video, model=bundle, output=tmp_path / "found.txt") == 1
    assert "has no number for jump" in caplog.text


def test_shards_without_flow_are_refused_for_it(data, tmp_path, caplog):
    assert ssn("prepare", **data, shards=tmp_path / "shards", image_size=32) == 0
    flags = {"annotations": data["annotations"], "shards": tmp_path / "shards", "streams": "flow"}
    assert ssn("train", **flags, run=tmp_path / "run") == 1
    assert "holds no optical flow" in caplog.text
