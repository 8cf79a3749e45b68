"""Runs a bundle's two graphs. Each back end imports its library only when it is chosen."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.runtime.bundle import ENCODER, SAVED_MODEL, TEMPORAL, Bundle

BATCH = 32  # The most snippets in one call.


class Backend(Protocol):
    def encode(self, snippets: np.ndarray) -> np.ndarray:
        """uint8 [N, H, W, C] to features [N, D]."""

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features [streams, time, D] and state to responses [streams, time, R] and state."""


class OnnxRuntimeBackend:
    def __init__(self, bundle: Bundle) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin on the cores that the decoder needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = ["CPUExecutionProvider"]
        self._sessions = {
            graph: onnxruntime.InferenceSession(bundle.checked(graph), options, providers)
            for graph in bundle.graphs
        }

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        return self._sessions[ENCODER].run(["features"], {"snippets": snippets})[0]

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = {"features": features, "state": state}
        responses, next_state = self._sessions[TEMPORAL].run(["responses", "next_state"], inputs)
        return responses, next_state


class SavedModelBackend:
    def __init__(self, bundle: Bundle) -> None:
        import tensorflow as tf

        self._model = tf.saved_model.load(str(bundle.checked(SAVED_MODEL)))

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        return self._model.signatures["encoder"](snippets=snippets)["features"].numpy()

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._model.signatures["temporal"](features=features, state=state)
        return outputs["responses"].numpy(), outputs["next_state"].numpy()


BACKENDS: dict[str, Callable[[Bundle], Backend]] = {
    "onnxruntime": OnnxRuntimeBackend,
    "savedmodel": SavedModelBackend,
}
DEFAULT_BACKEND = "onnxruntime"


def open_backend(name: str, bundle: Bundle) -> Backend:
    if name not in BACKENDS:
        raise InputError(f"There is no back end '{name}'. Choose {' or '.join(BACKENDS)}.")
    return BACKENDS[name](bundle)
