"""Runs a trained model over the validation videos' features."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ssn_tf.core.lazy import Computed
from ssn_tf.core.segments import Event
from ssn_tf.data.corpus import Clip
from ssn_tf.data.features import FeatureStore
from ssn_tf.labels.labels import inside
from ssn_tf.model.network import SSN
from ssn_tf.runtime.events import Chunk, find_events, score_proposals
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.scoring.selection import WHOLE_CURVE_SCORE
from ssn_tf.training.plan import Plan
from ssn_tf.video.feature_files import FeatureFile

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

        def events_of(clip: Clip) -> list[Event]:
            events: Iterable[Event]
            known_s = self._known_s(clip)
            proposals = self._proposals(clip) if self._proposals else None
            if proposals is not None and plan.recipe.pooling == "max":
                features = np.concatenate(list(self._store.read(clip)))
                pooling = _PoolThenProject(pool, features, len(readout.pyramid))
                events = score_proposals(pooling, proposals, readout, known_s, WHOLE_CURVE_SCORE)
            else:
                responses = self._responses(clip, kernel, known_s)
                events = find_events(responses, readout, mode, WHOLE_CURVE_SCORE, proposals)
            return inside(clip.labels.labelled, events)

        return Computed({clip.labels.name: clip for clip in corpus.validation}, events_of)

    def _known_s(self, clip: Clip) -> np.ndarray:
        if isinstance(clip.source, FeatureFile):
            return clip.source.known_s()
        ends_s = self.plan.corpus.sampling.grid.seconds(np.arange(clip.source.snippets) + 1.0)
        return np.minimum(ends_s, clip.source.duration_s)

    def _responses(self, clip: Clip, kernel: np.ndarray, known_s: np.ndarray) -> Iterator[Chunk]:
        state, done = np.zeros((1, *self._model.state_shape), np.float32), 0
        for rows in self._store.read(clip):
            hidden, state = self._step(rows[None], state)
            yield hidden.numpy()[0] @ kernel, known_s[done : done + len(rows)]
            done += len(rows)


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
