"""Adds the encoder's lower precisions to a bundle, if they keep its accuracy.

The precision is written into the graph, which is the only place where TensorRT 11 looks.
"""

import contextlib
import copy
import dataclasses
import functools
import itertools
import tempfile
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
from onnx.numpy_helper import to_array
from onnxruntime.quantization import quantize_static
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from ssn_tf.core.errors import InputError, log, progress
from ssn_tf.core.iterators import prefetched
from ssn_tf.core.segments import Event
from ssn_tf.data.dataset import Dataset, VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.data.validation import Validation
from ssn_tf.deploy.graphs import temporal_function
from ssn_tf.run.saved import SavedRun
from ssn_tf.runtime.backends import BATCH, OnnxRuntimeBackend, onnx_session
from ssn_tf.runtime.bundle import ENCODERS, PRECISIONS, Bundle, Precision, Variant
from ssn_tf.runtime.layout import MODES, HeadLayout, Mode
from ssn_tf.runtime.postprocess import Chunk, SnippetEncoder, find_events, respond
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.self_check import Reference, encoder_errors
from ssn_tf.scoring.metrics import Precisions, score_starts
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.video.sampling import Sampling, make_snippets

_LARGEST_LOSS = {"fp16": 0.01, "int8": 0.02}  # Of average mAP, in either mode.
_LARGEST_NOISE = 0.05
_CALIBRATION_SNIPPETS = 128
_START_THRESHOLDS = (0.99, 0.97, 0.94, 0.9, 0.8, 0.65)  # Of equally good ones, the first.

# A device rounds in other places than onnxruntime does, so it is allowed this many times the error.
_DEVICE_ALLOWANCE = {"fp16": 4.0, "int8": 2.0}
_LEAST_TOLERANCE = {"fp16": 0.1, "int8": 0.25}
_LOOSEST_TOLERANCE = 0.7  # Much past this, an engine that mixed up its snippets would pass.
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


def add_variants(
    bundle: Bundle, run: SavedRun, precisions: Sequence[Precision], most_snippets: int
) -> Bundle:
    """Scores fp32 and each of `precisions` on held-out videos, with the encoder on onnxruntime.

    They share their thresholds: choosing again on the same videos would only follow their noise.
    """
    lower, dataset = (
        [name for name in PRECISIONS if name in precisions and name != "fp32"],
        run.dataset,
    )
    reason = _why_unscorable(dataset) if dataset else "a model for features has no encoder"
    if reason or not dataset:
        return dataclasses.replace(bundle, not_offered=dict.fromkeys(lower, reason))
    validation = Validation(dataset.held_out).within(most_snippets)
    log.info(
        f"Scoring on {len(validation.videos)} of the {len(dataset.held_out)} held-out videos: "
        f"{sum(len(video.labels.actions) for video in validation.videos)} actions in "
        f"{sum(video.source.duration_s for video in validation.videos) / 60:.1f} minutes."
    )
    score = functools.partial(_scored, validation=validation, heads=_unseen_heads(run, dataset))
    exact, exact_maps = score(bundle, "fp32")
    bundle = dataclasses.replace(bundle, variants={"fp32": exact})
    if lower:
        _write_graphs(bundle, _calibration_snippets(bundle, dataset.training), lower)
    trial = dataclasses.replace(bundle, variants=dict.fromkeys(PRECISIONS, exact)).sealed()
    for precision in lower:
        variant, maps = score(trial, precision)
        if unfit := _why_unfit(precision, variant.tolerance, maps, exact_maps):
            (bundle.path / ENCODERS[precision]).unlink()
            bundle.not_offered[precision] = unfit
        else:
            bundle.variants[precision] = variant
    return bundle.sealed()


@dataclasses.dataclass(frozen=True)
class _Heads:
    """All of a network that comes after its encoder."""

    graph: Any
    state_shape: tuple[int, int]
    layout: HeadLayout

    def respond(self, features: Iterable[Chunk]) -> list[Chunk]:
        def step(rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs = self.graph(rows, state)
            return outputs["responses"].numpy(), outputs["next_state"].numpy()

        return list(respond(features, step, self.state_shape))


def _unseen_heads(run: SavedRun, dataset: Dataset) -> dict[str, _Heads]:
    """For each held-out video, those that did not learn from it."""
    layout, index = run.layout, dataset.fold_indices
    heads = [
        _Heads(
            temporal_function(model.pruned()).get_concrete_function(),
            model.pruned().state_shape,
            model.layout(layout.classes, layout.grid, layout.anchors, layout.candidates),
        )
        for model in run.folds or [run.model]
    ]
    return {video.name: heads[index.get(video.name, 0)] for video in dataset.held_out}


def _why_unscorable(dataset: Dataset) -> str:
    if not any(video.labels.actions for video in dataset.held_out):
        return "no held-out video has an action to score it on"
    for path in (cast(Shard, video.source).path for video in dataset.videos):
        with contextlib.suppress(InputError, OSError):
            if path.is_file():
                continue
        return f"the run's shards, which it is scored on, are gone or out of reach ({path})"
    return ""


def _calibration_snippets(bundle: Bundle, videos: Sequence[VideoRecord]) -> list[np.ndarray]:
    """Every other one is from an action, where the motion is largest."""
    rng, snippets, sampling = np.random.default_rng(0), [], cast(Sampling, bundle.sampling)
    actions = [(video, span) for video in videos for span in video.actions.spans]
    for number in range(_CALIBRATION_SNIPPETS):
        if number % 2:
            video = videos[int(rng.integers(len(videos)))]
            span = np.array([0, video.source.snippets])
        else:
            video, span = actions[rng.integers(len(actions))]
        pair = np.clip(int(rng.uniform(*span)) - np.array([1, 0]), 0, video.source.snippets - 1)
        samples = cast(Shard, video.source).read_at(pair.tolist(), sampling.flow)
        _, last = make_snippets(samples, sampling, bundle.modalities)
        snippets.append(last.pixels[0])
    return snippets


def _why_unfit(
    precision: Precision,
    tolerance: float,
    maps: Mapping[Mode, Precisions],
    exact: Mapping[Mode, Precisions],
) -> str | None:
    """A small loss counts only if it is beyond the videos' noise. A large one always does."""
    for mode, before in exact.items():
        after, interval = maps[mode].average, maps[mode].gain_over(before)
        is_noise = interval and interval[1] >= 0
        if before.average - after > (_LARGEST_NOISE if is_noise else _LARGEST_LOSS[precision]):
            return f"its average mAP is {after:.1%} against {before.average:.1%}, in {mode} mode"
    if not tolerance <= _LOOSEST_TOLERANCE:
        return "it differs from Keras by too much for a self-check to tell a broken engine"
    return None


def _write_graphs(
    bundle: Bundle, snippets: list[np.ndarray], precisions: Sequence[Precision]
) -> None:
    model = onnx.load(bundle.path / ENCODERS["fp32"])
    seen = calibrate(model, progress("Calibrating", "snippet", snippets))
    for precision in precisions:
        if precision == "int8":
            converted = to_int8(model, seen, snippets)
        else:
            converted = to_float16(model, seen)
        onnx.checker.check_model(converted, full_check=True)
        onnx.save(converted, bundle.path / ENCODERS[precision])


def _scored(
    bundle: Bundle, precision: Precision, validation: Validation, heads: Mapping[str, _Heads]
) -> tuple[Variant, dict[Mode, Precisions]]:
    variant, responses = bundle.variant(precision), {}
    with contextlib.closing(OnnxRuntimeBackend(bundle, precision)) as backend:
        for video in progress(f"Scoring {precision}", "video", validation.videos):
            batches = prefetched(video.source.inputs(bundle.sampling, bundle.modalities), BATCH)
            features = video.chunks(map(SnippetEncoder(backend.encode), batches))
            responses[video.name] = heads[video.name].respond(features)
        if precision != "fp32":
            error = np.max(list(encoder_errors(backend, bundle, Reference.load(bundle)).values()))
            allowed = np.maximum(_LEAST_TOLERANCE[precision], _DEVICE_ALLOWANCE[precision] * error)
            variant = dataclasses.replace(variant, tolerance=float(allowed))

    def events(mode: Mode, video: VideoRecord) -> Iterator[Event]:
        return find_events(responses[video.name], heads[video.name].layout, mode, WHOLE_CURVE_SCORE)

    def warnings(threshold: float, video: VideoRecord) -> Iterator[Event]:
        settings = heads[video.name].layout, variant.thresholds["stream"], threshold
        for origin_s, chunks in itertools.groupby(responses[video.name], lambda c: c.origin_s):
            reporter = Reporter(video.name, origin_s, *settings)
            reports = (report for chunk in chunks for report in reporter.push(*chunk[:3]))
            yield from (report for report in reports if report.state == "started")

    def start_f1(threshold: float) -> float:
        chosen = validation.select(functools.partial(warnings, threshold), "stream")
        return score_starts(chosen.truth, chosen.found, chosen.bootstrap).f1

    if precision == "fp32":
        variant = dataclasses.replace(variant, start_threshold=max(_START_THRESHOLDS, key=start_f1))
    maps = {
        mode: validation.select(functools.partial(events, mode), mode).mean_ap() for mode in MODES
    }
    averages = {mode: each.average for mode, each in maps.items()}
    intervals = {mode: each.interval for mode, each in maps.items()}
    return dataclasses.replace(variant, average_map=averages, intervals=intervals), maps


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
