"""The manifest beside each engine that trteval builds: what it was made from, on, and into."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trteval.backends.tensorrt.layers import BuildPlan, Layer
from trteval.cuda.gpus import Gpu
from trteval.data.images.input_format import InputFormat
from trteval.data.images.letterbox import Size
from trteval.model.detector import Precision
from trteval.model.head import GraphNms
from trteval.model.provenance import Provenance
from trteval.system.files import sha256_of
from trteval.system.json_files import read_versioned

FORMAT, VERSION = "trteval.engine", 1


@dataclass(frozen=True)
class GpuKind:
    """Every Orin has the same name, so size counts too. Memory varies a little, so is rounded."""

    name: str
    capability: int
    sm_count: int
    memory_gib: int

    @classmethod
    def of(cls, gpu: Gpu) -> "GpuKind":
        return cls(gpu.name, gpu.capability, gpu.sm_count, round(gpu.memory_mib / 1024))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that must match for an engine to be reused."""

    model_sha256: str
    precision: Precision
    batch: int
    size: Size
    workspace_mib: int | None
    opt_level: int | None
    dla_core: int | None
    plugins_sha256: list[str]
    runtime: str
    runtime_version: str
    platform: str
    gpu: GpuKind | None
    fp16_flag: bool = False
    calibrator: str | None = None
    calibration_sha256: str | None = None

    @property
    def key(self) -> str:
        return sha256_of(msgspec.json.encode(self))[:12]


@dataclass(frozen=True)
class Tensor:
    """An input or output. -1 stands for an axis that the profile sets."""

    name: str
    dtype: str
    shape: list[int]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`layers` are the engine's own when `layers_verified`, and else the graph's convolutions.

    `retried` says why and how the engine was built a second time, if it was.
    """

    format: str = FORMAT
    version: int = VERSION
    created: str
    sha256: str
    model: str
    recipe: Recipe
    build_s: float
    input: Tensor
    outputs: list[Tensor]
    names: list[str] | None
    layers_verified: bool
    layers: list[Layer]
    plan: BuildPlan | None = None
    retried: str | None = None
    provenance: Provenance | None = None
    graph_nms: GraphNms | None = None
    input_format: InputFormat = field(default_factory=InputFormat)


def manifest_path(engine: Path) -> Path:
    return engine.with_name(engine.name + ".json")


def log_path(engine: Path) -> Path:
    return engine.with_name(engine.name + ".log")


def read_manifest(engine: Path) -> Manifest:
    return read_versioned(manifest_path(engine), Manifest, FORMAT, VERSION)
