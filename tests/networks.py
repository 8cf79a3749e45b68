"""A small Keras network, for the tests that need TensorFlow."""

import keras
import numpy as np

from ssn_tf.core.pyramid import Pyramid
from ssn_tf.model.heads import Heads
from ssn_tf.model.ssn import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CausalTCN, CentredTCN


def random_model(
    classes=3, look_ahead=4, pyramid=None, causal=True, classifiers=2, seed=0, offline=False
):
    """A small network with 6 features a stream, and every weight random."""
    encoders, branches, pyramid = [], [], pyramid or Pyramid()

    def branch(stream, parts, temporal, twin=None):
        heads = Heads(classes, parts, classifiers == 2, judges_presence=offline)
        name = f"{stream}_twin" if isinstance(temporal, CentredTCN) else stream
        stpp = STPP(pyramid, look_ahead)
        return Branch(stream, f"{stream}_encoder", 6, temporal, stpp, heads, twin, name=name)

    for stream in ("rgb", "difference"):
        images = keras.Input((8, 8, 3))
        features = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(6, 1)(images / 255))
        encoders.append(keras.Model(images, features, name=f"{stream}_encoder"))
        parts = pyramid.course_parts if classifiers == 2 else len(pyramid)
        twin = branch(stream, parts, CentredTCN(8, (1, 3))) if offline else None
        branches.append(branch(stream, parts, CausalTCN(8, (1, 3)) if causal else None, twin))
    model, rng = SSN(encoders, branches, (0.3, 0.7)), np.random.default_rng(seed)
    for weight in model.weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))
    return model
