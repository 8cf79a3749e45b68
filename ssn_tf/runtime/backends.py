"""What runs a bundle's two graphs, and the two ways that need no GPU."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ssn_tf.runtime.bundle import SAVED_MODEL, Bundle, Precision

BATCH = 32  # The most snippets, or streams, in one run of a graph.


class Backend(Protocol):
    """Its methods take any number of snippets and streams, from any thread."""

    name: str
    precision: Precision
    batch: int  # The snippets in a call that keep it busiest.

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        """uint8 [N, H, W, C] to features [N, D]."""

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features [streams, time, D] and state to responses [streams, time, R] and state."""

    def close(self) -> None: ...


def onnx_session(graph: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # It warns of every float16 constant that it cannot fold.
    # Idle threads would otherwise spin on the cores that the decoder needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Q/DQ pairs only round. Its own INT8 kernels saturate on some CPUs, where a GPU's would not.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxRuntimeBackend:
    name, batch = "onnxruntime", BATCH

    def __init__(self, bundle: Bundle, precision: Precision = "fp32") -> None:
        self.precision = precision
        files = bundle.graphs(precision)
        self._sessions = {graph: onnx_session(bundle.checked(files[graph])) for graph in files}

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        return self._sessions["encoder"].run(["features"], {"snippets": snippets})[0]

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = {"features": features, "state": state}
        responses, next_state = self._sessions["temporal"].run(["responses", "next_state"], inputs)
        return responses, next_state

    def close(self) -> None:
        self._sessions.clear()


class SavedModelBackend:
    name, batch = "savedmodel", BATCH
    precision: Precision = "fp32"

    def __init__(self, bundle: Bundle) -> None:
        import tensorflow as tf

        self._model = tf.saved_model.load(str(bundle.checked(SAVED_MODEL)))

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        return self._model.signatures["encoder"](snippets=snippets)["features"].numpy()

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._model.signatures["temporal"](features=features, state=state)
        return outputs["responses"].numpy(), outputs["next_state"].numpy()

    def close(self) -> None:
        self._model = None
