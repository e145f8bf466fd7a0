"""The driver interface on NVIDIA's cuda-bindings, with CUDA graphs."""

import ctypes
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trteval.cuda.driver import Driver, Event, Kernel, Pointer, Stream
from trteval.cuda.gpus import Gpu
from trteval.errors import DeviceError


class BindingsDriver(Driver):
    name = "cuda-bindings"

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self._cuda = import_module("cuda.bindings.driver")
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", gpu.index)
        self._call("cuCtxPushCurrent", self._call("cuDevicePrimaryCtxRetain", device))
        self.on_close(self._call, "cuDevicePrimaryCtxRelease", device)
        self.on_close(self._call, "cuCtxPopCurrent")

    def allocate(self, nbytes: int) -> Pointer:
        return Pointer(self._own("cuMemAlloc", "cuMemFree", nbytes))

    def stream(self) -> Stream:
        flags = self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        return Stream(self._own("cuStreamCreate", "cuStreamDestroy", flags))

    def event(self) -> Event:
        return Event(self._own("cuEventCreate", "cuEventDestroy", 0))

    def kernels(self, cubin: bytes, *names: str) -> list[Kernel]:
        module = self._own("cuModuleLoadData", "cuModuleUnload", cubin)
        return [Kernel(int(self._call("cuModuleGetFunction", module, n.encode()))) for n in names]

    def upload(self, target: Pointer, source: NDArray[Any], stream: Stream) -> None:
        self._call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, stream)

    def download(self, target: NDArray[Any], source: Pointer, stream: Stream) -> None:
        self._call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, stream)

    def zero(self, target: Pointer, nbytes: int, stream: Stream) -> None:
        self._call("cuMemsetD8Async", target, 0, nbytes, stream)

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], threads: int, argument: bytes, stream: Stream
    ) -> None:
        value = ctypes.create_string_buffer(argument, len(argument))
        pointers = (ctypes.c_void_p * 1)(ctypes.addressof(value))
        shape = (*grid, 1, threads, 1, 1)
        self._call("cuLaunchKernel", kernel, *shape, 0, stream, ctypes.addressof(pointers), 0)

    def record(self, event: Event, stream: Stream) -> None:
        self._call("cuEventRecord", event, stream)

    def wait(self, stream: Stream, event: Event) -> None:
        self._call("cuStreamWaitEvent", stream, event, 0)

    def synchronize(self, event: Event) -> None:
        self._call("cuEventSynchronize", event)

    def elapsed_ms(self, start: Event, end: Event) -> float:
        return float(self._call("cuEventElapsedTime", start, end))

    def capture(self, stream: Stream, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        mode = self._cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            self._call("cuStreamBeginCapture", stream, mode)
            try:
                enqueue()
            finally:
                graph = self._own("cuStreamEndCapture", "cuGraphDestroy", stream)
            executable = self._own("cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        except DeviceError:
            return None  # some engines cannot be captured, and still run when called directly

        def replay() -> None:
            self._call("cuGraphLaunch", executable, stream)

        return replay

    def _pinned_bytes(self, nbytes: int) -> NDArray[np.uint8]:
        address = self._own("cuMemAllocHost", "cuMemFreeHost", nbytes)
        return np.frombuffer(memoryview((ctypes.c_uint8 * nbytes).from_address(address)), np.uint8)

    def _drain(self) -> None:
        self._call("cuCtxSynchronize")

    def _own(self, create: str, destroy: str, *arguments: object) -> int:
        handle = int(self._call(create, *arguments))
        self.on_close(self._call, destroy, handle)
        return handle

    def _call(self, function: str, *arguments: object) -> Any:
        try:
            status, *results = getattr(self._cuda, function)(*arguments)
        except RuntimeError as error:  # the installed driver lacks this function
            raise self._failure(f"{function}: {error}", out_of_memory=False) from None
        if status.value:
            out_of_memory = status.name == "CUDA_ERROR_OUT_OF_MEMORY"
            raise self._failure(f"{function}: {status.name}", out_of_memory)
        return results[0] if results else None
