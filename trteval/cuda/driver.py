"""The small interface through which trteval uses a GPU, whichever package provides it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, ClassVar, NewType

import numpy as np
from numpy.typing import NDArray

from trteval.cuda.gpus import Gpu
from trteval.errors import DeviceError

Pointer = NewType("Pointer", int)
Stream = NewType("Stream", int)
Event = NewType("Event", int)
Kernel = NewType("Kernel", int)


class Driver(ABC):
    """One GPU's primary context, which TensorRT and ONNX Runtime share.

    It is current on the opening thread until `close`, and every call must come from that thread.
    The driver owns whatever it hands out, pinned arrays too: none of it outlives `close`.
    Work on a stream is only queued; `synchronize` is the one call that waits.
    """

    name: ClassVar[str]

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._releases = ExitStack()

    def on_close(self, release: Callable[..., object], *arguments: object) -> None:
        """Have `close` call this, before whatever was registered earlier."""

        def quietly() -> None:
            # After a fault every call fails, and the first error is the one to report.
            with suppress(DeviceError):
                release(*arguments)

        self._releases.callback(quietly)

    def close(self) -> None:
        self.on_close(self._drain)
        self._releases.close()

    def pinned(self, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        """An array in page-locked memory, which copies to and from the GPU need to be queued."""
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return self._pinned_bytes(nbytes).view(dtype).reshape(shape)

    def constant(self, values: NDArray[Any], stream: Stream) -> Pointer:
        """Copy an array to the GPU, for the work that is queued on `stream` from now on."""
        staged = self.pinned(values.shape, values.dtype.name)
        staged[:] = values
        address = self.allocate(staged.nbytes)
        self.upload(address, staged, stream)
        return address

    def capture(self, stream: Stream, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        """Record, without running it, what `enqueue` queues, as a CUDA graph.

        Returns the function that queues the graph, or None where it cannot be recorded.
        """
        return None

    @abstractmethod
    def allocate(self, nbytes: int) -> Pointer: ...

    @abstractmethod
    def stream(self) -> Stream:
        """A stream that never waits for the default one."""

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def kernels(self, cubin: bytes, *names: str) -> list[Kernel]: ...

    @abstractmethod
    def upload(self, target: Pointer, source: NDArray[Any], stream: Stream) -> None: ...

    @abstractmethod
    def download(self, target: NDArray[Any], source: Pointer, stream: Stream) -> None: ...

    @abstractmethod
    def zero(self, target: Pointer, nbytes: int, stream: Stream) -> None: ...

    @abstractmethod
    def launch(
        self, kernel: Kernel, grid: tuple[int, int], threads: int, argument: bytes, stream: Stream
    ) -> None:
        """Each of trteval's kernels takes one struct by value; `argument` is its bytes."""

    @abstractmethod
    def record(self, event: Event, stream: Stream) -> None: ...

    @abstractmethod
    def wait(self, stream: Stream, event: Event) -> None:
        """Make the stream's later work wait for the event. The host does not wait."""

    @abstractmethod
    def synchronize(self, event: Event) -> None: ...

    @abstractmethod
    def elapsed_ms(self, start: Event, end: Event) -> float: ...

    @abstractmethod
    def _pinned_bytes(self, nbytes: int) -> NDArray[np.uint8]: ...

    @abstractmethod
    def _drain(self) -> None:
        """Wait for every stream."""

    def _failure(self, detail: str, out_of_memory: bool) -> DeviceError:
        where = f"cuda:{self.gpu.index} ({self.gpu.name})"
        if out_of_memory:
            return DeviceError(
                f"{where} is out of memory ({detail}). "
                "Use a smaller --batch, or stop other programs that use the GPU."
            )
        return DeviceError(f"{where} failed: {detail}. Run `trteval doctor` to check the setup.")
