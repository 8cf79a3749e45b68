"""Imports TensorRT and PyCUDA, and holds the GPU's context."""

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ssn_tf.core.errors import InputError

_SET_UP = 'In the ssn_tf folder: pip install ".[tensorrt]". On a Jetson, see docs/deployment.md.'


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
