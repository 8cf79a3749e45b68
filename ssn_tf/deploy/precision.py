"""Adds the encoder's lower precisions to a bundle, if they keep its accuracy."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx

from ssn_tf.core.errors import InputError, log, progress
from ssn_tf.core.iterators import prefetched
from ssn_tf.core.segments import Event
from ssn_tf.data.dataset import Dataset, VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.data.validation import Validation
from ssn_tf.deploy.graphs import offline_function, temporal_function
from ssn_tf.deploy.quantise import calibrate, to_float16, to_int8
from ssn_tf.model.ssn import SSN
from ssn_tf.run.saved import SavedRun
from ssn_tf.runtime.backends import BATCH, OnnxRuntimeBackend
from ssn_tf.runtime.bundle import ENCODERS, PRECISIONS, Bundle, Precision, Variant
from ssn_tf.runtime.layout import MODES, HeadLayout, Mode
from ssn_tf.runtime.postprocess import find_events
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.responses import Chunk, SnippetEncoder, respond, respond_offline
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
    offline_graph: Any
    state_shape: tuple[int, int]
    layout: HeadLayout

    @classmethod
    def of(cls, model: SSN, like: HeadLayout) -> "_Heads":
        twin = model.twin()
        return cls(
            temporal_function(model).get_concrete_function(),
            twin and offline_function(twin).get_concrete_function(),
            model.state_shape,
            model.layout_like(like),
        )

    def respond(self, features: Sequence[Chunk]) -> dict[Mode, list[Chunk]]:
        def step(rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs = self.graph(rows, state)
            return outputs["responses"].numpy(), outputs["next_state"].numpy()

        def run(rows: np.ndarray) -> np.ndarray:
            return self.offline_graph(rows)["responses"].numpy()

        streamed = offline = list(respond(features, step, self.state_shape))
        if self.layout.offline:
            offline = list(respond_offline(features, run, self.layout.offline.reach))
        return {"stream": streamed, "offline": offline}


def _unseen_heads(run: SavedRun, dataset: Dataset) -> dict[str, _Heads]:
    """For each held-out video, those that did not learn from it."""
    unseen = zip(run.folds or [run.model], run.fold_layouts or [run.layout], strict=True)
    heads = [_Heads.of(model.pruned(), layout) for model, layout in unseen]
    index = dataset.fold_indices
    return {video.name: heads[index.get(video.name, 0)] for video in dataset.held_out}


def _why_unscorable(dataset: Dataset) -> str:
    if not any(video.labels.actions for video in dataset.held_out):
        return "no held-out video has an action to score it on"
    for path in (cast(Shard, video.source).path for video in dataset.videos):
        with contextlib.suppress(InputError, OSError):
            if path.is_file():
                continue
        return "the run's shards, which it is scored on, are gone or out of reach"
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
            responses[video.name] = heads[video.name].respond(list(features))
        if precision != "fp32":
            error = np.max(list(encoder_errors(backend, bundle, Reference.load(bundle)).values()))
            allowed = np.maximum(_LEAST_TOLERANCE[precision], _DEVICE_ALLOWANCE[precision] * error)
            variant = dataclasses.replace(variant, tolerance=float(allowed))

    def events(mode: Mode, video: VideoRecord) -> Iterator[Event]:
        layout = heads[video.name].layout
        return find_events(responses[video.name][mode], layout, mode, WHOLE_CURVE_SCORE)

    def warnings(threshold: float, video: VideoRecord) -> Iterator[Event]:
        settings = heads[video.name].layout, variant.thresholds["stream"], threshold
        streamed = responses[video.name]["stream"]
        for origin_s, chunks in itertools.groupby(streamed, lambda chunk: chunk.origin_s):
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
