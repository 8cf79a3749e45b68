"""What runs a bundle's graphs, and the two ways that need no GPU."""

import abc
import concurrent.futures
import math
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import import_tensorflow, require
from ssn_tf.core.reach import within_reach
from ssn_tf.runtime.bundle import SAVED_MODEL, Bundle, Graph, Precision

BATCH = 32  # The most snippets, or sources, in one run of a graph.
OUTPUTS = {
    "encoder": ("features",),
    "temporal": ("responses", "next_state"),
    "offline": ("responses",),
}

_SMALL_SIDE, _PIECE_BYTES = 128, 2**19
_OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")
_TRIAL = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


class Backend(abc.ABC):
    """Its methods take any number of snippets and sources, from any thread."""

    name: str
    batch = BATCH  # The snippets in a call that keep it busiest.

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        self.precision, self._graphs = precision, bundle.graphs(precision)

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        """uint8 [N, H, W, C] to features [N, D]. Without an encoder, they are the features."""
        return self._run("encoder", snippets=snippets)[0] if "encoder" in self._graphs else snippets

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features [sources, time, D] and state to responses [sources, time, R] and state."""
        responses, next_state = self._run("temporal", features=features, state=state)
        return responses, next_state

    def respond_offline(self, features: np.ndarray) -> np.ndarray:
        """One source's features [slots, time, D] to responses, for at most one of `Blocks`."""
        return self._run("offline", features=features)[0]

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def _run(self, graph: Graph, **inputs: np.ndarray) -> list[np.ndarray]:
        """Its `OUTPUTS`, in order."""


def onnx_session(graph: Path | bytes, threads: int = 0) -> Any:
    """With 0 `threads`, each call uses every core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # It warns of every float16 constant that it cannot fold.
    # Idle threads would otherwise spin on the cores that the decoder needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Q/DQ pairs only round. Its own INT8 kernels saturate on some CPUs, where a GPU's would not.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def offline_cores() -> str:
    """Those of an ARM board that its power mode has switched off, such as "4-7"."""
    is_arm = platform.machine() == "aarch64" and _OFFLINE_CORES.exists()
    return _OFFLINE_CORES.read_text().strip() if is_arm else ""


def _check_onnxruntime_starts(graph: Path) -> None:
    """While cores are off, some of its releases abort the process. So another one tries first."""
    if not (cores := offline_cores()):
        return
    tried = subprocess.run([sys.executable, "-c", _TRIAL, graph], capture_output=True, check=False)
    require(
        tried.returncode >= 0,
        f"onnxruntime aborts on this machine while the cores {cores} are switched off. Give "
        "--backend=tensorrt, which does not use it, or choose a power mode with every core: see "
        "`nvpmodel -q --verbose`.",
    )


class OnnxRuntimeBackend(Backend):
    """Small pictures are encoded a few on each core, which keeps them in that core's cache."""

    name = "onnxruntime"

    def __init__(self, bundle: Bundle, precision: Precision = "fp32") -> None:
        super().__init__(bundle, precision)
        _check_onnxruntime_starts(bundle.checked(self._graphs["temporal"]))
        shape = bundle.image_shape
        self._piece = _PIECE_BYTES // math.prod(shape) if shape and shape[0] <= _SMALL_SIDE else 0
        self._sessions = {
            graph: onnx_session(bundle.checked(file), threads=int(self._piece > 0))
            for graph, file in self._graphs.items()
        }
        self._cores = concurrent.futures.ThreadPoolExecutor(os.cpu_count(), "ssn_tf encoder")

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        if not 0 < self._piece < len(snippets):
            return super().encode(snippets)
        pieces = np.array_split(snippets, math.ceil(len(snippets) / self._piece))
        return np.concatenate(list(self._cores.map(super().encode, pieces)))

    def close(self) -> None:
        self._cores.shutdown()
        self._sessions.clear()

    def _run(self, graph: Graph, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._sessions[graph].run(OUTPUTS[graph], inputs)


class SavedModelBackend(Backend):
    name = "savedmodel"

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, "fp32")
        with within_reach(bundle.checked(SAVED_MODEL)) as saved_model:
            self._model = import_tensorflow().saved_model.load(str(saved_model))

    def close(self) -> None:
        self._model = None

    def _run(self, graph: Graph, **inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self._model.signatures[graph](**inputs)
        return [outputs[name].numpy() for name in OUTPUTS[graph]]
