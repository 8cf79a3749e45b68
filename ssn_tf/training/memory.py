"""Stops the C library from handing a training step's memory back to the system."""

import ctypes
import platform

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Each step frees tensors of a few megabytes, and the next asks for the same again.

    By default glibc returns them in between, and the page faults can double a step's time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TOP_PAD, 64 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
