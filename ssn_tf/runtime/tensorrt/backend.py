"""The TensorRT back end, which runs only engines that have passed the self-check on this GPU."""

import collections
import contextlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future

import numpy as np

from ssn_tf.core import nvidia
from ssn_tf.core.errors import InputError, log
from ssn_tf.runtime.backends import BATCH, Backend
from ssn_tf.runtime.bundle import Bundle, Graph, Precision
from ssn_tf.runtime.self_check import self_check
from ssn_tf.runtime.tensorrt.cuda import Gpu, import_tensorrt, open_gpu
from ssn_tf.runtime.tensorrt.engines import EngineStore, Signature
from ssn_tf.runtime.tensorrt.runner import Runner


class SharedBatches:
    """Joins the calls that threads make while the encoder is busy, so that short files fill it."""

    def __init__(self, encode: Callable[[np.ndarray], np.ndarray]) -> None:
        self._encode, self._turn = encode, threading.Lock()
        self._waiting = collections.deque[tuple[np.ndarray, Future[np.ndarray]]]()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        self._waiting.append((pixels, features := Future[np.ndarray]()))
        with self._turn:
            if not features.done():
                batch, futures = zip(
                    *(self._waiting.popleft() for _ in range(len(self._waiting))), strict=True
                )
                try:
                    encoded = self._encode(np.concatenate(batch) if len(batch) > 1 else pixels)
                except Exception as error:
                    for future in futures:
                        future.set_exception(error)
                else:
                    shares = np.split(encoded, np.cumsum(list(map(len, batch)))[:-1])
                    for future, share in zip(futures, shares, strict=True):
                        future.set_result(share)
        return features.result()


class TensorRTBackend(Backend):
    name = "tensorrt"
    batch = 2 * BATCH  # Two pieces, so that the second is uploaded while the first is computed.

    def __init__(self, gpu: Gpu, store: EngineStore, engines: Mapping[Graph, bytes]) -> None:
        """Loads the engines and checks them, or frees everything and raises."""
        super().__init__(store.bundle, store.precision)
        self.engines, self._gpu, self._lock = engines, gpu, threading.Lock()
        self._shared = SharedBatches(super().encode)
        self._runners: dict[Graph, Runner] = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            with gpu.current():
                for graph, engine in engines.items():
                    self._runners[graph] = Runner(gpu, store.trt, Signature.of(store.bundle, graph))
                    self._runners[graph].load(engine)
            self_check(self, store.bundle)
            on_failure.pop_all()

    def encode(self, snippets: np.ndarray) -> np.ndarray:
        return self._shared(snippets)

    def respond(self, features: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        responses = []
        for first in range(0, features.shape[1], BATCH):
            rows, state = self._run(
                "temporal", features=features[:, first : first + BATCH], state=state
            )
            responses.append(rows)
        return np.hstack(responses), state

    def close(self) -> None:
        with self._lock, self._gpu.current(), contextlib.ExitStack() as each:
            while self._runners:
                each.callback(self._runners.popitem()[1].close)

    def _run(self, graph: Graph, **inputs: np.ndarray) -> list[np.ndarray]:
        pieces = (
            {name: values[first : first + BATCH] for name, values in inputs.items()}
            for first in range(0, max(map(len, inputs.values())), BATCH)
        )
        with self._lock, self._gpu.current():
            return self._runners[graph].run(pieces)


def open_tensorrt(bundle: Bundle, precision: Precision) -> TensorRTBackend:
    """Builds the engines that are missing, stale or failing. Keeps those that pass."""
    if fault := nvidia.driver().fault:
        raise InputError(fault)
    trt, gpu = import_tensorrt(), open_gpu()
    store = EngineStore(bundle, precision, trt, gpu)

    def completed(kept: Mapping[Graph, bytes]) -> TensorRTBackend:
        with gpu.current():
            built = {graph: store.build(graph) for graph in store.graphs if graph not in kept}
        backend = TensorRTBackend(gpu, store, {**kept, **built})
        try:
            store.keep(built)
        except OSError as error:
            log.warning(f"The engines cannot be kept ({error}), so every start will build them.")
        log.info(f"{trt} passed the self-check on {gpu.name}, in {precision}.")
        return backend

    if kept := store.kept():
        try:
            return completed(kept)
        except InputError as error:
            log.warning(f"{error}\nThat was with engines kept from before. Building new ones.")
    return completed({})
