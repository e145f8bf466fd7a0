"""What a runtime must provide. Each folder here has a `runtime.py` that defines one as RUNTIME."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import ClassVar, TypeAlias

from trteval.backends.base import Backend
from trteval.backends.tensorrt.file import EngineFile, read_engine
from trteval.backends.tensorrt.store import Engine
from trteval.cuda import preprocess
from trteval.cuda.choose import choose_driver
from trteval.cuda.compiler import cubin_for
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.model.onnx_file import OnnxFile
from trteval.nms import cuda as cuda_nms
from trteval.nms.cpu import load_loops
from trteval.progress import Progress, log
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings

ModelFile: TypeAlias = OnnxFile | EngineFile


class Runtime(ABC):
    """A library that runs models, as it was found on this machine.

    trteval's own kernels run only if it has both a `gpu` and a `driver`.
    """

    title: ClassVar[str]
    simulates: ClassVar[bool]
    """Whether it only imitates FP16 and INT8, so that its times say nothing about an engine's."""
    needs_gpu: ClassVar[bool] = False
    preference: ClassVar[int | None] = None
    """`--backend auto` tries the lowest first. Without one, it runs only when it is asked for."""

    def __init__(self, gpu: Gpu | None = None, driver: type[Driver] | None = None) -> None:
        self.gpu = gpu
        self.driver = driver

    @classmethod
    def required_by(cls, model: ModelFile, settings: RunSettings) -> str | None:
        """Name the file or the option that no other runtime can serve, if there is one."""
        return None

    @classmethod  # noqa: B027
    def check_request(cls, model: ModelFile, settings: RunSettings) -> None:
        """Refuse this runtime's own options where they cannot apply, on any machine."""

    @classmethod
    @abstractmethod
    def find(cls, model: ModelFile, settings: RunSettings) -> Runtime:
        """Look for the library and its device. Raises DeviceError if either is absent."""

    def check_conversion(self, model: OnnxFile, settings: RunSettings) -> None:  # noqa: B027
        """Refuse a conversion that this version cannot run, before minutes of calibration."""

    @property
    def int8_base(self) -> str:
        """The type that suits it for the layers of an INT8 graph that stay in float."""
        return "fp32"

    def prepare(self, graph: OnnxFile, settings: RunSettings, progress: Progress) -> Artifact:
        """Build whatever it needs to run a graph that has been converted already."""
        return Artifact(graph, self)

    @abstractmethod
    def open(
        self,
        artifact: Artifact,
        settings: RunSettings,
        nms: Sequence[NmsSettings],
        for_latency: bool,
    ) -> Backend:
        """Load the artifact, with one NMS for each of the settings in `nms`."""

    @abstractmethod
    def __str__(self) -> str:
        """Its name and version."""


@dataclass(frozen=True)
class Artifact:
    """A model that is ready to run on `runtime`.

    `model` is the converted graph, or the file as it was given. `built` is that graph's engine.
    """

    model: ModelFile
    runtime: Runtime
    built: Engine | None = None

    @cached_property
    def engine(self) -> EngineFile | None:
        if isinstance(self.model, EngineFile):
            return self.model
        return read_engine(self.built.path) if self.built else None


def runtime_named(name: str) -> type[Runtime]:
    kind: type[Runtime] = import_module(f"trteval.backends.{name}.runtime").RUNTIME
    return kind


def open_artifact(artifact: Artifact, settings: RunSettings, for_latency: bool = False) -> Backend:
    """Open a backend that gives the scored detections, and then the deployable ones.

    With `for_latency` it gives only the deployed detections, gives each batch the whole machine,
    and takes an engine's smallest batch by default.
    """
    thresholds = settings.thresholds
    nms = [thresholds.timed] if for_latency else [thresholds.scored, thresholds.deployable]
    if settings.nms_needs_cpu:
        log.info("--nms %s runs on the CPU only, and is timed there.", thresholds.scored.method)
        settings = replace(settings, nms_device="cpu")
    backend = artifact.runtime.open(artifact, settings, nms, for_latency)
    if backend.info.nms_device == "cpu" and not backend.detector.head.graph_nms:
        load_loops()
    return backend


def ready_driver(gpu: Gpu, wanted: str) -> type[Driver]:
    """Choose a driver and compile the kernels, so that a missing compiler shows before a build."""
    driver_type = choose_driver(gpu, wanted)
    for source in (preprocess.SOURCE, cuda_nms.SOURCE):
        cubin_for(source, gpu)
    return driver_type


@contextmanager
def closing_on_failure(driver: Driver) -> Iterator[Driver]:
    """Close the driver if no backend gets made. Once there is a backend, that closes it."""
    try:
        yield driver
    except BaseException:
        driver.close()
        raise
