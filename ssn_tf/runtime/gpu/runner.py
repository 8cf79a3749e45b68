"""Runs one engine. The GPU's context must be current for every call.

Pieces of work take two sets of buffers in turn, so that one is uploaded while the other runs:

    copying     upload 0   upload 1                  upload 2
    computing              run 0, download 0         run 1, download 1         run 2, ...
"""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.core.log import log
from ssn_tf.runtime.gpu.buffers import Buffers
from ssn_tf.runtime.gpu.driver import CudaGraph
from ssn_tf.runtime.gpu.libraries import Gpu, TensorRT
from ssn_tf.runtime.gpu.signatures import ANY_SHAPE, ONE_SNIPPET, Shapes, Signature

_NON_BLOCKING = 1  # A stream that does not wait for other libraries' work on the default one.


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
        return [np.concatenate(own) for own in zip(*results, strict=True)]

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
        self._check(all(min(own, default=0) > 0 for own in outputs.values()), "size the outputs")
        return outputs

    def _set_addresses(self, profile: int, buffers: Buffers) -> None:
        for name, address in buffers.addresses.items():
            self._check(self._contexts[profile].set_tensor_address(name, address), f"bind {name}")

    def _enqueue(self, profile: int) -> bool:
        return self._contexts[profile].execute_async_v3(self._computing.handle)

    def _check(self, succeeded: bool, what: str) -> None:
        require(succeeded, f"{self._trt} could not {what}. Its reason is above.")
