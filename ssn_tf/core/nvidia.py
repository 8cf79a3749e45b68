"""What NVIDIA's driver says of this machine. It needs no CUDA library but the driver's own."""

import contextlib
import ctypes
import dataclasses
import functools
import os
import sys
from pathlib import Path
from typing import Any

_STUB, _NO_DEVICE = 34, 100
_BLOCKING_SYNC = 4
_PCI, JETSON_RELEASE = Path("/sys/bus/pci/devices"), Path("/etc/nv_tegra_release")
_MODULE = (
    "Its nvidia-uvm module may not be loaded, and a service with NoNewPrivileges cannot load it: "
    "run `sudo nvidia-modprobe -u -c=0`."
)
_UPDATED = "Its library and its kernel module differ, as after an update: restart the machine."
_REMEDIES = {
    _NO_DEVICE: "Check CUDA_VISIBLE_DEVICES, and that this user is in the groups video and render.",
    802: "The system is not ready: start nvidia-fabricmanager.",
    **dict.fromkeys([803, 804], _UPDATED),
}


@dataclasses.dataclass(frozen=True)
class Driver:
    gpu: str | None = None  # The first that CUDA_VISIBLE_DEVICES leaves.
    fault: str | None = None  # Why a GPU that is there cannot be used, and what to do.
    cuda: tuple[int, int] | None = None  # The newest CUDA that it runs.

    @property
    def has_gpu(self) -> bool:
        """Whether it can be used or not."""
        return bool(self.gpu or self.fault)


@functools.cache
def library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def driver() -> Driver:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Driver()
    try:
        cuda = library()
        status = cuda.cuInit(0)
    except OSError:
        status = _STUB
    if status in (_STUB, _NO_DEVICE) and not _has_hardware():
        return Driver()
    if status == _STUB:
        remedy = "Install it or, for a container, start that with --gpus=all."
        return Driver(fault=f"There is an NVIDIA GPU, but its driver is not here. {remedy}")
    version, name, error = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_char_p()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    newest = version.value // 1000, version.value % 1000 // 10
    if status := status or cuda.cuDeviceGetName(name, len(name), 0):
        cuda.cuGetErrorName(status, ctypes.byref(error))
        told = f"{(error.value or b'error').decode()}, {status}"
        fault = f"NVIDIA's driver fails to start ({told}). {_REMEDIES.get(status, _MODULE)}"
        return Driver(fault=fault, cuda=newest)
    return Driver(name.value.decode(errors="replace"), cuda=newest)


def prepare_primary_context() -> None:
    """FFmpeg shares the GPU's primary context only if its threads sleep while they wait."""
    library().cuDevicePrimaryCtxSetFlags_v2(0, _BLOCKING_SYNC)


def is_jetson() -> bool:
    return JETSON_RELEASE.exists()


def _has_hardware() -> bool:
    """A Jetson, or a display controller of NVIDIA's on Linux's PCI bus."""
    for device in _PCI.glob("*"):
        with contextlib.suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.strip() == "0x10de" and kind.startswith("0x03"):
                return True
    return is_jetson()
