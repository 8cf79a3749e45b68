"""Chooses the modalities' fusion and the classes' thresholds, on the held-out videos."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import progress
from ssn_tf.core.grid import with_gaps
from ssn_tf.core.segments import Event
from ssn_tf.data.cache import FeatureStore
from ssn_tf.data.dataset import Dataset, VideoRecord
from ssn_tf.data.validation import FindEvents, Validation
from ssn_tf.labels.split import split_caveat
from ssn_tf.model.ssn import SSN
from ssn_tf.runtime.layout import MODES, HeadLayout, Mode
from ssn_tf.runtime.postprocess import find_events, respond, score_proposals
from ssn_tf.scoring.metrics import Precisions, Scores
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.thresholds import UNCALIBRATED_THRESHOLD, Curve
from ssn_tf.training.config import Plan
from ssn_tf.training.sparse import Proposals

Fusion = tuple[float, ...]  # A weight for each modality.

_RGB_SHARES = (0.0, 0.2, 0.35, 0.5, 0.75, 1.0)
_USUAL_RGB_SHARE = 0.2
_WORTH_OF_A_MODALITY = 0.01  # In mAP. A second one doubles the encoder's cost.
_VALUES_AT_ONCE = 20_000_000  # For max pooling, which masks every snippet for every part.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Where there was nothing to validate on, it has only a fusion and thresholds."""

    fusion: dict[str, float]  # By modality.
    thresholds: dict[Mode, dict[str, float]]
    curves: dict[Mode, Curve] = dataclasses.field(default_factory=dict)
    held_out: dict[Mode, Selection] = dataclasses.field(default_factory=dict)
    scores: dict[Mode, Scores] = dataclasses.field(default_factory=dict)


def calibrate(
    find: Callable[[Fusion, Mode], FindEvents],
    dataset: Dataset,
    modalities: Sequence[str],
    modes: Sequence[Mode],
    is_ensemble: bool,
) -> Calibration:
    """Chooses the fusion by its mAP in the first mode, and then thresholds by F1."""
    validation, classes = Validation(dataset.held_out), dataset.classes

    def select(fusion: Fusion, mode: Mode) -> Selection:
        return validation.select(find(fusion, mode), mode)

    if not any(len(video.actions) for video in validation.videos):
        fusion = dict(zip(modalities, _fusion(modalities, _USUAL_RGB_SHARE), strict=True))
        return Calibration(
            fusion, dict.fromkeys(modes, dict.fromkeys(classes, UNCALIBRATED_THRESHOLD))
        )
    weights = best_fusion(lambda fusion: select(fusion, modes[0]).mean_ap(), modalities)
    chosen = Calibration(dict(zip(modalities, weights, strict=True)), {})
    for mode in progress("Choosing thresholds", "mode", modes):
        ranked = select(weights, mode)
        curve = chosen.curves[mode] = Curve.measure(ranked, classes)
        thresholds = chosen.thresholds[mode] = curve.best_thresholds()
        caveat = split_caveat(dataset.split)
        chosen.held_out[mode] = dataclasses.replace(
            ranked, thresholds=thresholds, caveat=caveat, is_for_ensemble=is_ensemble
        )
        chosen.scores[mode] = chosen.held_out[mode].score()
    return chosen


def best_fusion(mean_ap: Callable[[Fusion], Precisions], modalities: Sequence[str]) -> Fusion:
    """The usual one, unless the videos show beyond their noise that another is better.

    A modality is dropped only if they show that this costs little.
    """
    options = list(dict.fromkeys(_fusion(modalities, share) for share in _RGB_SHARES))
    if len(options) == 1:
        return options[0]
    maps = {option: mean_ap(option) for option in progress("Validating", "fusion", options)}

    def gains(option: Fusion, rival: Fusion, least: float) -> bool:
        interval = maps[option].gain_over(maps[rival])
        return interval is not None and interval[0] > least

    # A few videos give a jagged curve, so an option is judged together with its neighbours.
    averages = np.pad([each.average for each in maps.values()], 1, "edge")
    best = options[np.convolve(averages, [0.25, 0.5, 0.25], "valid").argmax()]
    usual = _fusion(modalities, _USUAL_RGB_SHARE)
    chosen = best if gains(best, usual, 0) else usual
    cheaper = (each for each in options if 0 in each and gains(each, chosen, -_WORTH_OF_A_MODALITY))
    return max(cheaper, key=lambda option: maps[option].average, default=chosen)


def _fusion(modalities: Sequence[str], rgb_share: float) -> Fusion:
    """The modalities of motion share the rest equally. Without RGB, the first stands in for it."""
    if len(modalities) == 1:
        return (1.0,)
    lead = "rgb" if "rgb" in modalities else modalities[0]
    rest = round((1 - rgb_share) / (len(modalities) - 1), 3)
    return tuple(rgb_share if modality == lead else rest for modality in modalities)


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """A model whose fusion and thresholds are still to be chosen."""

    plan: Plan
    model: SSN
    store: FeatureStore
    proposals: Proposals | None = None  # Offline mode's candidates, unless the anchors are.
    folds: Sequence[SSN] = ()  # For each of the data set's folds, a model that has not seen it.

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Those that the model can run in, beginning with the one that it is made for."""
        if self.plan.config.pooling == "max":
            return ("offline",)
        return ("offline", "stream") if self.proposals else MODES

    def calibrate(self, modes: Sequence[Mode] = ()) -> Calibration:
        plan, is_ensemble = self.plan, len(self.model.branches) > len(self.plan.modalities)
        return calibrate(
            self.finder, plan.dataset, plan.modalities, modes or self.modes, is_ensemble
        )

    def fused(self, fusion: Mapping[str, float]) -> tuple[SSN, HeadLayout]:
        """The finished network, with the actionness classifier that its proposals need."""
        plan, model = self.plan, self.model.fused(fusion)
        if tag := self.proposals and self.proposals.actionness:
            model = SSN(model.encoders + tag.encoders, model.branches, model.fusion, tag.branches)
        dataset = plan.dataset
        return model, model.layout(
            dataset.classes, dataset.sampling.grid, plan.anchors, plan.candidates
        )

    def finder(self, fusion: Fusion, mode: Mode) -> FindEvents:
        """The ranking of a held-out video, with these fusion weights."""
        if self.folds:
            finders = [fold.finder(fusion, mode) for fold in self._folds]
            index = self.plan.dataset.fold_indices
            return lambda video: finders[index[video.name]](video)
        self.store.fill([(video, 0) for video in self.plan.dataset.validation])
        weights = dict(zip(self.plan.modalities, fusion, strict=True))
        model, (_, layout) = self.model.fused(weights), self.fused(weights)
        kernel = model.response_kernel()
        pool = functools.cache(lambda: self._traced(model, (None, 2)))

        def step(features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hidden, state = self._step(features, state)
            return hidden.numpy() @ kernel, state

        def find(video: VideoRecord) -> Iterator[Event]:
            chunks = video.chunks(self.store.read(video))
            spans = (
                with_gaps(self.proposals.of(video), video.source.gaps) if self.proposals else None
            )
            if spans is None or self.plan.config.pooling != "max":
                responses = respond(chunks, step, model.state_shape)
                yield from find_events(responses, layout, mode, WHOLE_CURVE_SCORE, spans)
                return
            for origin_s, stretch in itertools.groupby(chunks, lambda chunk: chunk.origin_s):
                features, known_s = map(np.concatenate, zip(*(c[:2] for c in stretch), strict=True))
                pooling = _PoolThenProject(pool(), features, len(layout.pyramid))
                shifted, lowest = spans - layout.grid.snippets(origin_s), WHOLE_CURVE_SCORE
                yield from score_proposals(pooling, shifted, layout, known_s, lowest, origin_s)

        return find

    @functools.cached_property
    def _folds(self) -> list["TrainedModel"]:
        return [TrainedModel(self.plan, model, self.store) for model in self.folds]

    @functools.cached_property
    def _step(self) -> Any:
        return self._traced(self.model.step, self.model.state_shape)

    def _traced(self, function: Callable[..., Any], second_shape: Sequence[int | None]) -> Any:
        shapes = (1, None, self.model.feature_size), (1, *second_shape)
        graph = tf.function(function, list(map(tf.TensorSpec, shapes)), autograph=False)
        return graph.get_concrete_function()  # Or TensorFlow takes each fold's for a retracing.


@dataclasses.dataclass(frozen=True)
class _PoolThenProject:
    """The network's own order of work, for a pooling that cannot be reordered."""

    model: Callable[[np.ndarray, np.ndarray], dict[str, tf.Tensor]]
    features: np.ndarray
    parts: int

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        return self._outputs(spans)["activity"]

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._outputs(spans)
        return outputs["completeness"], outputs["regression"]

    def _outputs(self, spans: np.ndarray) -> dict[str, np.ndarray]:
        size = max(1, _VALUES_AT_ONCE // (self.features.size * self.parts))
        pieces = [
            self.model(self.features[None], spans[None, start : start + size].astype(np.float32))
            for start in range(0, max(1, len(spans)), size)
        ]
        return {name: np.concatenate([piece[name][0] for piece in pieces]) for name in pieces[0]}
