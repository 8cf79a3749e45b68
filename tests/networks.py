"""A small Keras network, for the tests that need TensorFlow."""

import keras
import numpy as np

from ssn_tf.core.pyramid import Pyramid
from ssn_tf.model.heads import Heads
from ssn_tf.model.ssn import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CausalTCN


def random_model(classes=3, look_ahead=4, pyramid=None, causal=True, classifiers=2, seed=0):
    """A small network with 6 features a stream, and every weight random."""
    encoders, branches, pyramid = [], [], pyramid or Pyramid()
    for stream in ("rgb", "difference"):
        images = keras.Input((8, 8, 3))
        features = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(6, 1)(images / 255))
        encoders.append(keras.Model(images, features, name=f"{stream}_encoder"))
        parts = pyramid.course_parts if classifiers == 2 else len(pyramid)
        layers = (
            CausalTCN(8, (1, 3)) if causal else None,
            STPP(pyramid, look_ahead),
            Heads(classes, parts, judges_completeness=classifiers == 2),
        )
        branches.append(Branch(stream, encoders[-1].name, 6, *layers))
    model, rng = SSN(encoders, branches, (0.3, 0.7)), np.random.default_rng(seed)
    for weight in model.weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))
    return model
