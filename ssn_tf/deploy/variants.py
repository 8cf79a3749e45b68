"""Adds the encoder's lower precisions to a bundle, if they keep its accuracy."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np
import onnx

from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.data.corpus import timed_chunks
from ssn_tf.data.footage import Footage, LabelledShard
from ssn_tf.deploy import precision as graphs
from ssn_tf.labels.labels import inside
from ssn_tf.runtime.backends import OnnxRuntimeBackend
from ssn_tf.runtime.bundle import ENCODERS, PRECISIONS, Bundle, Precision, Variant
from ssn_tf.runtime.events import find_events, respond
from ssn_tf.runtime.prefetch import prefetched
from ssn_tf.runtime.readout import MODES
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.self_check import Reference, encoder_errors
from ssn_tf.scoring.matching import match
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, OPERATING_TIOU, score_matches
from ssn_tf.scoring.selection import WHOLE_CURVE_SCORE
from ssn_tf.scoring.starts import score_starts
from ssn_tf.scoring.thresholds import choose_thresholds
from ssn_tf.video.sampling import Sampling

_LARGEST_LOSS = {"fp16": 0.01, "int8": 0.02}  # Of average mAP, in either mode.
_CALIBRATION_SNIPPETS = 128
_START_THRESHOLDS = (0.99, 0.97, 0.94, 0.9, 0.8, 0.65)  # Of equally good ones, the first.

# A device rounds in other places than onnxruntime does, so it is allowed this many times the error.
_DEVICE_ALLOWANCE = {"fp16": 4.0, "int8": 2.0}
_LEAST_TOLERANCE = {"fp16": 0.1, "int8": 0.25}
_LOOSEST_TOLERANCE = 0.7  # Much past this, an engine that mixed up its snippets would pass.


def add_variants(
    bundle: Bundle, footage: Footage, precisions: Sequence[Precision], most_snippets: int
) -> Bundle:
    """Scores fp32 and each of `precisions` on the validation videos, through onnxruntime."""
    videos = _within(footage.validation, most_snippets)
    lower = [own for own in PRECISIONS if own in precisions and own != "fp32"]
    if reason := _why_unscorable(bundle, footage):
        return dataclasses.replace(bundle, not_offered=dict.fromkeys(lower, reason))
    if not (whole := len(videos) == len(footage.validation)):
        log.info(f"Scoring on {len(videos)} validation videos, with the thresholds from training.")
    exact = _scored(bundle, "fp32", videos, calibrates=False)
    bundle = dataclasses.replace(bundle, variants={"fp32": exact})
    _write_graphs(bundle, footage, lower)
    trial = dataclasses.replace(bundle, variants=dict.fromkeys(PRECISIONS, exact)).sealed()
    for precision in lower:
        variant = _scored(trial, precision, videos, calibrates=whole)
        if reason := _why_unfit(precision, variant, exact):
            (bundle.path / ENCODERS[precision]).unlink()
            bundle.not_offered[precision] = reason
        else:
            bundle.variants[precision] = variant
    return bundle.sealed()


def _within(videos: Sequence[LabelledShard], most_snippets: int) -> list[LabelledShard]:
    """A fixed random choice of whole videos, which has an action if any video has."""
    shuffled = [videos[index] for index in np.random.default_rng(0).permutation(len(videos))]
    counts = np.cumsum([own.shard.snippets for own in shuffled])
    with_action = next((index for index, own in enumerate(shuffled) if own.actions), 0)
    return shuffled[: max(with_action + 1, int(np.sum(counts <= most_snippets)))]


def _why_unscorable(bundle: Bundle, footage: Footage) -> str | None:
    if not bundle.takes_video:
        return "a model for features has no encoder"
    if not any(own.actions for own in footage.validation):
        return "no validation video has an action to score it on"
    if missing := footage.missing:
        return f"the run's shards, which it is scored on, are gone or out of reach ({missing})"
    return None


def _why_unfit(precision: Precision, variant: Variant, exact: Variant) -> str | None:
    for mode, before in exact.average_map.items():
        if not (after := variant.average_map[mode]) >= before - _LARGEST_LOSS[precision]:
            return f"its average mAP is {after:.1%} against {before:.1%}, in {mode} mode"
    if not variant.tolerance <= _LOOSEST_TOLERANCE:
        return "it differs from Keras by too much for a self-check to tell a broken engine"
    return None


def _write_graphs(bundle: Bundle, footage: Footage, precisions: Sequence[Precision]) -> None:
    if not precisions:
        return
    model, sampling = onnx.load(bundle.path / ENCODERS["fp32"]), cast(Sampling, bundle.sampling)
    snippets = footage.training_snippets(_CALIBRATION_SNIPPETS, sampling, bundle.streams)
    seen = graphs.calibrate(model, progress("Calibrating", None, "snippet", iterable=snippets))
    for precision in precisions:
        if precision == "int8":
            converted = graphs.to_int8(model, seen, snippets)
        else:
            converted = graphs.to_float16(model, seen)
        onnx.checker.check_model(converted, full_check=True)
        onnx.save(converted, bundle.path / ENCODERS[precision])


def _scored(
    bundle: Bundle, precision: Precision, videos: Sequence[LabelledShard], calibrates: bool
) -> Variant:
    readout, sampling, responses = bundle.readout, cast(Sampling, bundle.sampling), {}
    variant = bundle.variant(precision)
    with contextlib.closing(OnnxRuntimeBackend(bundle, precision)) as backend:
        for video in progress(f"Scoring {precision}", len(videos), "video", iterable=videos):
            pixels = (snippet.pixels for snippet in video.snippets(sampling, bundle.streams))
            features = (
                backend.encode(np.stack(batch)) for batch in prefetched(pixels, backend.batch)
            )
            timed = timed_chunks(features, video.shard, sampling.grid)
            responses[video.name] = list(respond(timed, backend.respond, bundle.state_shape))
        if precision != "fp32":
            errors = encoder_errors(backend, bundle, Reference.load(bundle)).values()
            allowed = [
                _LEAST_TOLERANCE[precision],
                *(_DEVICE_ALLOWANCE[precision] * e for e in errors),
            ]
            variant = dataclasses.replace(variant, tolerance=float(np.max(allowed)))

    truth, thresholds, maps = {own.name: own.actions for own in videos}, {**variant.thresholds}, {}
    spans = {own.name: own.labelled for own in videos}
    for mode in MODES:
        found = {
            name: inside(spans[name], find_events(chunks, readout, mode, WHOLE_CURVE_SCORE))
            for name, chunks in responses.items()
        }
        matches = match(truth, found, [*DEFAULT_TIOUS, OPERATING_TIOU])
        maps[mode] = score_matches(matches, DEFAULT_TIOUS, None, None).average_map or 0.0
        if calibrates:
            thresholds[mode] = choose_thresholds(matches, readout.classes)

    def start_f1(threshold: float) -> float:
        started = {}
        for name, chunks in responses.items():
            reports = []
            for origin_s, stretch in itertools.groupby(chunks, lambda chunk: chunk.origin_s):
                reporter = Reporter(name, origin_s, readout, thresholds["stream"], threshold)
                reports += [report for chunk in stretch for report in reporter.push(*chunk[:2])]
            started[name] = inside(spans[name], (own for own in reports if own.state == "started"))
        return score_starts(truth, started).f1

    start = max(_START_THRESHOLDS, key=start_f1)
    return dataclasses.replace(
        variant, thresholds=thresholds, start_threshold=start, average_map=maps
    )
