"""Imports TensorRT and PyCUDA, holds the GPU's context, and records CUDA graphs."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import importlib.metadata
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ssn_tf.core import nvidia
from ssn_tf.core.errors import InputError, require

DOCTOR = "`ssn_tf doctor` reports on this machine."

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
        if not for_another_gpu:
            _check_driver_runs(name)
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


def cuda_build(name: str) -> int | None:
    """The major version of CUDA that pip's TensorRT was built for. JetPack's fits its driver."""
    for major in (13, 12):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            importlib.metadata.version(f"{name}_cu{major}_bindings")
            return major
    return None


def _check_driver_runs(name: str) -> None:
    """Otherwise TensorRT fails without a reason, while nvidia-smi looks healthy."""
    built, newest = cuda_build(name), nvidia.driver().cuda
    if built and newest and newest[0] < built:
        parts = " ".join(f"{name}_cu{built}{part}" for part in ("", "_bindings", "_libs"))
        other = f'pip uninstall {name} {parts}, and in the ssn_tf folder: pip install ".[tensorrt]"'
        raise InputError(
            f"This {name} is built for CUDA {built}, and the driver runs only up to CUDA "
            f"{newest[0]}.{newest[1]}. Update the driver{f', or: {other}' * (newest[0] >= 12)}."
        )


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
    require(
        (driver := nvidia.driver()).gpu,
        "There is no NVIDIA GPU. Give --backend=onnxruntime or, to build engines for another "
        "machine, `engine --compute_capability`.",
    )
    try:
        cuda = importlib.import_module("pycuda.driver")
    except ImportError as error:
        raise InputError(f"PyCUDA cannot be imported ({error}). {_SET_UP}") from error
    try:
        cuda.init()
        nvidia.prepare_primary_context()
        device = cuda.Device(0)
        capability = "{}.{}".format(*device.compute_capability())
        return Gpu(cuda, device.retain_primary_context(), device.name(), capability)
    except cuda.Error as error:
        raise InputError(f"{driver.gpu} cannot be used ({error}). {DOCTOR}") from error


class CudaGraph:
    """Work that was recorded once on a stream, and is launched again in one call."""

    def __init__(self, stream: int, handle: ctypes.c_void_p) -> None:
        self._stream, self._handle = ctypes.c_void_p(stream), handle

    @classmethod
    def capture(cls, stream: int, enqueue: Callable[[], bool]) -> "CudaGraph | None":
        """Records what `enqueue` launches, without running it. Not all work can be recorded."""
        cuda, on = nvidia.library(), ctypes.c_void_p(stream)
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
    status = getattr(nvidia.library(), function)(*arguments)
    require(status == 0, f"The GPU failed: {function} gave CUDA error {status}.")
