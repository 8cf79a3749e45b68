"""What follows one encoder: a causal block if there is one, the pooling and the heads."""

from typing import Any

import keras
import numpy as np

from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.heads import Heads
from ssn_tf.model.stpp import STPP
from ssn_tf.model.types import Tensor

_MARK_GAIN = 10.0  # One weight a channel would otherwise move too slowly to matter.


@keras.saving.register_keras_serializable("ssn_tf")
class Branch(keras.layers.Layer):
    """Takes the `feature_size` features that the encoder named `source` makes of a `stream`."""

    def __init__(
        self,
        stream: str,
        source: str,
        feature_size: int,
        causal: CausalBlock | None,
        stpp: STPP,
        heads: Heads,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.stream, self.source, self.feature_size = stream, source, feature_size
        self.causal, self.stpp, self.heads = causal, stpp, heads
        self.mean = self.add_weight((feature_size,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((feature_size,), "ones", trainable=False, name="scale")
        if causal:
            self.mirror_mark = self.add_weight((causal.channels,), "zeros", name="mirror_mark")
            if not causal.built:
                causal.build((None, None, feature_size))
        if not heads.built:
            heads.build(
                (None, None, len(stpp.pyramid), causal.channels if causal else feature_size)
            )
        self.built = True

    def adapt(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        """Sets the standardisation, from each channel's statistics."""
        self.mean.assign(mean)
        # The floor keeps a channel that is nearly dead in training from exploding later.
        self.scale.assign(1 / (deviation + (0.1 * deviation.mean() or 1)))

    def standardise(self, features: Tensor, keep: Tensor = 1.0) -> Tensor:
        return (features - self.mean) * (self.scale * keep)

    def call(
        self,
        features: Tensor,
        spans: Tensor,
        keep: Tensor = 1.0,
        mirrored: Tensor = 0.0,
        borders: Tensor = None,
    ) -> dict[str, Tensor]:
        """The heads' outputs, for features [batch, time, D] and spans [batch, N, 2].

        In training, `keep` [batch, 1 or time, D] is dropout's mask. It comes with the example, so
        no replica draws its own. `mirrored` [batch, time, 1] marks the snippets of mirrored views,
        so that a causal block learns from them and can still tell "to the left" from "to the
        right". `borders` are `STPP`'s.
        """
        hidden = self.standardise(features, keep)
        if self.causal:
            hidden = self.causal(hidden, mirrored * _MARK_GAIN * self.mirror_mark)
        return self.heads(self.stpp(hidden, spans, borders))

    def get_config(self) -> dict[str, Any]:
        names = "stream", "source", "feature_size", "causal", "stpp", "heads"
        parts = {name: getattr(self, name) for name in names}
        return {**super().get_config(), **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Branch":
        return cls(**keras.saving.deserialize_keras_object(config))
