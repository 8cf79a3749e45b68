"""Checks that a bundle computes what the Keras model does."""

import numpy as np
from keras import ops

from ssn_tf.core.errors import InputError
from ssn_tf.model.network import SSN
from ssn_tf.runtime.backends import Backend, OnnxRuntimeBackend, SavedModelBackend
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.pooling import ReorderedPooling

TOLERANCE = 2e-3  # In logits, and relative to them where they are above 1.


def check_parity(
    model: SSN, bundle: Bundle, snippets: np.ndarray, features: np.ndarray
) -> dict[str, float]:
    """Returns each back end's largest difference from Keras, or raises if one is too large.

    Keras pools and then projects. The back ends go the whole way that `detect` does, in two
    pieces so that the state is used. Every candidate is compared, at both ends too.
    """
    spans = bundle.readout.geometry.candidates(1, len(snippets))
    spans = np.vstack([spans, [0, len(snippets)]])  # There is none in a very short video.
    outputs = model(features[None], spans[None].astype(np.float32))
    expected = _flat(
        *(outputs[name][0] for name in ("activity", "completeness", "regression")),
        model.actionness_logits(features) if model.actionness else np.zeros(0),
    )
    differences = {}
    for backend in (OnnxRuntimeBackend, SavedModelBackend):
        name = backend.name
        pooling = ReorderedPooling(bundle.readout, history=0)
        pooling.extend(responses := _responses(backend(bundle), bundle, snippets))
        actionness = bundle.readout.split(responses)[2]
        actual = _flat(pooling.activity_logits(spans), *pooling.structure(spans), actionness)
        differences[name] = float((abs(actual - expected) / np.maximum(abs(expected), 1)).max())
        if not differences[name] <= TOLERANCE:
            raise InputError(
                f"On {name} the exported model differs from Keras by {differences[name]:.2g}, more "
                f"than {TOLERANCE:g}, so no bundle was written. Install the versions in "
                "constraints.txt, and export again."
            )
    return differences


def _responses(backend: Backend, bundle: Bundle, snippets: np.ndarray) -> np.ndarray:
    state, pieces = bundle.new_state(), []
    for piece in np.array_split(snippets, min(2, len(snippets))):
        features = backend.encode(piece) if bundle.takes_video else piece
        responses, state = backend.respond(features[None], state)
        pieces.append(responses[0])
    return np.concatenate(pieces)


def _flat(*outputs: np.ndarray) -> np.ndarray:
    return np.concatenate([ops.convert_to_numpy(output).ravel() for output in outputs])
