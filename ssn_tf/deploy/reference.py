"""Makes the inputs and the Keras outputs of a bundle's self-check."""

import numpy as np
from keras import ops

from ssn_tf.deploy.graphs import temporal_function
from ssn_tf.model.network import SSN
from ssn_tf.runtime.self_check import Reference

_SNIPPETS = 8


def make_reference(model: SSN, snippets: np.ndarray, features: np.ndarray) -> Reference:
    """Takes the snippets whose features [N, D] are least alike, in their own order."""
    distances = np.linalg.norm(features[:, None] - features, axis=-1)
    chosen = [int(distances.sum(axis=1).argmax())]
    while len(chosen) < _SNIPPETS and (nearest := distances[chosen].min(axis=0)).any():
        chosen.append(int(nearest.argmax()))
    chosen.sort()
    both = np.stack([features[chosen], features[chosen[::-1]]])
    responses = temporal_function(model)(both, np.zeros((2, *model.state_shape), np.float32))
    pixels = snippets[chosen] if model.encoders else np.zeros(0, np.uint8)
    return Reference(pixels, both[0], ops.convert_to_numpy(responses["responses"]))
