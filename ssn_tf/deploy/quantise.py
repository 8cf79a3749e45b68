"""Converts an encoder's ONNX graph to float16 or to INT8.

The precision is written into the graph, which is the only place where TensorRT 11 looks.
"""

import copy
import dataclasses
import tempfile
import types
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array
from onnxruntime.quantization import quantize_static
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from ssn_tf.runtime.backends import onnx_session

_LARGEST_IN_FLOAT16 = 65504 / 16  # With room for footage that calibration has not seen.
_SUMS = ("GlobalAveragePool", "ReduceMean")
_LEVELS = 127
_OPSET_OF_FLOAT16_SCALES = 19
_SHARES_IN_INT8 = (1, 0.7, 0.5, 0.35, 0.2, 0.1)  # Of the convolutions. Tried in this order.
_LARGEST_DRIFT = 0.1  # Of the features, against their spread between snippets.
_SNIPPETS_FOR_DRIFT = 24
_AS_TENSORRT_REQUIRES = {
    "ActivationSymmetric": True,
    "QuantizeBias": False,
    "AddQDQPairToWeight": True,
    "OpTypesToExcludeOutputQuantization": ["Conv"],
    "MinimumRealRange": 1e-4,  # Or a dead channel's scale would be 0 in float16.
}


@dataclasses.dataclass
class Activations:
    """What calibration has seen of one tensor."""

    positions: int
    moments: np.ndarray  # [3, channels]: the count, the sum, and the sum of squares.
    largest: float = 0.0

    @property
    def mean_squares(self) -> np.ndarray:
        return self.moments[2] / self.moments[0]

    @property
    def variances(self) -> np.ndarray:
        return self.mean_squares - (self.moments[1] / self.moments[0]) ** 2


def calibrate(model: onnx.ModelProto, snippets: Iterable[np.ndarray]) -> dict[str, Activations]:
    """Runs a float32 encoder, and watches what goes into and out of each convolution."""
    names = sorted(
        {name for node in _convolutions(model) for name in (node.input[0], *node.output)}
    )
    probe = copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, seen = onnx_session(probe.SerializeToString()), dict[str, Activations]()
    for pixels in snippets:
        for name, values in zip(names, session.run(names, {"snippets": pixels[None]}), strict=True):
            rows = values.reshape(values.shape[1], -1)
            channels, positions = rows.shape
            activations = seen.setdefault(name, Activations(positions, np.zeros((3, channels))))
            activations.largest = max(activations.largest, float(abs(rows).max()))
            activations.moments += np.full(channels, positions), rows.sum(1), (rows**2).sum(1)
    return seen


def to_float16(model: onnx.ModelProto, seen: Mapping[str, Activations]) -> onnx.ModelProto:
    """Keeps in float32 the output, the sums over a picture, and each step that could overflow."""
    large = {
        name for name, activations in seen.items() if activations.largest > _LARGEST_IN_FLOAT16
    }
    kept = [node.name for node in model.graph.node if large & {*node.input, *node.output}]
    converted = OnnxModel(
        convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, op_block_list=_SUMS, node_block_list=kept
        )
    )
    converted.remove_cascaded_cast_nodes()  # Or a tensor between two kept steps would overflow.
    converted.topological_sort()  # The casts come last, which TensorRT's parser does not allow.
    return converted.model


def to_int8(
    model: onnx.ModelProto, seen: Mapping[str, Activations], snippets: Sequence[np.ndarray]
) -> onnx.ModelProto:
    """Quantises as many convolutions as leave the features nearly as they were, hardiest first.

    The rest becomes float16. MobileNet's channels differ too much in range for most of its layers.
    """
    model = onnx.version_converter.convert_version(model, _OPSET_OF_FLOAT16_SCALES)
    kernels = {constant.name: to_array(constant) for constant in model.graph.initializer}
    noises = {
        node.name: _noise(seen[node.input[0]], kernels[node.input[1]], seen[node.output[0]])
        for node in _convolutions(model)
        if seen[node.output[0]].positions > 1 and seen[node.input[0]].largest < _LARGEST_IN_FLOAT16
    }
    hardiest = sorted(noises, key=noises.__getitem__)
    batch = {"snippets": np.stack(snippets[:_SNIPPETS_FOR_DRIFT])}
    [expected] = onnx_session(model.SerializeToString()).run(None, batch)
    for share in _SHARES_IN_INT8:
        quantised = _quantised(model, hardiest[: max(1, round(share * len(hardiest)))], snippets)
        [actual] = onnx_session(quantised.SerializeToString()).run(None, batch)
        if np.mean((actual - expected) ** 2) <= _LARGEST_DRIFT**2 * expected.var(axis=0).mean():
            break
    return to_float16(quantised, seen)


def _noise(inputs: Activations, kernel: np.ndarray, outputs: Activations) -> float:
    """The variance that rounding a convolution's input and kernel adds, against its output's."""
    from_input = (inputs.largest / _LEVELS) ** 2 * (kernel**2).sum()
    from_kernel = (_steps(kernel) ** 2).sum() * kernel[0].size * inputs.mean_squares.mean()
    return float((from_input + from_kernel) / 12 / max(outputs.variances.sum(), 1e-12))


def _quantised(
    model: onnx.ModelProto, convolutions: list[str], snippets: Sequence[np.ndarray]
) -> onnx.ModelProto:
    """Puts Q/DQ pairs on their inputs and kernels: signed and symmetric, as TensorRT requires."""
    # tf2onnx has folded what it can, so the quantiser need not advise that.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    batches = ({"snippets": pixels[None]} for pixels in snippets)
    with tempfile.TemporaryDirectory() as scratch:
        quantize_static(
            copy.deepcopy(model),
            path := Path(scratch, "int8.onnx"),
            types.SimpleNamespace(get_next=lambda: next(batches, None)),
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=convolutions,
            per_channel=True,
            extra_options=_AS_TENSORRT_REQUIRES,
        )
        return onnx.load(path)


def _steps(kernel: np.ndarray) -> np.ndarray:
    """One for each output channel."""
    return abs(kernel).max(axis=(1, 2, 3)) / _LEVELS


def _convolutions(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if node.op_type == "Conv"]
