"""Runs one engine. The GPU's context must be current for every call.

Pieces of work take two sets of buffers in turn, so that one is uploaded while the other runs:

    copying     upload 0   upload 1                  upload 2
    computing              run 0, download 0         run 1, download 1         run 2, ...
"""

import collections
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ssn_tf.core.errors import log, require
from ssn_tf.runtime.tensorrt.cuda import CudaGraph, Gpu, TensorRT
from ssn_tf.runtime.tensorrt.engines import ANY_SHAPE, ONE_SNIPPET, Shapes, Signature

_NON_BLOCKING = 1  # A stream that does not wait for other libraries' work on the default one.


class Buffers:
    """Allocated once for the largest shapes. A smaller tensor takes the front of its buffer."""

    def __init__(self, gpu: Gpu) -> None:
        self._cuda = cuda = gpu.cuda
        self._host: dict[str, Any] = {}
        self._device: dict[str, Any] = {}
        self._uploaded = cuda.Event(cuda.event_flags.DISABLE_TIMING)
        # The waiting thread sleeps, where it would otherwise spin on a core that the decoder needs.
        self._done = cuda.Event(cuda.event_flags.DISABLE_TIMING | cuda.event_flags.BLOCKING_SYNC)
        self._awaited: Shapes = {}

    def allocate(self, shapes: Shapes, dtype: type) -> None:
        for name, shape in shapes.items():
            self._host[name] = self._cuda.pagelocked_empty(math.prod(shape), dtype)
            self._device[name] = self._cuda.mem_alloc(self._host[name].nbytes)

    @property
    def addresses(self) -> dict[str, int]:
        return {name: int(memory) for name, memory in self._device.items()}

    def upload(self, inputs: Mapping[str, np.ndarray], copying: Any, computing: Any) -> None:
        """Copies on one stream, and has the other wait for that."""
        for name, values in inputs.items():
            pinned = self._front(name, values.shape)
            np.copyto(pinned, values, casting="same_kind")
            self._cuda.memcpy_htod_async(int(self._device[name]), pinned, copying)
        self._uploaded.record(copying)
        computing.wait_for_event(self._uploaded)

    def download(self, outputs: Shapes, computing: Any) -> None:
        for name, shape in outputs.items():
            pinned = self._front(name, shape)
            self._cuda.memcpy_dtoh_async(pinned, int(self._device[name]), computing)
        self._done.record(computing)
        self._awaited = outputs

    def collect(self) -> list[np.ndarray]:
        """Waits for the download. Returns copies, after which the buffers can be used again."""
        self._done.synchronize()
        return [self._front(name, shape).copy() for name, shape in self._awaited.items()]

    def free(self) -> None:
        while self._device:
            self._device.popitem()[1].free()
        while self._host:
            self._host.popitem()[1].base.free()
        del self._uploaded, self._done

    def _front(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        return self._host[name][: math.prod(shape)].reshape(shape)


class Runner:
    def __init__(self, gpu: Gpu, trt: TensorRT, signature: Signature) -> None:
        self._gpu, self._trt, self._signature = gpu, trt, signature
        self._copying, self._computing = (gpu.cuda.Stream(_NON_BLOCKING) for _ in range(2))
        self._owners: list[Any] = []  # TensorRT's objects, each of which needs those before it.
        self._contexts: dict[int, Any] = {}
        self._buffers: list[Buffers] = []
        self._one_snippet_outputs: Shapes = {}
        self._cuda_graph: CudaGraph | None = None

    def load(self, engine: bytes) -> None:
        """Allocates all that will ever be needed. Call `close` even if this fails."""
        self._owners.append(self._trt.api.Runtime(self._trt.logger))
        self._owners.append(self._owners[0].deserialize_cuda_engine(engine))
        self._check(self._owners[1] is not None, "load the engine")
        for profile in (ANY_SHAPE, ONE_SNIPPET):
            self._add_context(profile)
        largest_outputs = self._set_shapes(ANY_SHAPE, self._signature.largest)
        for _ in range(2):
            self._buffers.append(buffers := Buffers(self._gpu))
            buffers.allocate(self._signature.largest, self._signature.dtype)
            buffers.allocate(largest_outputs, np.float32)
        self._prepare_one_snippet()

    def run(self, pieces: Iterable[Mapping[str, np.ndarray]]) -> list[np.ndarray]:
        """Each output, joined over pieces that are no larger than the signature's largest."""
        busy, results = collections.deque[Buffers](), []
        for number, inputs in enumerate(pieces):
            if len(busy) == len(self._buffers):
                results.append(busy.popleft().collect())
            busy.append(buffers := self._buffers[number % len(self._buffers)])
            buffers.upload(inputs, self._copying, self._computing)
            shapes = {name: values.shape for name, values in inputs.items()}
            if number == 0 and shapes == self._signature.smallest:
                outputs = self._one_snippet_outputs
                self._launch_one_snippet()
            else:
                outputs = self._set_shapes(ANY_SHAPE, shapes)
                self._set_addresses(ANY_SHAPE, buffers)
                self._check(self._enqueue(ANY_SHAPE), "run the engine")
            buffers.download(outputs, self._computing)
        results += [buffers.collect() for buffers in busy]
        return [np.concatenate(pieces_of_one) for pieces_of_one in zip(*results, strict=True)]

    def close(self) -> None:
        try:
            self._copying.synchronize()
            self._computing.synchronize()
            if self._cuda_graph:
                self._cuda_graph.destroy()
        finally:
            self._contexts.clear()
            while self._owners:
                self._owners.pop()
            while self._buffers:
                self._buffers.pop().free()
            del self._copying, self._computing

    def _add_context(self, profile: int) -> None:
        settings = []
        if self._trt.is_rtx and profile == ONE_SNIPPET:
            # It swaps kernels as it compiles better ones, so it must record its own graphs.
            settings = [self._owners[1].create_runtime_config()]
            settings[0].cuda_graph_strategy = self._trt.api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self._owners += settings
        self._contexts[profile] = self._owners[1].create_execution_context(*settings)
        self._check(self._contexts[profile] is not None, "make an execution context")
        # Unlike the other calls, this one raises if it fails.
        self._contexts[profile].set_optimization_profile_async(profile, self._computing.handle)

    def _prepare_one_snippet(self) -> None:
        """For one snippet, launching the kernels costs more than running them.

        So they are recorded as a CUDA graph, from a context whose shapes and addresses stay put.
        """
        self._one_snippet_outputs = self._set_shapes(ONE_SNIPPET, self._signature.smallest)
        self._set_addresses(ONE_SNIPPET, self._buffers[0])
        self._launch_one_snippet()  # The first run sets things up, which cannot be recorded.
        self._computing.synchronize()
        if not self._trt.is_rtx:
            stream = self._computing.handle
            self._cuda_graph = CudaGraph.capture(stream, lambda: self._enqueue(ONE_SNIPPET))
            if not self._cuda_graph:
                log.info("This engine cannot be recorded as a CUDA graph, and runs without one.")

    def _launch_one_snippet(self) -> None:
        if self._cuda_graph:
            self._cuda_graph.launch()
        else:
            self._check(self._enqueue(ONE_SNIPPET), "run the engine")

    def _set_shapes(self, profile: int, inputs: Shapes) -> Shapes:
        """Returns the outputs' shapes."""
        for name, shape in inputs.items():
            self._check(
                self._contexts[profile].set_input_shape(name, shape), f"take {name} {shape}"
            )
        names = self._signature.outputs
        outputs = {name: tuple(self._contexts[profile].get_tensor_shape(name)) for name in names}
        self._check(
            all(min(shape, default=0) > 0 for shape in outputs.values()), "size the outputs"
        )
        return outputs

    def _set_addresses(self, profile: int, buffers: Buffers) -> None:
        for name, address in buffers.addresses.items():
            self._check(self._contexts[profile].set_tensor_address(name, address), f"bind {name}")

    def _enqueue(self, profile: int) -> bool:
        return self._contexts[profile].execute_async_v3(self._computing.handle)

    def _check(self, succeeded: bool, what: str) -> None:
        require(succeeded, f"{self._trt} could not {what}. Its reason is above.")
