"""Chooses the modalities' fusion and the classes' thresholds, on the held-out videos."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from ssn_tf.core.bouts import LEAST_LIKELIHOOD
from ssn_tf.core.errors import progress
from ssn_tf.core.grid import with_gaps
from ssn_tf.core.segments import Event
from ssn_tf.data.cache import PLAIN, FeatureStore, View
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.staging import conditions_for
from ssn_tf.data.validation import FindEvents, Validation
from ssn_tf.labels.split import split_caveat
from ssn_tf.model.ssn import SSN
from ssn_tf.runtime.layout import MODES, HeadLayout, Mode
from ssn_tf.runtime.pooling import score_spans
from ssn_tf.runtime.postprocess import find_events, score_proposals
from ssn_tf.runtime.responses import Chunk, joined, respond, respond_offline
from ssn_tf.scoring.metrics import Precisions, Scores
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.thresholds import UNCALIBRATED_THRESHOLD, Curve
from ssn_tf.training.fusion import Fusion, best_fusion, fusion_for_any_camera, usual_fusion
from ssn_tf.training.plan import Plan
from ssn_tf.training.sparse import Proposals
from ssn_tf.video.sampling import SUBJECT

AS_FILMED = "as filmed"

_SNIPPETS_TO_ALTER = 2000
_VALUES_AT_ONCE = 20_000_000  # For max pooling, which masks every snippet for every part.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Where there was nothing to validate on, it has only a fusion and thresholds."""

    fusion: dict[str, float]  # By modality.
    thresholds: dict[Mode, dict[str, float]]
    curves: dict[Mode, Curve] = dataclasses.field(default_factory=dict)
    held_out: dict[Mode, Selection] = dataclasses.field(default_factory=dict)
    scores: dict[Mode, Scores] = dataclasses.field(default_factory=dict)
    # In the first mode: some of the videos as filmed, and in each of the conditions.
    other_cameras: dict[str, Precisions] = dataclasses.field(default_factory=dict)


def calibrate(
    find: Callable[..., FindEvents],
    fill: Callable[[Sequence[tuple[VideoRecord, View]]], None],
    plan: Plan,
    modes: Sequence[Mode],
    is_ensemble: bool,
) -> Calibration:
    """Chooses the fusion by its mAP in the first mode, and then thresholds by F1."""
    dataset, modalities = plan.dataset, plan.modalities
    validation, classes = Validation(dataset.held_out), dataset.classes

    with_actions = [video for video in validation.videos if len(video.actions)]
    # Flow is measured on frames that the shards do not hold, so it cannot be altered.
    can_alter = SUBJECT in modalities and "flow" not in modalities
    altered = Validation(with_actions).within(_SNIPPETS_TO_ALTER)
    conditions = conditions_for(altered.videos) if can_alter else []

    def ranking(
        fusion: Fusion, mode: Mode, thresholds: Mapping[str, float] | None = None
    ) -> Selection:
        ranked = validation.select(find(fusion, mode, PLAIN, thresholds), mode)
        return dataclasses.replace(ranked, relations=plan.relations)

    @functools.cache
    def mean_ap(fusion: Fusion) -> Precisions:
        return ranking(fusion, modes[0]).mean_ap()

    @functools.cache
    def altered_ap(fusion: Fusion, view: View) -> Precisions:
        return altered.select(find(fusion, modes[0], view), modes[0]).mean_ap()

    def altered_map(fusion: Fusion) -> float:
        return float(np.mean([altered_ap(fusion, View(name)).average for name in conditions]))

    if not with_actions:
        fusion = dict(zip(modalities, usual_fusion(modalities), strict=True))
        return Calibration(
            fusion, dict.fromkeys(modes, dict.fromkeys(classes, UNCALIBRATED_THRESHOLD))
        )
    weights, views = best_fusion(mean_ap, modalities), {name: View(name) for name in conditions}
    if conditions:
        fill([(video, view) for view in views.values() for video in altered.videos])
        weights = fusion_for_any_camera(weights, mean_ap, altered_map, modalities)
        views = {AS_FILMED: PLAIN} | views
    chosen = Calibration(dict(zip(modalities, weights, strict=True)), {})
    chosen.other_cameras.update({name: altered_ap(weights, view) for name, view in views.items()})
    for mode in progress("Choosing thresholds", "mode", modes):
        ranked = ranking(weights, mode)
        curve = chosen.curves[mode] = Curve.measure(ranked, classes)
        thresholds = chosen.thresholds[mode] = (
            curve.generous_thresholds(mode) if plan.is_back_to_back else curve.best_thresholds()
        )
        if plan.relations.exclusive and max(thresholds.values()) > LEAST_LIKELIHOOD:
            ranked = ranking(weights, mode, thresholds)  # A state may now be under its threshold.
        caveat = split_caveat(dataset.split)
        chosen.held_out[mode] = dataclasses.replace(
            ranked, thresholds=thresholds, caveat=caveat, is_for_ensemble=is_ensemble
        )
        chosen.scores[mode] = chosen.held_out[mode].score()
    return chosen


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
        self.store.fill([(video, PLAIN) for video in plan.dataset.validation])
        return calibrate(self.finder, self.store.fill, plan, modes or self.modes, is_ensemble)

    def fused(self, fusion: Mapping[str, float]) -> tuple[SSN, HeadLayout]:
        """The finished network, with the actionness classifier that its proposals need."""
        model = self.model.fused(fusion)
        if tag := self.proposals and self.proposals.actionness:
            model = SSN(model.encoders + tag.encoders, model.branches, model.fusion, tag.branches)
        return model, self._layout(model)

    def fold_layouts(self, fusion: Mapping[str, float]) -> list[HeadLayout]:
        return [fold.fused(fusion)[1] for fold in self._folds]

    def _layout(self, model: SSN) -> HeadLayout:
        plan, dataset = self.plan, self.plan.dataset
        rest = {"candidates": plan.candidates, "relations": plan.relations, "bouts": plan.bouts}
        return model.layout(dataset.classes, dataset.sampling.grid, plan.anchors, **rest)

    def finder(
        self, fusion: Fusion, mode: Mode, view: View, thresholds: Mapping[str, float] | None = None
    ) -> FindEvents:
        """The ranking of a held-out video, with these fusion weights."""
        if self.folds:
            finders = [fold.finder(fusion, mode, view, thresholds) for fold in self._folds]
            index = self.plan.dataset.fold_indices
            return lambda video: finders[index[video.name]](video)
        model = self.model.fused(dict(zip(self.plan.modalities, fusion, strict=True)))
        layout, twin = self._layout(model), model.twin() if mode == "offline" else None
        kernel = (twin or model).response_kernel()
        pool = functools.cache(lambda: self._traced(model, (None, None, 2)))

        def step(features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hidden, state = self._step(features, state)
            return hidden.numpy() @ kernel, state

        def responses_to(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            if not (twin and layout.offline):
                return respond(chunks, step, model.state_shape)
            reach = layout.offline.reach
            return respond_offline(chunks, lambda rows: self._twin(rows).numpy() @ kernel, reach)

        def find(video: VideoRecord) -> Iterator[Event]:
            chunks = video.chunks(self.store.read(video, view))
            spans = (
                with_gaps(self.proposals.of(video), video.source.gaps) if self.proposals else None
            )
            if spans is None or self.plan.config.pooling != "max":
                yield from find_events(
                    responses_to(chunks), layout, mode, WHOLE_CURVE_SCORE, spans, thresholds
                )
                return
            for origin_s, stretch in itertools.groupby(chunks, lambda chunk: chunk.origin_s):
                features, known_s, *_ = joined(stretch)
                pooling = _PoolThenProject(pool(), features[:, 0], layout)
                score, shifted = (
                    functools.partial(score_spans, pooling),
                    spans - layout.grid.snippets(origin_s),
                )
                yield from score_proposals(
                    [score], shifted, layout, known_s, WHOLE_CURVE_SCORE, origin_s
                )

        return find

    @functools.cached_property
    def _folds(self) -> list["TrainedModel"]:
        folds = enumerate(self.folds)
        return [TrainedModel(self.plan.fold(index), model, self.store) for index, model in folds]

    @functools.cached_property
    def _step(self) -> Any:
        return self._traced(self.model.step, (None, *self.model.state_shape))

    @functools.cached_property
    def _twin(self) -> Any:
        return self._traced(cast(SSN, self.model.twin()).hidden)

    def _traced(self, function: Callable[..., Any], *later_shapes: Sequence[int | None]) -> Any:
        shapes = (None, None, self.model.feature_size), *later_shapes
        graph = tf.function(function, list(map(tf.TensorSpec, shapes)), autograph=False)
        return graph.get_concrete_function()  # Or TensorFlow takes each fold's for a retracing.


@dataclasses.dataclass(frozen=True)
class _PoolThenProject:
    """The network's own order of work, for a pooling that cannot be reordered."""

    model: Callable[[np.ndarray, np.ndarray], dict[str, tf.Tensor]]
    features: np.ndarray
    layout: HeadLayout

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        return self._outputs(spans)["activity"]

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._outputs(spans)
        return outputs["completeness"], outputs["regression"]

    def _outputs(self, spans: np.ndarray) -> dict[str, np.ndarray]:
        size = max(1, _VALUES_AT_ONCE // (self.features.size * len(self.layout.pyramid)))
        pieces = [
            self.model(self.features[None], spans[None, start : start + size].astype(np.float32))
            for start in range(0, max(1, len(spans)), size)
        ]
        return {name: np.concatenate([piece[name][0] for piece in pieces]) for name in pieces[0]}
