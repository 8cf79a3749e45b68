"""Structured temporal pyramid pooling (section 3.2)."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from ssn_tf.core.pyramid import Pyramid
from ssn_tf.model import Tensor

_SLIVER = 1e-3  # Of a snippet. Rounding must not bring a neighbour into a maximum.


@keras.saving.register_keras_serializable("ssn_tf")
class STPP(keras.layers.Layer):
    """Pools features over each part of a span's pyramid (Eq. 1).

    Borders are fractional: in an average, a row counts by its share inside a part. Outside the
    video, features are zero.
    """

    def __init__(
        self,
        pyramid: Pyramid | Mapping[str, Any],
        look_ahead: int,
        pooling: str = "average",
        **kwargs: Any,
    ) -> None:
        # Under mixed precision, Keras would otherwise round the spans to 16 bits.
        super().__init__(**{**kwargs, "autocast": False})
        self.pyramid = pyramid if isinstance(pyramid, Pyramid) else Pyramid(**pyramid)
        self.look_ahead, self.pooling = look_ahead, pooling

    def call(self, features: Tensor, spans: Tensor, borders: Tensor = None) -> Tensor:
        """Features [batch, time, C] and spans [batch, N, 2] to [batch, N, parts, C].

        Row t is snippet t. In sparse sampling it stands for `borders` [batch, time + 1] t to t + 1.
        """
        features = ops.cast(features, self.compute_dtype)
        parts = self.pyramid.parts(ops.cast(spans, "float32"), self.look_ahead, ops)
        start, end = parts[..., :1], parts[..., 1:]
        if borders is None:
            borders = ops.arange(ops.shape(features)[1] + 1)[None]
        borders = ops.cast(borders, "float32")[:, None, None]
        inside = ops.relu(
            ops.minimum(end, borders[..., 1:]) - ops.maximum(start, borders[..., :-1])
        )
        if self.pooling == "average":
            shares = ops.cast(inside / (end - start), self.compute_dtype)
            return ops.einsum("bnpt,btc->bnpc", shares, features)
        touched = (inside > _SLIVER)[..., None]
        highest = ops.max(ops.where(touched, features[:, None, None], ops.min(features)), axis=3)
        return highest * ops.cast(ops.any(touched, axis=3), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        settings = {"look_ahead": self.look_ahead, "pooling": self.pooling}
        return {**super().get_config(), "pyramid": dataclasses.asdict(self.pyramid), **settings}
