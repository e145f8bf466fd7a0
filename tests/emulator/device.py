"""A GPU's memory and streams, as unforgiving as CUDA allows.

Queued work runs only when the host waits for it. Fresh memory holds rubbish, and so does the target
of a download until it has been waited for. Two streams that touch one buffer without an event
between them are a fault, whatever the outcome.
"""

import ctypes
import itertools
import os
import struct
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

_libc = ctypes.CDLL(None)
_libc.malloc.restype, _libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
_libc.free.argtypes = [ctypes.c_void_p]
RUBBISH = 0xFF  # NaN as a float, -1 as an integer


class MisuseError(Exception):
    """The code under test broke a rule."""


class CudaError(Exception):
    """An error code that a real driver may return to correct code."""


def require(condition, message):
    if not condition:
        raise MisuseError(message)


def view(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


@dataclass(eq=False)
class Buffer:
    address: int
    nbytes: int
    pinned: bool
    uses: list = field(default_factory=list)  # (stream, tick, writes) since the last write


@dataclass(eq=False)
class Stream:
    clock: Counter = field(default_factory=Counter)  # the work of each stream that this one follows
    captured: list | None = None
    capture_spoiled: bool = False


@dataclass(eq=False)
class Event:
    clock: Counter | None = None
    time_ms: float | None = None


class Device:
    def __init__(self, kernels, guard_bytes=256):
        self.kernels, self.guard_bytes = kernels, guard_bytes
        self.name, self.capability, self.sm_count = "Emulated GPU", 87, 8
        self.memory_bytes, self.driver_version, self.count = 8 << 30, 13000, 1
        self.reverse = False
        self.faults, self.log, self.contexts = [], [], []
        self.buffers, self.objects = {}, {}
        self._handles = itertools.count(0x1000, 0x10)
        self._pending, self._host_clock, self._now_ms = [], Counter(), 0.0

    def leaks(self):
        return [*self.buffers.values(), *self.objects.values(), *self.contexts]

    def add(self, thing):
        self.objects[handle := next(self._handles)] = thing
        return handle

    def get(self, handle, kind):
        require(isinstance(self.objects.get(handle), kind), f"{handle:#x} is no {kind.__name__}")
        return self.objects[handle]

    def allocate(self, nbytes, pinned):
        require(nbytes > 0, "an allocation of no bytes")
        if nbytes + sum(buffer.nbytes for buffer in self.buffers.values()) > self.memory_bytes:
            raise CudaError(2)
        address = _libc.malloc(nbytes + self.guard_bytes)
        ctypes.memset(address, RUBBISH, nbytes + self.guard_bytes)
        self.buffers[address] = Buffer(address, nbytes, pinned)
        self.log.append("allocate")
        return address

    def free(self, address):
        require(address in self.buffers, "freeing what is not allocated")
        buffer = self.buffers[address]
        require(self._follows(self._host_clock, buffer.uses), "freeing a buffer that is in use")
        overrun = (view(address + buffer.nbytes, self.guard_bytes) != RUBBISH).any()
        _libc.free(self.buffers.pop(address).address)
        require(not overrun, "something wrote past a buffer's end")

    def buffer_at(self, address):
        return next((b for b in self.buffers.values() if 0 <= address - b.address < b.nbytes), None)

    def whole(self, address, nbytes, pinned=False):
        """The buffer that starts at `address`. Its size and its kind must be just as stated."""
        buffer = self.buffers.get(address)
        require(
            buffer and buffer.pinned == pinned, f"not {'pinned' if pinned else 'device'} memory"
        )
        require(buffer.nbytes == nbytes, f"{nbytes} bytes for a buffer of {buffer.nbytes}")
        return buffer

    def enqueue(self, handle, name, run, reads=(), writes=()):
        require(self.contexts, "no context is current")
        require(handle, "work on the default stream")
        stream = self.get(handle, Stream)
        if stream.captured is not None:
            stream.captured.append((name, run, reads, writes))
            return
        stream.clock |= self._host_clock
        stream.clock[handle] += 1
        for buffer in {*reads, *writes}:
            writing = buffer in writes
            rivals = [use for use in buffer.uses if writing or use[2]]
            require(self._follows(stream.clock, rivals), f"{name} races with another stream")
            buffer.uses = [*buffer.uses * (not writing), (handle, stream.clock[handle], writing)]
        self.log.append(name)
        self._pending.append((handle, stream.clock[handle], run))

    def upload(self, target, source, nbytes, stream):
        buffers = [self.whole(source, nbytes, pinned=True)], [self.whole(target, nbytes)]
        queued = zlib.crc32(view(source, nbytes))

        def run():
            require(
                zlib.crc32(view(source, nbytes)) == queued, "pixels changed during their upload"
            )
            ctypes.memmove(target, source, nbytes)

        self.enqueue(stream, "upload", run, *buffers)

    def download(self, target, source, nbytes, stream):
        buffers = [self.whole(source, nbytes)], [self.whole(target, nbytes, pinned=True)]
        self.enqueue(stream, "download", lambda: ctypes.memmove(target, source, nbytes), *buffers)
        ctypes.memset(target, RUBBISH, nbytes)

    def launch(self, name, grid, threads, argument, stream):
        require(0 < threads <= 1024 and min(grid) > 0 and grid[1] < 65536, "a bad launch shape")
        words = np.frombuffer(argument, np.uint64, len(argument) // 8).tolist()
        touched = [buffer for buffer in map(self.buffer_at, words) if buffer]
        require(not any(buffer.pinned for buffer in touched), "a kernel was given host memory")

        def run():
            if name == "preprocess" and os.environ.get("DOUBLE_COMPILER"):
                return _preprocess(argument, images=grid[1])
            diverged = self.kernels[f"launch_{name}"](argument, *grid, threads, self.reverse)
            require(not diverged, f"the threads of {name} wait at different barriers")

        self.enqueue(stream, name, run, writes=touched)

    def record(self, event, stream):
        self.enqueue(stream, "record", lambda: setattr(event, "time_ms", self._now_ms))
        event.clock, event.time_ms = self.get(stream, Stream).clock.copy(), None

    def synchronize(self, clock=None):
        """Run the work that `clock` follows, or all of it, and nothing else."""
        streams = [thing for thing in self.objects.values() if isinstance(thing, Stream)]
        require(all(stream.captured is None for stream in streams), "waiting during a capture")
        for other in [stream.clock for stream in streams] if clock is None else [clock]:
            self._host_clock |= other
        due = [work for work in self._pending if self._follows(self._host_clock, [work])]
        self._pending = [work for work in self._pending if work not in due]
        self.log.append("synchronize")
        for _, _, run in due:
            start = time.perf_counter()
            run()
            self._now_ms += (time.perf_counter() - start) * 1000

    @staticmethod
    def _follows(clock, work):
        return all(clock[stream] >= tick for stream, tick, _ in work)


def _preprocess(argument, images):
    """As the kernel does. Emulating it takes as long as a real compiler's whole inference."""
    source, target, table, pixels, size, bgr, channels_last = struct.unpack("3Q4i", argument)
    given = view(source, images * pixels * 3).reshape(images, pixels, 3)[..., :: -1 if bgr else 1]
    made = view(target, given.size * size).view(f"u{size}")
    planes = (
        made.reshape(given.shape).swapaxes(1, 2) if channels_last else made.reshape(images, 3, -1)
    )
    for channel, values in enumerate(view(table, 3 * 256 * size).view(made.dtype).reshape(3, -1)):
        planes[:, channel] = values.take(given[..., channel])
