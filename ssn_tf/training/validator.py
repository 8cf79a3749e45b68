"""Runs a trained model over the validation videos' features."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from ssn_tf.core.grid import with_gaps
from ssn_tf.core.lazy import Computed
from ssn_tf.core.segments import Event
from ssn_tf.data.corpus import Clip, timed_chunks
from ssn_tf.data.features import FeatureStore
from ssn_tf.labels.labels import inside
from ssn_tf.model.network import SSN
from ssn_tf.runtime.events import find_events, respond, score_proposals
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.scoring.selection import WHOLE_CURVE_SCORE
from ssn_tf.training.plan import Plan

_VALUES_AT_ONCE = 20_000_000  # For max pooling, which masks every snippet for every part.


class Validator:
    def __init__(
        self,
        plan: Plan,
        model: SSN,
        store: FeatureStore,
        proposals: Callable[[Clip], np.ndarray] | None = None,
    ) -> None:
        """`proposals` are offline mode's candidates, unless the grid's are."""
        self.plan, self._model, self._store, self._proposals = plan, model, store, proposals
        store.fill([(clip, 0) for clip in plan.corpus.validation])
        shapes = (1, None, model.feature_size), (1, *model.state_shape)
        self._step = tf.function(model.step, list(map(tf.TensorSpec, shapes)), autograph=False)

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Those that the model can run in, beginning with the one that it is made for."""
        if self.plan.recipe.pooling == "max":
            return ("offline",)
        return ("offline", "stream") if self._proposals else MODES

    def find(self, fusion: tuple[float, ...], mode: Mode) -> Mapping[str, list[Event]]:
        """What `detect --min_score=0.01` would find with these fusion weights, by video."""
        plan, corpus, model = self.plan, self.plan.corpus, self._model.fused(fusion)
        readout = model.readout(
            corpus.classes, corpus.sampling.grid, plan.geometry, plan.candidates
        )
        kernel, shapes = model.response_kernel(), ((1, None, model.feature_size), (1, None, 2))
        pool = tf.function(model, list(map(tf.TensorSpec, shapes)), autograph=False)

        def step(features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hidden, state = self._step(features, state)
            return hidden.numpy() @ kernel, state

        def events_of(clip: Clip) -> list[Event]:
            chunks = timed_chunks(self._store.read(clip), clip.source, readout.grid)
            spans = self._proposals(clip) if self._proposals else None
            spans = spans if spans is None else with_gaps(spans, clip.source.gaps)
            if spans is None or plan.recipe.pooling != "max":
                responses = respond(chunks, step, model.state_shape)
                return inside(
                    clip.labels.labelled,
                    find_events(responses, readout, mode, WHOLE_CURVE_SCORE, spans),
                )
            events = []
            for origin_s, stretch in itertools.groupby(chunks, lambda chunk: chunk.origin_s):
                features, known_s = map(np.concatenate, zip(*(c[:2] for c in stretch), strict=True))
                pooling = _PoolThenProject(pool, features, len(readout.pyramid))
                shifted = spans - readout.grid.snippets(origin_s)
                events += score_proposals(
                    pooling, shifted, readout, known_s, WHOLE_CURVE_SCORE, origin_s
                )
            return inside(clip.labels.labelled, events)

        return Computed({clip.labels.name: clip for clip in corpus.validation}, events_of)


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
        return {name: np.concatenate([own[name][0] for own in pieces]) for name in pieces[0]}
