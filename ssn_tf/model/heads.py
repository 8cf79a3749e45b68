"""The linear activity, completeness and regression heads (sections 3.3 and 3.4)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ssn_tf.model import Shape, Tensor

REGRESSION_UNIT = 0.2  # About the spread of the targets, so that the head learns numbers near 1.

_RARELY = -2.0  # Few candidates are complete.
_CERTAINLY = 20.0


@keras.saving.register_keras_serializable("ssn_tf")
class Heads(keras.layers.Layer):
    """Activity sees the first `activity_parts`. Completeness and regression see every part.

    Presence, if it is there, judges each snippet alone. The bouts come from it.
    A head that is switched off keeps its first weights, which say "complete" or "do not move".
    """

    def __init__(
        self,
        classes: int,
        activity_parts: int,
        judges_completeness: bool = True,
        regresses: bool = True,
        judges_presence: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.classes, self.activity_parts = classes, activity_parts
        self.judges_completeness, self.regresses = judges_completeness, regresses
        prior = keras.initializers.Constant(_RARELY if judges_completeness else _CERTAINLY)
        options = {"kernel_initializer": "zeros", "dtype": self.dtype_policy}
        self.activity = keras.layers.Dense(classes + 1, name="activity", **options)
        self.completeness = keras.layers.Dense(
            classes, bias_initializer=prior, name="completeness", **options
        )
        self.regression = keras.layers.Dense(2 * classes, name="regression", **options)
        self.presence = (
            keras.layers.Dense(classes + 1, use_bias=False, name="presence", **options)
            if judges_presence
            else None
        )
        self.completeness.trainable, self.regression.trainable = judges_completeness, regresses

    def build(self, input_shape: Shape) -> None:
        self._parts, channels = input_shape[-2:]
        self.activity.build((None, self.activity_parts * channels))
        self.completeness.build((None, self._parts * channels))
        self.regression.build((None, self._parts * channels))
        if self.presence:
            self.presence.build((None, channels))

    def call(self, pooled: Tensor) -> dict[str, Tensor]:
        """[batch, N, parts, C] to float32 logits [batch, N, K + 1] and [.., K], and [.., K, 2]."""
        parts = ops.unstack(pooled, axis=2)
        course, pyramid = (
            ops.concatenate(seen, -1) for seen in (parts[: self.activity_parts], parts)
        )
        regression = ops.stack(ops.split(self.regression(pyramid), self.classes, axis=-1), axis=-2)
        return {
            "activity": ops.cast(self.activity(course), "float32"),
            "completeness": ops.cast(self.completeness(pyramid), "float32"),
            "regression": ops.cast(regression, "float32") * REGRESSION_UNIT,
        }

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The heads as one per-snippet matrix [C, R] (Eq. 4), and the biases to add after pooling.

        `HeadLayout` describes the order of both.
        """
        activity, activity_bias = self.activity.get_weights()
        completeness, completeness_bias = self.completeness.get_weights()
        regression, regression_bias = (w * REGRESSION_UNIT for w in self.regression.get_weights())
        by_part = np.split(activity, self.activity_parts)
        by_part += np.split(np.hstack([completeness, regression]), self._parts)
        by_part += self.presence.get_weights() if self.presence else []
        bias = np.concatenate([activity_bias, completeness_bias, regression_bias])
        return np.hstack(by_part), bias
