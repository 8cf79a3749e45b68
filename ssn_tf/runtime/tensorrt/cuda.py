"""Imports TensorRT and PyCUDA, holds the GPU's context, and records CUDA graphs."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ssn_tf.core.errors import InputError, require

_SET_UP = 'In the ssn_tf folder: pip install ".[tensorrt]". On a Jetson, see docs/deployment.md.'
_CAPTURE_MODE_THREAD_LOCAL = 1


@dataclasses.dataclass(frozen=True)
class TensorRT:
    api: ModuleType
    logger: Any  # One a process, which must outlive all that was made with it.

    @property
    def is_rtx(self) -> bool:
        return self.api.__name__ == "tensorrt_rtx"

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.api.__version__}"


@functools.cache
def import_tensorrt(for_another_gpu: bool = False) -> TensorRT:
    """TensorRT if it is installed, or else TensorRT-RTX, which alone can build for another GPU."""
    for name in ["tensorrt_rtx"] if for_another_gpu else ["tensorrt", "tensorrt_rtx"]:
        try:
            api = importlib.import_module(name)
        except ImportError as error:
            if error.name != name:
                raise InputError(f"{name} cannot be imported ({error}). {_SET_UP}") from error
            continue
        trt = TensorRT(api, api.Logger(api.Logger.ERROR))
        if not trt.is_rtx and tuple(map(int, api.__version__.split(".")[:2])) < (10, 3):
            raise InputError(f"{trt} is too old. Install 10.3 or newer, as in JetPack 6.1.")
        return trt
    if for_another_gpu:
        raise InputError("Building for another GPU needs TensorRT-RTX: pip install tensorrt-rtx")
    raise InputError(f"TensorRT is not installed. {_SET_UP}")


@dataclasses.dataclass(frozen=True)
class Gpu:
    cuda: ModuleType  # pycuda.driver
    context: Any
    name: str
    capability: str  # Such as "8.6".

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Every call to CUDA or TensorRT goes inside this, on whichever thread makes it."""
        try:
            self.context.push()
            try:
                yield
            finally:
                self.context.pop()
        except (self.cuda.Error, RuntimeError) as error:  # PyCUDA's, and TensorRT's bindings'.
            raise InputError(f"The GPU failed: {error}") from error


@functools.cache
def open_gpu() -> Gpu:
    """The first that CUDA_VISIBLE_DEVICES leaves.

    Its primary context is the one that TensorRT uses, and is shared with whatever else runs in the
    process. It is retained once, because PyCUDA can release it only from the thread that did so.
    """
    try:
        cuda = importlib.import_module("pycuda.driver")
    except ImportError as error:
        raise InputError(
            f"PyCUDA cannot be imported ({error}). It needs NVIDIA's driver. {_SET_UP} To build "
            "without a GPU, give --compute_capability."
        ) from error
    try:
        cuda.init()
        device = cuda.Device(0)
        capability = "{}.{}".format(*device.compute_capability())
        return Gpu(cuda, device.retain_primary_context(), device.name(), capability)
    except cuda.Error as error:
        raise InputError(f"No GPU can be used ({error}). Check it with nvidia-smi.") from error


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
