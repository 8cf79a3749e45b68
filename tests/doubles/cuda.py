"""A strict double of pycuda.driver, and of the driver's calls for CUDA graphs.

Work on a stream is put off until someone waits for it, and device memory starts as garbage. So a
missing wait, or a buffer that is used again too soon, gives wrong numbers. Misuse is an assertion.
"""

import collections
import ctypes
import itertools
import threading
import types
import weakref

import numpy as np


class Error(Exception):
    pass


class Machine:
    """The state of one pretended GPU."""

    def __init__(self):
        self.name, self.capability = "Double", (8, 7)
        self.calls = []
        self.failures = {}  # A call's name, and which of those still to come fails: 0 is the next.
        self.alive = weakref.WeakSet()
        self.device, self.pinned, self.graphs = {}, {}, {}  # By address or handle.
        self.streams = weakref.WeakValueDictionary()
        self.numbers = itertools.count(1 << 32, 1 << 32)
        self.depths = collections.Counter()  # Of each thread's stack of contexts.
        self.freed_without_context = []

    def works(self, name):
        assert self.depths[threading.get_ident()], f"{name} without a current context"
        self.calls.append(name)
        if name not in self.failures:
            return True
        self.failures[name] -= 1
        return self.failures[name] != -1

    def call(self, name):
        if not self.works(name):
            raise Error(f"{name} failed")

    def track(self, thing):
        self.alive.add(thing)
        weakref.finalize(thing, self._note_freeing, type(thing).__name__).atexit = False

    def _note_freeing(self, name):
        """PyCUDA's objects make their context current by themselves, but only on its own thread."""
        at_home = threading.current_thread() is threading.main_thread()
        if not (self.depths[threading.get_ident()] or (at_home and name in ("Stream", "Event"))):
            self.freed_without_context.append(name)

    def memory(self, address, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        assert size <= len(self.device[address]), "past the end of a device buffer"
        return self.device[address][:size].view(dtype).reshape(shape)

    def assert_idle(self):
        assert not any(stream.queue for stream in self.streams.values()), "work is in flight"

    def assert_all_freed(self):
        assert not (self.device or self.pinned or self.graphs)
        assert not list(self.alive) and not self.freed_without_context
        assert not any(self.depths.values())


class Stream:
    def __init__(self, machine, flags=0):
        machine.call("Stream")
        machine.track(self)
        self.machine, self.handle = machine, next(machine.numbers)
        self.queue, self.done, self.recording = collections.deque(), 0, None
        machine.streams[self.handle] = self

    def put(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

    def run_to(self, count):
        assert self.recording is None, "waited during a capture"
        while self.done < count:
            self.done += 1
            self.queue.popleft()()

    def synchronize(self):
        self.machine.call("Stream.synchronize")
        self.run_to(self.done + len(self.queue))

    def wait_for_event(self, event):
        self.machine.call("wait_for_event")
        handle, count, streams = event.handle, event.count, self.machine.streams
        self.put(lambda: streams[handle].run_to(count))


class Event:
    def __init__(self, machine, flags=0):
        machine.call("Event")
        machine.track(self)
        self.machine = machine

    def record(self, stream):
        self.machine.call("record")
        self.handle, self.count = stream.handle, stream.done + len(stream.queue)

    def synchronize(self):
        self.machine.call("Event.synchronize")
        self.machine.streams[self.handle].run_to(self.count)


class DeviceAllocation:
    def __init__(self, machine, size):
        machine.call("mem_alloc")
        assert type(size) is int  # Boost.Python takes no NumPy integer.
        self.machine, self.address = machine, next(machine.numbers)
        machine.device[self.address] = np.full(size, 0x55, np.uint8)

    def __int__(self):
        return self.address

    def free(self):
        self.machine.call("DeviceAllocation.free")
        self.machine.assert_idle()
        del self.machine.device[self.address]


class PagelockedHostAllocation(bytearray):
    def free(self):
        self.machine.call("PagelockedHostAllocation.free")
        self.machine.assert_idle()
        del self.machine.pinned[self.address]


def pycuda_driver(machine):
    def push():
        machine.depths[threading.get_ident()] += 1

    def pop():
        assert machine.depths[threading.get_ident()], "popped an empty stack"
        machine.depths[threading.get_ident()] -= 1

    def pagelocked_empty(size, dtype):
        machine.call("pagelocked_empty")
        owner = PagelockedHostAllocation(size * np.dtype(dtype).itemsize)
        array = np.ndarray(size, dtype, owner)
        owner.machine, owner.address = machine, array.ctypes.data
        machine.pinned[owner.address] = owner
        return array

    def copy(name, host, address, stream, work):
        machine.call(name)
        assert host.flags.c_contiguous and host.ctypes.data in machine.pinned, "not pinned"
        device = machine.memory(address, host.shape, host.dtype)
        stream.put(lambda: work(host, device))

    device = types.SimpleNamespace(
        name=lambda: machine.name,
        compute_capability=lambda: machine.capability,
        retain_primary_context=lambda: types.SimpleNamespace(push=push, pop=pop),
    )
    module = types.ModuleType("pycuda.driver")
    vars(module).update(
        Error=Error,
        init=lambda: None,
        Device=lambda number: [device][number],
        Stream=lambda flags: Stream(machine, flags),
        Event=lambda flags: Event(machine, flags),
        event_flags=types.SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2),
        mem_alloc=lambda size: DeviceAllocation(machine, size),
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda address, host, stream: copy(
            "memcpy_htod_async", host, address, stream, lambda host, device: np.copyto(device, host)
        ),
        memcpy_dtoh_async=lambda host, address, stream: copy(
            "memcpy_dtoh_async", host, address, stream, np.copyto
        ),
    )
    return module


class DriverLibrary:
    """Takes handles only as pointers: ctypes would cut a plain integer down to 32 bits."""

    def __init__(self, machine):
        self.machine = machine

    def cuInit(self, flags):
        return 0

    def cuStreamBeginCapture_v2(self, stream, mode):
        if not self.machine.works("cuStreamBeginCapture"):
            return 900
        self.machine.streams[stream.value].recording = []
        return 0

    def cuStreamEndCapture(self, stream, graph):
        stream = self.machine.streams[stream.value]
        recorded, stream.recording = stream.recording, None
        return self._new("cuStreamEndCapture", graph, recorded)

    def cuGraphInstantiateWithFlags(self, executable, graph, flags):
        assert isinstance(flags, ctypes.c_ulonglong)
        return self._new("cuGraphInstantiate", executable, self.machine.graphs[graph.value])

    def cuGraphLaunch(self, executable, stream):
        if not self.machine.works("cuGraphLaunch"):
            return 719
        for work in self.machine.graphs[executable.value]:
            self.machine.streams[stream.value].put(work)
        return 0

    def cuGraphDestroy(self, graph):
        self.machine.call("cuGraphDestroy")
        del self.machine.graphs[graph.value]
        return 0

    cuGraphExecDestroy = cuGraphDestroy

    def _new(self, name, pointer, work):
        if not self.machine.works(name):
            return 901
        pointer.contents.value = next(self.machine.numbers)
        self.machine.graphs[pointer.contents.value] = work
        return 0
