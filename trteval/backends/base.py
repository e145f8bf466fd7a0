"""The interface between the evaluation loop and a runtime."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trteval.backends.layer_times import LayerTime
from trteval.boxes import Pixels
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.data.images.batches import Batch, load_batches
from trteval.data.images.cache import ImageCache
from trteval.data.images.views import View
from trteval.model.detector import Detector, Precision
from trteval.model.head_layout import layout_of
from trteval.model.provenance import Provenance
from trteval.nms.contract import Kept
from trteval.system.text import count, simulated_mark

IN_FLIGHT = 2  # batches that may be submitted and not yet collected


@dataclass(frozen=True)
class DlaUse:
    """Each of the `parts` on the DLA is named after its first and its last layer."""

    parts: list[str]
    gpu_convolutions: int

    def __str__(self) -> str:
        parts = (re.sub(r"^\{ForeignNode\[(.*)\]\}$", r"\1", name) for name in self.parts)
        rest = (
            count(self.gpu_convolutions, "convolution")
            if self.gpu_convolutions
            else "no convolution"
        )
        return f"{', '.join(part.replace('...', ' to ') for part in parts)}; {rest} on the GPU"


@dataclass(frozen=True)
class EngineInfo:
    """`onnx_sha256` is None, and `layers` (counted by precision) empty, where it is not known."""

    path: str
    sha256: str
    onnx_sha256: str | None
    layers: dict[Precision, int]
    dla: DlaUse | None = None


@dataclass(frozen=True)
class BackendInfo:
    """What ran the model. `simulated` marks FP16 or INT8 that no TensorRT engine computed."""

    name: str
    version: str
    device: str
    nms_device: str
    simulated: bool
    gpu: Gpu | None = None
    driver: str | None = None
    cuda_graph: bool = False
    engine: EngineInfo | None = None

    def __str__(self) -> str:
        where = f"{self.device} ({self.gpu.name})" if self.gpu else self.device
        return f"{self.name} {self.version} on {where}{simulated_mark(self.simulated)}"

    def with_driver(self, driver: Driver, cuda_graph: bool = False) -> BackendInfo:
        return replace(self, gpu=driver.gpu, driver=driver.name, cuda_graph=cuda_graph)


@dataclass(frozen=True, eq=False)
class BatchResult:
    """`kept[setting][image]`, for the real images only, and the whole batch's time by stage."""

    kept: list[list[Kept]]
    stage_ms: dict[str, float]


def nms_location(detector: Detector, model_gpu: Gpu | None, nms_gpu: Gpu | None) -> str:
    """`nms_gpu` is where the CUDA NMS could run. It reads only some layouts."""
    if detector.head.graph_nms:
        return device_name(model_gpu)
    return device_name(nms_gpu if layout_of(detector).read_on_gpu else None)


def device_name(gpu: Gpu | None) -> str:
    return f"cuda:{gpu.index}" if gpu else "cpu"


class Backend(ABC):
    """A model and its NMS, opened with one or more NMS settings. The raw tensor stays inside."""

    detector: Detector
    info: BackendInfo
    first_batch_ms: float  # of the first, cold run, which is made on a blank batch when it opens
    provenance: Provenance | None = None

    def batches(
        self,
        paths: Sequence[Path],
        workers: int,
        exif: bool,
        view: View,
        cache: ImageCache | None,
    ) -> Generator[Batch, None, None]:
        """The images as this backend takes them."""
        detector = self.detector
        resize = detector.input_format.resize
        return load_batches(
            paths, detector.size, detector.batch, workers, resize, exif, view, cache=cache
        )

    @abstractmethod
    def submit(self, pixels: Pixels, count: int) -> None:
        """Start a full (batch, height, width, 3) RGB batch, whose first `count` images are real.

        The caller leaves `pixels` unchanged until it has collected this batch.
        """

    @abstractmethod
    def collect(self) -> BatchResult:
        """Wait for the oldest batch in flight. The arrays that come back are the caller's."""

    @abstractmethod
    def time_layers(self) -> list[LayerTime]:
        """On the last batch. Call it last, since it may slow later runs. Empty if it cannot."""

    @abstractmethod
    def close(self) -> None:
        """Wait for running work, and release everything."""
