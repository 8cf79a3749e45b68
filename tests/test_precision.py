"""The encoder in fp16 and INT8, and what export offers."""

import dataclasses
import shutil

import numpy as np
import onnx
import pytest
from helpers import ssn
from onnx.numpy_helper import from_array, to_array
from onnx.reference import ReferenceEvaluator

from ssn_tf import Detector, InputError
from ssn_tf.api import Run
from ssn_tf.deploy import quantise
from ssn_tf.deploy.precision import add_variants
from ssn_tf.runtime.bundle import PRECISIONS, Bundle

pytestmark = pytest.mark.slow


@pytest.fixture
def exact(bundle, tmp_path):
    """A copy of the bundle, as it was before it had variants."""
    ignored = shutil.ignore_patterns("*.fp16.onnx", "*.int8.onnx")
    copy = Bundle.load(shutil.copytree(bundle, tmp_path / "bundle", ignore=ignored))
    return dataclasses.replace(copy, variants={"fp32": copy.variant("fp32")})


@pytest.mark.parametrize("name", PRECISIONS)
def test_each_precision_is_scored_passes_its_check_and_detects(bundle, footage, name, capsys):
    assert min(Bundle.load(bundle).variant(name).average_map.values()) > 0.8
    assert ssn("engine", model=bundle, backend="onnxruntime", precision=name, seconds=0) == 0
    assert f"Self-check passed on onnxruntime in {name}" in capsys.readouterr().out
    video = footage / "videos/box_7.mp4"
    found = (
        Detector.load(bundle, "onnxruntime", chosen).detect(video) for chosen in (name, "fp32")
    )
    actual, expected = ([event.label for event in events] for events in found)
    assert actual == expected


def test_the_precision_is_in_the_graph(bundle):
    for name in ("fp16", "int8"):
        graph = onnx.load(bundle / f"encoder.{name}.onnx").graph
        constants = {constant.name: to_array(constant) for constant in graph.initializer}
        assert {constant.dtype for constant in constants.values() if constant.ndim == 4} == {
            np.dtype("float16")
        }
        pairs = [node for node in graph.node if node.op_type == "QuantizeLinear"]
        assert bool(pairs) == (name == "int8")
        for node in pairs:
            scale, zero = (constants[key] for key in node.input[1:])
            assert scale.min() > 0 and zero.dtype == np.int8 and not zero.any()


def test_what_would_overflow_stays_in_float32():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (uint8[N, 1, 2, 2] snippets) => (float[N, 1, 2, 2] features) {
            x = Cast<to = 1>(snippets)
            large = Conv(x, up)
            small = Conv(large, down)
            features = Conv(small, one)
        }""")
    for node in model.graph.node:
        node.name = node.output[0]
    for name, value in {"up": 1e4, "down": 1e-4, "one": 1}.items():
        model.graph.initializer.append(from_array(np.full((1, 1, 1, 1), value, "f"), name))
    pixels = np.full((1, 1, 2, 2), 200, np.uint8)
    converted = quantise.to_float16(model, quantise.calibrate(model, pixels))
    types = {
        constant.name: to_array(constant).dtype.name for constant in converted.graph.initializer
    }
    assert types == {"up": "float32", "down": "float32", "one": "float16"}
    [features] = ReferenceEvaluator(converted).run(None, {"snippets": pixels})
    np.testing.assert_allclose(features, 200, rtol=1e-3)


def test_a_precision_that_loses_accuracy_is_not_offered(run, exact, monkeypatch):
    quantised = quantise._quantised  # Calibrated on flat grey, it clips all that moves.
    monkeypatch.setattr(
        quantise, "_quantised", lambda *given: quantised(*given[:2], [0 * given[2][0] + 116])
    )
    monkeypatch.setattr(quantise, "_SHARES_IN_INT8", [1])
    add_variants(exact, Run.load(run), ["int8"], 1).save_manifest()
    assert not (exact.path / "encoder.int8.onnx").exists()
    with pytest.raises(InputError, match=r"does not offer int8: its average mAP is \S+% against"):
        Detector.load(exact.path, precision="int8")


def test_a_run_moves_with_its_shards_and_without_them_gives_fp32_alone(run, exact, tmp_path):
    moved = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("features"))
    loaded = Run.load(moved)
    assert all(video.source.path.is_relative_to(moved) for video in loaded.dataset.videos)
    shutil.rmtree(moved / "shards")
    bundle = add_variants(exact, loaded, PRECISIONS, 1)
    assert list(bundle.variants) == ["fp32"] and "are gone" in bundle.not_offered["fp16"]
