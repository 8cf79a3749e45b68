"""Memory for one run of an engine, pinned on the host and mirrored on the GPU."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ssn_tf.runtime.gpu.libraries import Gpu
from ssn_tf.runtime.gpu.signatures import Shapes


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
        return {name: int(own) for name, own in self._device.items()}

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
