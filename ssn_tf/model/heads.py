"""The linear activity, completeness and regression heads (sections 3.3 and 3.4)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ssn_tf.core.geometry import COURSE, PARTS
from ssn_tf.model.types import Shape, Tensor

REGRESSION_UNIT = 0.2  # About the spread of the targets, so that the head learns numbers near 1.


@keras.saving.register_keras_serializable("ssn_tf")
class Heads(keras.layers.Layer):
    """Activity sees the course alone. Completeness and regression see every part."""

    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        rarely = keras.initializers.Constant(-2.0)  # Few candidates are complete.
        options = {"kernel_initializer": "zeros", "dtype": self.dtype_policy}
        self.activity = keras.layers.Dense(classes + 1, name="activity", **options)
        self.completeness = keras.layers.Dense(
            classes, bias_initializer=rarely, name="completeness", **options
        )
        self.regression = keras.layers.Dense(2 * classes, name="regression", **options)

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        self.activity.build((None, channels))
        self.completeness.build((None, len(PARTS) * channels))
        self.regression.build((None, len(PARTS) * channels))

    def call(self, pooled: Tensor) -> dict[str, Tensor]:
        """[batch, N, parts, C] to float32 logits [batch, N, K + 1] and [.., K], and [.., K, 2]."""
        pyramid = ops.concatenate(ops.unstack(pooled, axis=2), axis=-1)
        regression = ops.stack(ops.split(self.regression(pyramid), self.classes, axis=-1), axis=-2)
        return {
            "activity": ops.cast(self.activity(pooled[:, :, COURSE]), "float32"),
            "completeness": ops.cast(self.completeness(pyramid), "float32"),
            "regression": ops.cast(regression, "float32") * REGRESSION_UNIT,
        }

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The heads as one per-snippet matrix [C, R] (Eq. 4), and the biases to add after pooling.

        `runtime.pooling` describes the order of both.
        """
        activity, activity_bias = self.activity.get_weights()
        completeness, completeness_bias = self.completeness.get_weights()
        regression, regression_bias = (w * REGRESSION_UNIT for w in self.regression.get_weights())
        by_part = np.split(np.hstack([completeness, regression]), len(PARTS))
        bias = np.concatenate([activity_bias, completeness_bias, regression_bias])
        return np.hstack([activity, *by_part]), bias

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": self.classes}
