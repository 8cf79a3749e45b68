"""A strict stand-in for NVIDIA's driver, libcuda.so.1, over which the real PyCUDA runs.

The library is compiled here, and hands every call to a `Machine`. Work on a stream is put off until
someone waits for it, and device memory starts as garbage. So a missing wait, or a buffer that is
used again too soon, gives wrong numbers. Misuse is an assertion, which `assert_all_freed` repeats.
"""

import collections
import contextlib
import ctypes
import itertools
import re
import subprocess
import threading
import traceback
import weakref
from pathlib import Path

import numpy as np

ERRORS = {2: "OUT_OF_MEMORY", 100: "NO_DEVICE", 719: "LAUNCH_FAILED", 803: "SYSTEM_DRIVER_MISMATCH"}
_TEXTS = {
    code: ctypes.create_string_buffer(f"CUDA_ERROR_{name}".encode())
    for code, name in ERRORS.items()
}
_UNKNOWN = ctypes.create_string_buffer(b"CUDA_ERROR_UNKNOWN")
_HOOK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_uint64] * 4)
# Without a machine there is no GPU, as the tests that come later in this process expect.
_SOURCE = """
#include <string.h>
typedef unsigned long W;
int (*hook)(const char *, W, W, W, W);
#define CALL(name) int name(W a, W b, W c, W d) { \\
    return hook ? hook(#name, a, b, c, d) : strcmp(#name, "cuInit") ? 0 : 100; }
"""


def load_driver(folder, pycuda):
    """With every function that PyCUDA or ssn_tf names. Once it is loaded, they find it by name."""
    ours = Path(__file__).parents[2] / "ssn_tf"
    users = [
        *pycuda.glob("_driver*.so"),
        ours / "core/nvidia.py",
        ours / "runtime/tensorrt/cuda.py",
    ]
    names = {name for user in users for name in re.findall(rb"\bcu[A-Z]\w+", user.read_bytes())}
    source = _SOURCE + "".join(f"CALL({name.decode()})\n" for name in names)
    library = folder / "libcuda.so.1"
    words = "cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "-xc", "-"
    subprocess.run(words, input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


def put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


class Machine:
    """One pretended GPU. Each method that begins with `cu` is the driver's function."""

    def __init__(self):
        self.name, self.capability, self.version, self.status = "Double", (8, 7), 12060, 0
        self.calls, self.faults = [], []
        self.failures = {}  # A call's name, and which of those still to come fails: 0 is the next.
        self.failures_last = False
        self.alive = weakref.WeakSet()  # TensorRT's objects.
        self.device, self.pinned, self.graphs, self.streams, self.events = {}, {}, {}, {}, {}
        self.numbers = itertools.count(1 << 32, 1 << 32)  # A handle cut to 32 bits is 0.
        self.depths = collections.Counter()  # Of each thread's stack of contexts.
        self.context_flags = 0

    @contextlib.contextmanager
    def behind(self, library):
        hook = _HOOK(self._dispatch)
        slot = ctypes.c_void_p.in_dll(library, "hook")
        slot.value = ctypes.cast(hook, ctypes.c_void_p).value
        try:
            yield self
        finally:
            slot.value = None

    def _dispatch(self, name, *arguments):
        name = name.decode().removesuffix("_v2")
        try:
            needs_context = not re.match("cu(Init|Driver|Get|Device|CtxPush)", name)
            if needs_context and not self.works(name):
                if name == "cuStreamEndCapture":  # Which ends it even so.
                    self.streams[arguments[0]].recording = None
                return 2 if "Alloc" in name else 719
            return getattr(self, name)(*arguments) or 0
        except Exception:
            self.faults.append(traceback.format_exc())
            return 999

    def works(self, name):
        assert self.depths[threading.get_ident()], f"{name} without a current context"
        self.calls.append(name)
        if name not in self.failures:
            return True
        self.failures[name] -= 1
        return self.failures[name] >= 0 if self.failures_last else self.failures[name] != -1

    def track(self, thing):
        self.alive.add(thing)
        weakref.finalize(thing, self._note_freeing, type(thing).__name__).atexit = False

    def _note_freeing(self, name):
        if not self.depths[threading.get_ident()]:
            self.faults.append(f"{name} was freed without a current context")

    def memory(self, address, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        assert size <= len(self.device[address]), "past the end of a device buffer"
        return self.device[address][:size].view(dtype).reshape(shape)

    def assert_idle(self):
        assert not any(stream.queue for stream in self.streams.values()), "work is in flight"

    def assert_all_freed(self):
        assert not self.faults, self.faults[0]
        assert not (self.device or self.pinned or self.graphs or self.streams or self.events)
        assert not list(self.alive) and not any(self.depths.values())

    def _new(self, table, pointer, thing):
        table[handle := next(self.numbers)] = thing
        put(pointer, handle)

    def cuInit(self, *_):
        return self.status

    def cuDriverGetVersion(self, version, *_):
        put(version, self.version, ctypes.c_int)

    def cuGetErrorName(self, code, text, *_):
        put(text, ctypes.addressof(_TEXTS.get(code & 0xFFFF, _UNKNOWN)))

    cuGetErrorString = cuGetErrorName

    def cuDeviceGet(self, device, *_):
        put(device, 0, ctypes.c_int)

    def cuDeviceGetName(self, name, *_):
        ctypes.memmove(name, self.name.encode() + b"\0", len(self.name) + 1)

    def cuDeviceComputeCapability(self, major, minor, *_):
        for pointer, value in zip((major, minor), self.capability, strict=True):
            put(pointer, value, ctypes.c_int)

    def cuDevicePrimaryCtxSetFlags(self, _, flags, *__):
        self.context_flags = flags & 0xFFFF

    def cuDevicePrimaryCtxRetain(self, context, *_):
        assert self.context_flags == 4, "FFmpeg would refuse to share this context"
        put(context, 1 << 31)

    def cuCtxPushCurrent(self, *_):
        self.depths[threading.get_ident()] += 1

    def cuCtxPopCurrent(self, *_):
        self.depths[threading.get_ident()] -= 1

    cuCtxDetach = cuCtxPopCurrent  # PyCUDA calls it when it collects a context.

    def cuMemAlloc(self, pointer, size, *_):
        self._new(self.device, pointer, np.full(size, 0x55, np.uint8))

    def cuMemFree(self, address, *_):
        self.assert_idle()
        del self.device[address]

    def cuMemHostAlloc(self, pointer, size, *_):
        memory = np.empty(size, np.uint8)
        self.pinned[memory.ctypes.data] = memory
        put(pointer, memory.ctypes.data)

    def cuMemFreeHost(self, address, *_):
        self.assert_idle()
        del self.pinned[address]

    def cuMemcpyHtoDAsync(self, device, host, size, stream):
        target, source = self.memory(device, [size], np.uint8), self.pinned[host][:size]
        self.streams[stream].put(lambda: np.copyto(target, source))

    def cuMemcpyDtoHAsync(self, host, device, size, stream):
        target, source = self.pinned[host][:size], self.memory(device, [size], np.uint8)
        self.streams[stream].put(lambda: np.copyto(target, source))

    def cuStreamCreate(self, pointer, *_):
        self._new(self.streams, pointer, Stream())

    def cuStreamDestroy(self, stream, *_):
        del self.streams[stream]

    def cuStreamSynchronize(self, stream, *_):
        self.streams[stream].run_to(self.streams[stream].count)

    def cuStreamWaitEvent(self, stream, event, *_):
        other, count = self.events[event]
        self.streams[stream].put(lambda: other.run_to(count))

    def cuEventCreate(self, pointer, *_):
        self._new(self.events, pointer, None)

    def cuEventDestroy(self, event, *_):
        del self.events[event]

    def cuEventRecord(self, event, stream, *_):
        self.events[event] = self.streams[stream], self.streams[stream].count

    def cuEventSynchronize(self, event, *_):
        stream, count = self.events[event]
        stream.run_to(count)

    def cuStreamBeginCapture(self, stream, *_):
        self.streams[stream].recording = []

    def cuStreamEndCapture(self, stream, graph, *_):
        self._new(self.graphs, graph, self.streams[stream].recording)
        self.streams[stream].recording = None

    def cuGraphInstantiateWithFlags(self, executable, graph, flags, _):
        assert flags == 0
        self._new(self.graphs, executable, self.graphs[graph])

    def cuGraphLaunch(self, executable, stream, *_):
        for work in self.graphs[executable]:
            self.streams[stream].put(work)

    def cuGraphDestroy(self, graph, *_):
        del self.graphs[graph]

    cuGraphExecDestroy = cuGraphDestroy


class Stream:
    def __init__(self):
        self.queue, self.done, self.recording = collections.deque(), 0, None

    @property
    def count(self):
        return self.done + len(self.queue)

    def put(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

    def run_to(self, count):
        assert self.recording is None, "waited during a capture"
        while self.done < count:
            self.done += 1
            self.queue.popleft()()
