"""The interface between the evaluation loop and a runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from trteval.boxes import Pixels
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.model.detector import Detector, Precision
from trteval.model.provenance import Provenance
from trteval.nms.contract import Kept, NmsSettings
from trteval.nms.cpu import suppress_batch
from trteval.nms.finished import read_finished

IN_FLIGHT = 2  # batches that may be submitted and not yet collected


@dataclass(frozen=True)
class EngineInfo:
    """`onnx_sha256` is None, and `layers` (counted by precision) empty, where it is not known."""

    path: str
    sha256: str
    onnx_sha256: str | None
    layers: dict[Precision, int]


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
        return f"{self.name} {self.version} on {where}{', simulated' * self.simulated}"

    def with_driver(self, driver: Driver, cuda_graph: bool = False) -> BackendInfo:
        return replace(self, gpu=driver.gpu, driver=driver.name, cuda_graph=cuda_graph)


@dataclass(frozen=True, eq=False)
class BatchResult:
    """`kept[setting][image]`, for the real images only, and the whole batch's time by stage."""

    kept: list[list[Kept]]
    stage_ms: dict[str, float]


def select_on_host(
    outputs: Sequence[NDArray[Any]],
    images: int,
    detector: Detector,
    settings: Sequence[NmsSettings],
) -> list[list[Kept]]:
    """From a batch's `detector.outputs` to the detections of its first images."""
    if detector.head.finished:
        return read_finished(outputs, images, detector, settings)
    return suppress_batch(outputs[0][:images], detector.head, settings)


class Backend(ABC):
    """A model and its NMS, opened with one or more NMS settings. The raw tensor stays inside."""

    detector: Detector
    info: BackendInfo
    first_batch_ms: float  # the cold run, on a blank batch, that opening it makes
    provenance: Provenance | None = None

    @abstractmethod
    def submit(self, pixels: Pixels, count: int) -> None:
        """Start a full (batch, height, width, 3) RGB batch, whose first `count` images are real.

        The caller leaves `pixels` unchanged until it has collected this batch.
        """

    @abstractmethod
    def collect(self) -> BatchResult:
        """Wait for the oldest batch in flight. The arrays that come back are the caller's."""

    @abstractmethod
    def close(self) -> None:
        """Wait for running work, and release everything."""
