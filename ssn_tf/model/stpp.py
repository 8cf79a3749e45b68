"""Structured temporal pyramid pooling (section 3.2)."""

from typing import Any

import keras
from keras import ops

from ssn_tf.core.geometry import part_spans
from ssn_tf.model.types import Tensor


@keras.saving.register_keras_serializable("ssn_tf")
class STPP(keras.layers.Layer):
    """Averages features over a span's starting stage, two-level course and ending stage (Eq. 1).

    Borders are fractional: a snippet counts by its share inside a part. Outside the video,
    features are zero.
    """

    def __init__(self, look_ahead: int, **kwargs: Any) -> None:
        # Under mixed precision, Keras would otherwise round the spans to 16 bits.
        super().__init__(**{**kwargs, "autocast": False})
        self.look_ahead = look_ahead

    def call(self, features: Tensor, spans: Tensor) -> Tensor:
        """Features [batch, time, C] and spans [batch, N, 2] to [batch, N, parts, C]."""
        parts = part_spans(ops.cast(spans, "float32"), self.look_ahead, ops)
        start, end = parts[..., :1], parts[..., 1:]
        snippet = ops.cast(ops.arange(ops.shape(features)[1]), "float32")
        inside = ops.relu(ops.minimum(end, snippet + 1) - ops.maximum(start, snippet))
        shares = ops.cast(inside / (end - start), self.compute_dtype)
        return ops.einsum("bnpt,btc->bnpc", shares, ops.cast(features, self.compute_dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "look_ahead": self.look_ahead}
