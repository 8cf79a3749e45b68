import dataclasses
import shutil

import numpy as np
import onnx
import pytest
from helpers import assert_same_events, ssn

import ssn_tf
from ssn_tf.api import Run
from ssn_tf.deploy.bundle import export_bundle
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.self_check import self_check

pytestmark = pytest.mark.slow


def with_fusion(run, fusion):
    model, old = run.model.fused(dict(zip(run.model.modalities, fusion, strict=True))), run.layout
    return dataclasses.replace(run, model=model, layout=model.layout_like(old))


@pytest.fixture(scope="module")
def fused(run):
    """The trained run, with every modality whatever the validation chose."""
    return with_fusion(Run.load(run), (0.2, 0.3, 0.5))


@pytest.fixture(scope="module")
def all_streams(fused, tmp_path_factory):
    path = tmp_path_factory.mktemp("all_streams")
    export_bundle(fused, path, ["fp32"], 1)
    return path


class KerasBackend:
    precision, batch = "fp32", 32

    def __init__(self, model):
        self.model = model

    def encode(self, snippets):
        return self.model.encode(snippets).numpy()

    def respond(self, features, state):
        hidden, next_state = self.model.step(features, state)
        return hidden.numpy() @ self.model.response_kernel(), next_state

    def respond_offline(self, features):
        twin = self.model.twin()
        return twin.hidden(features).numpy() @ twin.response_kernel()


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_keras_savedmodel_and_onnx_give_the_same_segments(fused, all_streams, video, mode):
    on_onnx, how = Detector.load(all_streams), {"mode": mode, "min_score": 0.05}
    expected = Detector(on_onnx.bundle, KerasBackend(fused.model)).detect(video, **how)
    assert len(expected) >= 4
    for detector in (on_onnx, Detector.load(all_streams, "savedmodel")):
        assert_same_events(detector.detect(video, **how), expected)


def test_the_encoder_is_a_graph_that_runtimes_can_fuse(all_streams):
    operators = [node.op_type for node in onnx.load(all_streams / "encoder.onnx").graph.node]
    assert operators[0] == "Cast"
    assert operators.count("Transpose") <= 3
    assert "Clip" not in operators


def test_a_stream_without_weight_is_left_out(fused, tmp_path):
    export_bundle(with_fusion(fused, (0, 0, 1)), tmp_path, ["fp32"], 1)
    assert Detector.load(tmp_path).bundle.modalities == ("subject",)


def test_a_graph_that_differs_fails_and_keeps_the_old_bundle(
    run, bundle, tmp_path, monkeypatch, caplog
):
    def spoil(model):
        for node in model.graph.node:
            node.op_type = "Tanh" if node.op_type == "Sigmoid" else node.op_type

    monkeypatch.setattr("ssn_tf.model.convert.fuse_hard_sigmoids", spoil)
    output = shutil.copytree(bundle, tmp_path / "bundle")
    assert ssn("export", run=run, output=output) == 1
    assert "On onnxruntime the exported model differs from Keras" in caplog.text
    assert list(tmp_path.iterdir()) == [output]
    assert Detector.load(output).classes == ("jump", "spin", "swell")


def test_export_replaces_nothing_but_a_bundle(run, tmp_path, caplog):
    (tmp_path / "bundle.json").write_text('{"another": "tool"}')
    assert ssn("export", run=run, output=run) == ssn("export", run=run, output=tmp_path) == 1
    assert "holds files that are not a bundle's" in caplog.text


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("encoder.onnx", lambda data: data[:-1] + b"x", "encoder.onnx is missing or damaged"),
        ("bundle.json", lambda data: data[:99], "bundle.json is damaged"),
        ("bundle.json", lambda data: data.replace(b"bias", b"bios"), "bundle.json is damaged"),
        ("bundle.json", lambda data: data.replace(b'"version": 3', b'"version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_bundle_is_named(bundle, tmp_path, file, damage, message):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(ssn_tf.InputError, match=message):
        Detector.load(copy)


def test_a_bundle_holds_nothing_of_the_users_videos(run, bundle, tmp_path):
    loaded = Run.load(run)
    export_bundle(
        dataclasses.replace(loaded, snippets=255 - loaded.snippets), tmp_path, ["fp32"], 1
    )
    first, second = (dict(np.load(path / "self_check.npz")) for path in (bundle, tmp_path))
    assert len(first["snippets"]) == 8
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda pixels: pixels[..., ::-1], id="channels reversed"),
        pytest.param(lambda pixels: np.roll(pixels, 1, axis=0), id="batch out of order"),
        pytest.param(lambda pixels: np.roll(pixels, 1, axis=2), id="one pixel across"),
        pytest.param(lambda pixels: pixels & 0xFE, id="lowest bit lost"),
    ],
)
def test_the_self_check_notices_a_small_fault(all_streams, spoil):
    detector = Detector.load(all_streams)
    encode = detector.backend.encode
    detector.backend.encode = lambda pixels: encode(np.ascontiguousarray(spoil(pixels)))
    with pytest.raises(ssn_tf.InputError, match="self-check"):
        self_check(detector.backend, detector.bundle)


def test_a_run_that_keras_cannot_load_is_not_called_damaged(run, monkeypatch):
    monkeypatch.setattr("keras.saving.load_model", lambda *_: None.layers)
    with pytest.raises(ssn_tf.InputError, match=r"is whole, but Keras .* cannot load it"):
        Run.load(run)
