"""The whole network: a branch a stream, fused late."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ssn_tf.core.geometry import PARTS
from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.heads import Heads
from ssn_tf.model.stpp import STPP
from ssn_tf.model.types import Tensor
from ssn_tf.video.snippets import CHANNELS_PER_STREAM

_MARK_GAIN = 10.0  # One weight a channel would otherwise move too slowly to matter.


@keras.saving.register_keras_serializable("ssn_tf")
class Branch(keras.layers.Layer):
    """One stream's encoder, causal block, pooling and heads. It is named after its stream."""

    def __init__(
        self, encoder: keras.Model, causal: CausalBlock, stpp: STPP, heads: Heads, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.encoder, self.causal, self.stpp, self.heads = encoder, causal, stpp, heads
        self.feature_size: int = encoder.output_shape[-1]
        shape = (self.feature_size,)
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.scale = self.add_weight(shape, "ones", trainable=False, name="scale")
        self.mirror_mark = self.add_weight((causal.channels,), "zeros", name="mirror_mark")
        for layer, input_shape in (
            (causal, (None, None, self.feature_size)),
            (heads, (None, None, len(PARTS), causal.channels)),
        ):
            if not layer.built:
                layer.build(input_shape)
        self.built = True

    def standardise(self, features: Tensor, keep: Tensor = 1.0) -> Tensor:
        return (features - self.mean) * (self.scale * keep)

    def call(
        self, features: Tensor, spans: Tensor, keep: Tensor = 1.0, mirrored: Tensor = 0.0
    ) -> dict[str, Tensor]:
        """The heads' outputs, for features [batch, time, D] and spans [batch, N, 2].

        In training, `keep` [batch, 1, D] is dropout's mask. It comes with the example, so no
        replica draws its own. `mirrored` [batch, time, 1] marks the snippets of mirrored views, so
        that the network learns from them and can still tell "to the left" from "to the right".
        """
        mark = mirrored * _MARK_GAIN * self.mirror_mark
        return self.heads(self.stpp(self.causal(self.standardise(features, keep), mark), spans))

    def get_config(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("encoder", "causal", "stpp", "heads")}
        return {**super().get_config(), **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Branch":
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable("ssn_tf")
class SSN(keras.Model):
    """A structured segment network. The streams lie side by side in its channels and features."""

    def __init__(self, branches: Sequence[Branch], fusion: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.branches, self.fusion = list(branches), tuple(map(float, fusion))
        self.built = True

    @property
    def streams(self) -> tuple[str, ...]:
        return tuple(branch.name for branch in self.branches)

    @property
    def feature_size(self) -> int:
        return sum(branch.feature_size for branch in self.branches)

    @property
    def state_shape(self) -> tuple[int, int]:
        rows, channels = self.branches[0].causal.state_shape
        return rows, channels * len(self.branches)

    def pruned(self) -> "SSN":
        """The same network without the streams whose weight is 0."""
        kept = [pair for pair in zip(self.branches, self.fusion, strict=True) if pair[1]]
        return SSN([branch for branch, _ in kept], [weight for _, weight in kept])

    def encode(self, snippets: Tensor) -> Tensor:
        """uint8 [N, H, W, 3 * streams] to features [N, D]."""
        pixels = ops.cast(snippets, "float32")  # First: TensorRT can do nothing else with uint8.
        images = _split(pixels, [CHANNELS_PER_STREAM] * len(self.branches))
        features = [branch.encoder(own) for branch, own in zip(self.branches, images, strict=True)]
        return ops.concatenate(features, axis=-1)

    def by_stream(self, features: Tensor) -> list[Tensor]:
        """Cuts [..., D] into each branch's share."""
        return _split(features, [branch.feature_size for branch in self.branches])

    def call(self, features: Tensor, spans: Tensor) -> dict[str, Tensor]:
        """Pools and then projects, as in training. Shapes are as for `Branch`."""
        pairs = zip(self.branches, self.by_stream(features), strict=True)
        outputs = [branch(own, spans) for branch, own in pairs]
        return {name: self._fuse([own[name] for own in outputs]) for name in outputs[0]}

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Every branch's `CausalBlock.step`, side by side in the output and in the state."""
        states = _split(state, [branch.causal.channels for branch in self.branches])
        inputs = zip(self.branches, self.by_stream(features), states, strict=True)
        steps = [branch.causal.step(branch.standardise(own), old) for branch, own, old in inputs]
        hidden, next_state = zip(*steps, strict=True)
        return ops.concatenate(hidden, axis=-1), ops.concatenate(next_state, axis=-1)

    def response_kernel(self) -> np.ndarray:
        """Turns the output of `step` into responses, which the runtime pools (Eq. 4)."""
        pairs = zip(self.branches, self.fusion, strict=True)
        return np.vstack([weight * branch.heads.folded()[0] for branch, weight in pairs])

    def response_bias(self) -> np.ndarray:
        """What the runtime adds to the pooled responses."""
        return self._fuse([branch.heads.folded()[1] for branch in self.branches])

    def _fuse(self, values: Sequence[Tensor]) -> Tensor:
        return sum(weight * value for weight, value in zip(self.fusion, values, strict=True))

    def get_config(self) -> dict[str, Any]:
        branches = keras.saving.serialize_keras_object(list(self.branches))
        return {"name": self.name, "branches": branches, "fusion": self.fusion}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SSN":
        return cls(**keras.saving.deserialize_keras_object(config))


def _split(values: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    ends = np.cumsum(sizes).tolist()
    return [values[..., end - size : end] for size, end in zip(sizes, ends, strict=True)]
