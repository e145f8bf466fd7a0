"""Run a network on the GPU from uint8 pixels to detections, with two batches in flight.

One stream uploads, so that the next batch's pixels travel while the other computes this batch.
Each batch in flight has its own pixels and results. Everything between them is shared, since the
computing stream finishes with it in order.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trteval.backends.base import IN_FLIGHT, Backend, BackendInfo, BatchResult
from trteval.backends.layer_times import LayerTime
from trteval.boxes import Pixels
from trteval.cuda.driver import Driver, Pointer, Stream
from trteval.cuda.preprocess import Preprocessor
from trteval.model.detector import Detector
from trteval.model.head import Output
from trteval.model.head_layout import layout_of
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress_batch
from trteval.nms.cuda import CudaNms
from trteval.progress import Stopwatch
from trteval.settings.nms import NmsSettings

_STAGES = ("preprocess", "inference", "nms", "download")


class Network(ABC):
    """A model that reads and writes device buffers of fixed address, on a stream of its own."""

    cold_ms = 0.0  # the time of any run that was needed to recognise it

    def __init__(self, driver: Driver, stream: Stream, detector: Detector) -> None:
        self._driver, self.stream, self.detector = driver, stream, detector
        self._input_bytes = math.prod(detector.input_shape) * np.dtype(detector.input_type).itemsize
        self.input = driver.allocate(self._input_bytes)
        self.outputs = [driver.allocate(output.nbytes) for output in detector.outputs]
        self._others: dict[Output, Pointer] = {}  # the outputs that NMS does not read

    def host_buffers(self) -> list[NDArray[Any]]:
        return [self._driver.pinned(one.shape, one.dtype) for one in self.detector.outputs]

    def download(self, buffers: Sequence[NDArray[Any]]) -> None:
        for host, address in zip(buffers, self.outputs, strict=True):
            self._driver.download(host, address, self.stream)

    def last_outputs(self) -> list[NDArray[Any]]:
        """Wait for the last inference and download it, into buffers that each call reuses."""
        self.download(self._inspected)
        self._driver.record(done := self._driver.event(), self.stream)
        self._driver.synchronize(done)
        return self._inspected

    def every_output(self) -> dict[str, NDArray[Any]]:
        """Do as `last_outputs`, with the unread outputs too, and name each."""
        for host, address in zip(self._other_buffers.values(), self._others.values(), strict=True):
            self._driver.download(host, address, self.stream)
        names = (one.name for one in self.detector.outputs)
        return dict(zip(names, self.last_outputs(), strict=True)) | self._other_buffers

    def run_blank(self) -> list[NDArray[Any]]:
        self._driver.zero(self.input, self._input_bytes, self.stream)
        self.enqueue()
        return self.last_outputs()

    def time_layers(self) -> list[LayerTime]:
        return []

    @functools.cached_property
    def _inspected(self) -> list[NDArray[Any]]:
        return self.host_buffers()

    @functools.cached_property
    def _other_buffers(self) -> dict[str, NDArray[Any]]:
        return {one.name: self._driver.pinned(one.shape, one.dtype) for one in self._others}

    @abstractmethod
    def enqueue(self) -> None:
        """Queue one inference, and do not wait for it."""

    @abstractmethod
    def can_capture(self) -> bool:
        """Whether `enqueue` may be recorded as a CUDA graph, now that it has run once."""


class _Slot:
    """The buffers and events of one batch in flight."""

    def __init__(self, driver: Driver, detector: Detector, results: list[NDArray[Any]]) -> None:
        self.staged = driver.pinned((detector.batch, *detector.size[::-1], 3), "uint8")
        self.pixels = driver.allocate(self.staged.nbytes)
        self.results = results
        self.upload_start, self.uploaded = driver.event(), driver.event()
        self.marks = [driver.event() for _ in range(len(_STAGES) + 1)]


class GpuBackend(Backend):
    """Takes over `driver`, and closes it. With NMS on the CPU, the raw tensor is downloaded."""

    def __init__(
        self,
        driver: Driver,
        network: Network,
        info: BackendInfo,
        settings: Sequence[NmsSettings],
        graphs: bool = True,
    ) -> None:
        self.detector = detector = network.detector
        self._driver, self._network, self._settings = driver, network, settings
        self._layout, self._uploads = layout_of(detector), driver.stream()
        self._preprocessor = Preprocessor(
            driver,
            network.stream,
            detector.batch,
            detector.size,
            detector.input_type,
            detector.input_format,
            detector.channels_last,
        )
        table, *others = network.outputs
        self._nms = [
            CudaNms(driver, table, detector.batch, detector.head, detector.output_type, one, others)
            for one in (settings if info.nms_device != "cpu" and self._layout.read_on_gpu else ())
        ]
        self._idle = deque(_Slot(driver, detector, self._host_buffers()) for _ in range(IN_FLIGHT))
        self._busy: deque[tuple[_Slot, int, Stopwatch]] = deque()
        self._infer, self._suppress = network.enqueue, self._enqueue_nms

        # The first run allocates and loads lazily, so it stays out of timings and graph captures.
        watch = Stopwatch()
        self.submit(np.zeros_like(self._idle[0].staged), 0)
        self.collect()
        self.first_batch_ms = max(watch.elapsed_ms, network.cold_ms)
        self._layout.check_blank(network.last_outputs())
        capture = functools.partial(driver.capture, network.stream)
        graph = capture(network.enqueue) if graphs and network.can_capture() else None
        self._infer = graph or network.enqueue
        if graphs and self._nms:
            self._suppress = capture(self._enqueue_nms) or self._enqueue_nms
        self.info = info.with_driver(driver, cuda_graph=graph is not None)

    def submit(self, pixels: Pixels, count: int) -> None:
        driver, network, stream = self._driver, self._network, self._network.stream
        slot, watch = self._idle.popleft(), Stopwatch()
        with watch.stage("upload"):
            np.copyto(slot.staged, pixels, casting="no")
        driver.record(slot.upload_start, self._uploads)
        driver.upload(slot.pixels, slot.staged, self._uploads)
        driver.record(slot.uploaded, self._uploads)

        driver.wait(stream, slot.uploaded)
        steps: tuple[Callable[[], None], ...] = (
            functools.partial(self._preprocessor.enqueue, slot.pixels, network.input),
            self._infer,
            self._suppress,
            functools.partial(self._download, slot, stream),
        )
        driver.record(slot.marks[0], stream)
        for step, mark in zip(steps, slot.marks[1:], strict=True):
            step()
            driver.record(mark, stream)
        self._busy.append((slot, count, watch))

    def collect(self) -> BatchResult:
        driver, (slot, count, watch) = self._driver, self._busy.popleft()
        driver.synchronize(slot.marks[-1])
        watch.add({"upload": driver.elapsed_ms(slot.upload_start, slot.uploaded)})
        for stage, events in zip(_STAGES, itertools.pairwise(slot.marks), strict=True):
            watch.add({stage: driver.elapsed_ms(*events)})
        with watch.stage("download" if self._nms else "nms"):
            kept = self._read(slot, count)
        self._idle.append(slot)
        return BatchResult(kept, watch.stage_ms)

    def last_outputs(self) -> list[NDArray[Any]]:
        """The raw outputs of the last batch, in buffers that the next call reuses."""
        return self._network.last_outputs()

    def every_output(self, pixels: Pixels) -> dict[str, NDArray[Any]]:
        """Run one batch, and copy all its raw outputs."""
        self.submit(pixels, 0)
        self.collect()
        return {name: array.copy() for name, array in self._network.every_output().items()}

    def time_layers(self) -> list[LayerTime]:
        return self._network.time_layers()

    def close(self) -> None:
        self._driver.close()

    def _host_buffers(self) -> list[NDArray[Any]]:
        if self._nms:
            return [nms.host_buffer() for nms in self._nms]
        return self._network.host_buffers()

    def _enqueue_nms(self) -> None:
        for nms in self._nms:
            nms.enqueue(self._network.stream)

    def _download(self, slot: _Slot, stream: Stream) -> None:
        if not self._nms:
            self._network.download(slot.results)
        for nms, host in zip(self._nms, slot.results, strict=False):
            nms.download(host, stream)

    def _read(self, slot: _Slot, count: int) -> list[list[Kept]]:
        if not self._nms:
            decoded = self._layout.decode(slot.results, count)
            return suppress_batch(decoded, self.detector.head, self._settings)
        return [nms.read(host, count) for nms, host in zip(self._nms, slot.results, strict=True)]
