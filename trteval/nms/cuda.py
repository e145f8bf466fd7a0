"""Own the buffers of the kernels in nms.cu, launch them, and read their results."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trteval.boxes import Detections, Floats
from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver, Pointer, Stream
from trteval.errors import InputError
from trteval.model.head import Head
from trteval.nms.contract import MOST_CLASSES, Kept, NmsCounts
from trteval.settings.nms import NmsSettings

SOURCE = Path(__file__).with_name("nms.cu")
_COLLECT_THREADS, _SWEEP_THREADS = 256, 512
_POOL_KEYS = 65_536
_KEY_BYTES, _TALLY_BYTES = 8, 8
_COUNT_WORDS, _DETECTION_WORDS = 4, 6
_JOB = struct.Struct("5Q" + "Q2i" * 3 + "14i2f")
_TYPES = ("float32", "float16", "int32", "int64")


class CudaNms:
    """NMS at one setting, of the head's first output, which lies at `raw`, and its `others`."""

    def __init__(
        self,
        driver: Driver,
        raw: Pointer,
        batch: int,
        head: Head,
        dtype: str,
        nms: NmsSettings,
        others: Sequence[Pointer] = (),
    ) -> None:
        best = head.best_class
        classes = MOST_CLASSES if best else head.classes
        if head.anchors * max(head.width, classes) >= 2**31:
            raise InputError(f"An output of {head.shape} is too large for the CUDA NMS.")
        possible = head.anchors * (1 if best else classes)
        places = (best.score, best.index, best.factor) if best else (None,) * 3
        max_candidates = min(nms.max_candidates, possible)
        pool_size = min(max(_POOL_KEYS, 2 * max_candidates), possible)
        self._driver, self._batch = driver, batch
        self._max_det = min(nms.max_det, max_candidates)
        self._words = batch * (_COUNT_WORDS + self._max_det * _DETECTION_WORDS)
        self._collect_grid = (-(-head.anchors // _COLLECT_THREADS), batch)
        self._collect, self._sweep = driver.kernels(
            cubin_for(SOURCE, driver.gpu)[0], "nms_collect", "nms_sweep"
        )
        pool = driver.allocate(batch * pool_size * _KEY_BYTES)
        self._tally = driver.allocate(batch * _TALLY_BYTES)
        self._results = driver.allocate(self._words * 4)  # the counts, then the detections
        self._job = _JOB.pack(
            *(raw, pool, self._tally, self._results, self._results + batch * _COUNT_WORDS * 4),
            *(word for place in places for word in _column(head, [raw, *others], place)),
            *(head.anchors, classes, head.width, head.first_class),
            *((1, head.anchors) if head.transposed else (head.width, 1)),
            *(
                dtype == "float16",
                bool(best and best.corners),
                head.objectness,
                nms.multi_label,
                nms.class_agnostic,
            ),
            *(self._max_det, max_candidates, pool_size, nms.conf, nms.iou),
        )

    def host_buffer(self) -> NDArray[Any]:
        """Room for one batch's results. Each batch in flight needs its own."""
        return self._driver.pinned((self._words,), "int32")

    def enqueue(self, stream: Stream) -> None:
        driver = self._driver
        driver.zero(self._tally, self._batch * _TALLY_BYTES, stream)
        driver.launch(self._collect, self._collect_grid, _COLLECT_THREADS, self._job, stream)
        driver.launch(self._sweep, (self._batch, 1), _SWEEP_THREADS, self._job, stream)

    def download(self, host: NDArray[Any], stream: Stream) -> None:
        self._driver.download(host, self._results, stream)

    def read(self, host: NDArray[Any], images: int) -> list[Kept]:
        """Copy the first images' results out, once the download has been waited for."""
        counts = host[: self._batch * _COUNT_WORDS].reshape(self._batch, _COUNT_WORDS)
        rows = host[counts.size :].reshape(self._batch, self._max_det, _DETECTION_WORDS)
        results = []
        for words, numbers in zip(rows, counts[:images].tolist(), strict=False):
            kept = words[: numbers[0]]
            floats = kept.view(np.float32)
            detections = Detections(floats[:, :4].copy(), floats[:, 4].copy(), kept[:, 5].copy())
            results.append(Kept(detections, NmsCounts(*numbers)))
        return results


def _column(
    head: Head, addresses: Sequence[Pointer], place: tuple[str, int] | None
) -> tuple[int, int, int]:
    if place is None:
        return 0, 0, 0
    output, address = head.outputs[place[0]], addresses[list(head.outputs).index(place[0])]
    first = address + place[1] * np.dtype(output.dtype).itemsize
    return first, math.prod(output.shape[2:]), _TYPES.index(output.dtype)


class HostFedNms:
    """The CUDA NMS for a raw tensor in host memory: upload it, suppress, and wait."""

    def __init__(
        self, driver: Driver, batch: int, head: Head, dtype: str, settings: Sequence[NmsSettings]
    ) -> None:
        self._driver, self._stream, self._done = driver, driver.stream(), driver.event()
        self._staged = driver.pinned((batch, *head.shape), dtype)
        self._raw = driver.allocate(self._staged.nbytes)
        stages = [CudaNms(driver, self._raw, batch, head, dtype, nms) for nms in settings]
        self._stages = [(stage, stage.host_buffer()) for stage in stages]

    def __call__(self, raw: Floats) -> list[list[Kept]]:
        """Results by setting and image, for at most a batch of outputs."""
        self._staged[: len(raw)] = raw
        self._staged[len(raw) :] = 0
        self._driver.upload(self._raw, self._staged, self._stream)
        for stage, host in self._stages:
            stage.enqueue(self._stream)
            stage.download(host, self._stream)
        self._driver.record(self._done, self._stream)
        self._driver.synchronize(self._done)
        return [stage.read(host, len(raw)) for stage, host in self._stages]
