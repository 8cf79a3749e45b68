"""The CUDA driver's own library: for finding a GPU, and for CUDA graphs, which PyCUDA lacks."""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

from ssn_tf.core.errors import require

_CAPTURE_MODE_THREAD_LOCAL = 1


@functools.cache
def library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def has_gpu() -> bool:
    """Needs neither PyCUDA nor TensorRT, so that their absence can be pointed out."""
    try:
        return library().cuInit(0) == 0
    except OSError:
        return False


class CudaGraph:
    """Work that was recorded once on a stream, and is launched again in one call."""

    def __init__(self, stream: int, handle: ctypes.c_void_p) -> None:
        self._stream, self._handle = ctypes.c_void_p(stream), handle

    @classmethod
    def capture(cls, stream: int, enqueue: Callable[[], bool]) -> "CudaGraph | None":
        """Records what `enqueue` launches, without running it. Not all work can be recorded."""
        cuda, on = library(), ctypes.c_void_p(stream)
        graph, handle = ctypes.c_void_p(), ctypes.c_void_p()
        if cuda.cuStreamBeginCapture_v2(on, _CAPTURE_MODE_THREAD_LOCAL):
            return None
        try:
            enqueued = enqueue()
        finally:
            failed = cuda.cuStreamEndCapture(on, ctypes.pointer(graph))
        if failed:
            return None
        failed = not enqueued or cuda.cuGraphInstantiateWithFlags(
            ctypes.pointer(handle), graph, ctypes.c_ulonglong(0)
        )
        _call("cuGraphDestroy", graph)
        return None if failed else cls(stream, handle)

    def launch(self) -> None:
        _call("cuGraphLaunch", self._handle, self._stream)

    def destroy(self) -> None:
        _call("cuGraphExecDestroy", self._handle)


def _call(function: str, *arguments: ctypes.c_void_p) -> None:
    status = getattr(library(), function)(*arguments)
    require(status == 0, f"The GPU failed: {function} gave CUDA error {status}.")
