"""ONNX Runtime with its input and output in host memory, on the CPU or on CUDA."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

from trteval.backends.base import (
    IN_FLIGHT,
    Backend,
    BackendInfo,
    BatchResult,
    device_name,
    nms_location,
)
from trteval.backends.layer_times import LayerTime
from trteval.backends.onnxruntime.profile import graph_times
from trteval.boxes import Pixels
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.ort_library import import_onnxruntime
from trteval.model.session import Session
from trteval.nms.cpu import suppress_batch
from trteval.nms.cuda import HostFedNms
from trteval.progress import Stopwatch
from trteval.settings.nms import NmsSettings
from trteval.system.children import usable_cores


def ort_info(detector: Detector, gpu: Gpu | None, nms_gpu: Gpu | None) -> BackendInfo:
    devices = device_name(gpu), nms_location(detector, gpu, nms_gpu)
    version = import_onnxruntime().__version__
    return BackendInfo("onnxruntime", version, *devices, detector.precision != "fp32", gpu)


class OrtBackend(Backend):
    """Inference runs on threads of its own, so one batch's NMS overlaps the next one's model."""

    fixed_size = True

    def __init__(
        self,
        model: OnnxFile,
        detector: Detector,
        settings: Sequence[NmsSettings],
        threads: int,
        for_latency: bool,
        gpu: Gpu | None = None,
        nms_driver: Driver | None = None,
    ) -> None:
        """With `nms_driver`, which it then closes, the output is uploaded to the CUDA NMS."""
        self.detector, self.provenance, self._driver = detector, model.provenance, nms_driver
        self.info = ort_info(detector, gpu, nms_driver.gpu if nms_driver else None)
        self._settings, self._layout, self._cuda_nms = settings, layout_of(detector), None
        if nms_driver:
            self.info = self.info.with_driver(nms_driver)
            self._cuda_nms = HostFedNms(
                nms_driver,
                detector.batch,
                self._layout.table,
                self._layout.table_type,
                settings,
            )
        # One image cannot keep a CPU's cores busy, so two run at once. Each then takes longer.
        in_pairs = not (gpu or threads or for_latency) and detector.batch == 1
        if in_pairs:  # the second calling thread takes the place of one of the session's own
            threads = max(min(usable_cores(), psutil.cpu_count(logical=False) or 1) - 1, 1)
        self._session = Session(
            model.proto, model.path, gpu=gpu.index if gpu else None, threads=threads
        )
        self._thread = ThreadPoolExecutor(IN_FLIGHT if in_pairs else 1, "trteval-infer")
        self._pending: deque[tuple[Future[tuple[list[Any], Stopwatch]], int]] = deque()
        # The first run allocates and tunes. It stays out of the timings, and fails early if at all.
        blank = np.zeros((detector.batch, *detector.size[::-1], 3), np.uint8)
        self._model, self._threads, self._last_pixels = model, threads, blank
        outputs, watch = self._infer(blank)
        self.first_batch_ms = watch.elapsed_ms
        self._layout.check_blank(outputs)

    def submit(self, pixels: Pixels, count: int) -> None:
        self._last_pixels = pixels
        self._pending.append((self._thread.submit(self._infer, pixels), count))

    def collect(self) -> BatchResult:
        running, count = self._pending.popleft()
        outputs, watch = running.result()
        with watch.stage("nms"):
            decoded = self._layout.decode(outputs, count)
            if self._cuda_nms:
                kept = self._cuda_nms(np.asarray(decoded))
            else:
                kept = suppress_batch(decoded, self.detector.head, self._settings)
        return BatchResult(kept, watch.stage_ms)

    def time_layers(self) -> list[LayerTime]:
        if self.info.device != "cpu":  # its profiler would time the launches, and not the kernels
            return []
        detector = self.detector.in_fp32
        images = detector.network_input(self._last_pixels)
        return graph_times(self._model, {detector.input: images}, self._threads)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._pending.clear()
        self._session.close()
        if self._driver:
            self._driver.close()

    def _infer(self, pixels: Pixels) -> tuple[list[Any], Stopwatch]:
        detector, watch = self.detector, Stopwatch()
        with watch.stage("preprocess"):
            images = detector.network_input(pixels)
        with watch.stage("inference"):
            names = [output.name for output in detector.outputs]
            outputs = self._session.run(names, {detector.input: images})
        for array, declared in zip(outputs, detector.outputs, strict=True):
            if self.fixed_size and detector.head.anchors and array.shape != declared.shape:
                raise InputError(
                    f"{detector.path}: it declares the output {declared}, but gives the shape "
                    f"{list(array.shape)}. Export it again, and do not edit its axes."
                )
        return outputs, watch
