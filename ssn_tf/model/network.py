"""The whole network: a branch a stream, fused late."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.grid import Grid
from ssn_tf.model.branch import Branch
from ssn_tf.model.types import Tensor
from ssn_tf.runtime.readout import Candidates, Readout
from ssn_tf.video.snippets import STREAM_CHANNELS


@keras.saving.register_keras_serializable("ssn_tf")
class SSN(keras.Model):
    """A structured segment network, and the actionness classifiers that TAG needs, if any.

    The streams lie side by side in its pixels, and the encoders in its features. Branches share an
    encoder that was not tuned. A network for features made elsewhere has no encoders.
    """

    def __init__(
        self,
        encoders: Iterable[keras.Model],
        branches: Sequence[Branch],
        fusion: Sequence[float] = (),
        actionness: Sequence[Branch] = (),
        **kwargs: Any,
    ) -> None:
        """Encoders that no branch uses are left out. Without `fusion`, the weights are equal."""
        super().__init__(**kwargs)
        self.branches, self.actionness = list(branches), list(actionness)
        self.fusion = tuple(map(float, fusion)) or (1 / len(branches),) * len(branches)
        by_name = {encoder.name: encoder for encoder in encoders}
        self.encoders = [by_name[source] for source in self._sources() if by_name]
        self.built = True

    @property
    def streams(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(branch.stream for branch in self._sources().values()))

    @property
    def feature_size(self) -> int:
        return sum(branch.feature_size for branch in self._sources().values())

    @property
    def state_shape(self) -> tuple[int, int]:
        """Without causal blocks, one unused number: not every runtime takes an empty tensor."""
        if not (causal := self.branches[0].causal):
            return 1, 1
        return causal.state_shape[0], causal.channels * len(self.branches)

    def fused(self, fusion: Sequence[float]) -> "SSN":
        return SSN(self.encoders, self.branches, fusion, self.actionness)

    def pruned(self) -> "SSN":
        """The same network without the branches whose weight is 0."""
        kept = [pair for pair in zip(self.branches, self.fusion, strict=True) if pair[1]]
        branches, fusion = zip(*kept, strict=True)
        return SSN(self.encoders, branches, fusion, self.actionness)

    def by_stream(self, snippets: Tensor) -> dict[str, Tensor]:
        """Cuts pixels [..., channels] into each stream's."""
        return _split(snippets, {stream: STREAM_CHANNELS[stream] for stream in self.streams})

    def by_source(self, features: Tensor) -> dict[str, Tensor]:
        """Cuts features [..., D] into each encoder's."""
        return _split(features, {name: own.feature_size for name, own in self._sources().items()})

    def encode(self, snippets: Tensor) -> Tensor:
        """uint8 [N, H, W, channels] to features [N, D]."""
        # The cast comes first: TensorRT can do nothing else with uint8.
        images, sources = self.by_stream(ops.cast(snippets, "float32")), self._sources()
        features = [encoder(images[sources[encoder.name].stream]) for encoder in self.encoders]
        return ops.concatenate(features, axis=-1)

    def call(self, features: Tensor, spans: Tensor) -> dict[str, Tensor]:
        """Pools and then projects, as in training. Shapes are as for `Branch`."""
        shares = self.by_source(features)
        outputs = [branch(shares[branch.source], spans) for branch in self.branches]
        return {name: self._fuse([own[name] for own in outputs]) for name in outputs[0]}

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """What each branch would pool, side by side, going on from a state. Returns the next."""
        shares = self.by_source(features)
        hidden = [branch.standardise(shares[branch.source]) for branch in self.branches]
        if blocks := [branch.causal for branch in self.branches if branch.causal]:
            states = _split(state, dict(enumerate(block.channels for block in blocks))).values()
            steps = [own.step(x, old) for own, x, old in zip(blocks, hidden, states, strict=True)]
            hidden, state = [x for x, _ in steps], ops.concatenate([new for _, new in steps], -1)
        return ops.concatenate(hidden, axis=-1), state

    def response_kernel(self) -> np.ndarray:
        """Turns the output of `step` into responses, which the runtime pools (Eq. 4)."""
        pairs = zip(self.branches, self.fusion, strict=True)
        return np.vstack([weight * branch.heads.folded()[0] for branch, weight in pairs])

    def actionness_logits(self, features: Tensor) -> Tensor:
        """Each snippet's, [..., 1 + kinds], as the mean over the streams."""
        shares = self.by_source(features)
        logits = [
            own.heads.activity(own.standardise(shares[own.source])) for own in self.actionness
        ]
        return sum(logits) / len(logits)

    def readout(
        self, classes: tuple[str, ...], grid: Grid, geometry: Geometry, candidates: Candidates
    ) -> Readout:
        pyramid, parts = self.branches[0].stpp.pyramid, self.branches[0].heads.activity_parts
        bias = self._fuse([branch.heads.folded()[1] for branch in self.branches])
        return Readout(classes, grid, geometry, pyramid, parts, bias, candidates)

    def _sources(self) -> dict[str, Branch]:
        """A branch that uses each encoder, in the order of the features."""
        return {branch.source: branch for branch in (*self.branches, *self.actionness)}

    def _fuse(self, values: Sequence[Tensor]) -> Tensor:
        return sum(weight * value for weight, value in zip(self.fusion, values, strict=True))

    def get_config(self) -> dict[str, Any]:
        parts = {name: list(getattr(self, name)) for name in ("encoders", "branches", "actionness")}
        own = {"name": self.name, "fusion": self.fusion}
        return {**own, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SSN":
        return cls(**keras.saving.deserialize_keras_object(config))


def _split(values: Tensor, sizes: Mapping[Any, int]) -> dict[Any, Tensor]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {key: values[..., end - sizes[key] : end] for key, end in zip(sizes, ends, strict=True)}
