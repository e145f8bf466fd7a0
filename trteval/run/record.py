"""The schema of `run.json` and `images.json`. docs/formats.md describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from trteval.backends.base import BackendInfo
from trteval.data.classes import is_placeholder
from trteval.data.dataset import Dataset, ImageId
from trteval.data.images.letterbox import Letterbox
from trteval.metrics.scores import Metrics
from trteval.model.detector import Detector
from trteval.model.provenance import Int8Summary, KeptNode
from trteval.nms.contract import NmsCounts
from trteval.settings.data import ImageSize
from trteval.settings.nms import DEPLOYED, NmsSettings, OperatingPoint
from trteval.system.results import Result
from trteval.system.text import count

FORMAT, VERSION = "trteval.run", 2


def scope_words(scope: Sequence[str]) -> str:
    """Say which classes --classes chose. The text is empty for all."""
    return f"only {', '.join(scope)}" if scope else ""


@dataclass(frozen=True)
class SourceFile:
    path: str
    sha256: str


@dataclass(frozen=True)
class DataClass:
    id: int
    name: str
    labels: int


@dataclass(frozen=True)
class DataRecord:
    """`images_sha256` hashes the images' own hashes, in order; None if they were not read.

    It is `partial` when images were `left_out`, which counts them by the reason. `scope` has
    the classes that --classes chose.
    """

    path: str
    format: str
    labels_sha256: str
    images_sha256: str | None
    repairs: dict[str, int]
    splits: list[str] = field(default_factory=list)
    partial: bool = False
    left_out: dict[str, int] = field(default_factory=dict)
    skipped_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    classes: list[DataClass] = field(default_factory=list)
    scope: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ClassPair:
    """One class of the model or the predictions. Its category is None if the dataset lacks it."""

    model_class: int
    model_name: str | None
    category_id: int | None
    category_name: str | None

    @property
    def name(self) -> str:
        """What the class is called: the model's name for it if it has one, else the dataset's."""
        own = self.model_name or str(self.model_class)
        return self.category_name or own if is_placeholder(own, self.model_class) else own

    @classmethod
    def of(cls, number: int, name: str | None, index: int | None, dataset: Dataset) -> "ClassPair":
        if index is None:
            return cls(number, name, None, None)
        return cls(number, name, dataset.categories[index].id, dataset.categories[index].name)


@dataclass(frozen=True)
class Conversion:
    """For a model that trteval converted. An overlap counts the images that this run has too."""

    source_sha256: str
    calibration_images: int
    calibration_overlap: int
    tuning_images: int
    tuning_overlap: int
    unfitted: bool = False
    int8: Int8Summary | None = None
    calib: str | None = None  # if this evaluation made it
    kept_fp32: list[KeptNode] = field(default_factory=list)


@dataclass(frozen=True)
class EngineCheck:
    """An engine's raw outputs against its own graph's. `detail` says the same in a sentence."""

    status: Literal["match", "mismatch", "unchecked"]
    detail: str
    images: int = 0
    difference: float | None = None  # also None if the engine gave NaN or infinity
    tolerance: float | None = None
    graph: SourceFile | None = None


@dataclass(frozen=True)
class Settings:
    """A setting is None where it was not used, like NMS in `score`."""

    protocols: list[str]
    coco_eval: str | None = None
    imgsz: int | None = None
    resize: str | None = None
    batch: int | None = None
    nms: NmsSettings | None = None
    deployed: NmsSettings = DEPLOYED
    exif: bool = True
    class_rule: str | None = None
    image_rule: str | None = None
    workers: int | None = None
    threads: int | None = None
    class_conf: dict[str, float] = field(default_factory=dict)
    deployable_conf: float = 0  # the deployed NMS's detections are known down to this
    views: int = 1
    rect: bool = False

    @property
    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(self.deployed.conf, self.deployed.iou, self.class_conf)

    @property
    def deployment(self) -> str:
        """The deployment profile, in words."""
        return self.operating_point.describe(self.deployed)


@dataclass(frozen=True)
class Counts:
    labels: int
    crowds: int
    background_images: int
    detections: int
    deployed_detections: int
    detections_of_other_classes: int | None = None
    images_at_max_det: int | None = None
    images_at_max_candidates: int | None = None
    nonfinite_anchors: int | None = None
    images_without_scores: int | None = None
    labels_among_predictions: int | None = None
    nonfinite_anchors_in_views: int = 0  # other than the untouched images


@dataclass(frozen=True)
class Timings:
    """Stages overlap on threads, so `per_image_ms` adds up to more than its phase took."""

    wall_s: float
    phases_s: dict[str, float]
    per_image_ms: dict[str, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class RunRecord(Result):
    format: str = FORMAT
    version: int = VERSION
    command: str
    created: str
    label: str | None = None
    images: int
    metrics: Metrics
    model: Detector | None = None
    model_bytes: int | None = None  # of the engine, if one ran
    conversion: Conversion | None = None
    graph_faults: list[str] = field(default_factory=list)
    engine_check: EngineCheck | None = None
    backend: BackendInfo | None = None
    predictions: SourceFile | None = None
    data: DataRecord
    settings: Settings
    counts: Counts
    timings: Timings
    warnings: list[str]
    class_map: list[ClassPair] = field(default_factory=list)
    environment: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)  # the folder's other files, by SHA-256

    @property
    def source_sha256(self) -> str | None:
        """Of the graph that the model was converted or built from, as far as that is known."""
        engine = self.backend.engine if self.backend else None
        if self.conversion:
            return self.conversion.source_sha256
        return (engine and engine.onnx_sha256) or (self.model.sha256 if self.model else None)

    @property
    def imgsz(self) -> ImageSize | None:
        """As the option would give it."""
        return self.model.size[::-1] if self.model else self.settings.imgsz

    @property
    def precision(self) -> str | None:
        return self.model.precision if self.model else None

    @property
    def extent(self) -> str:
        """Which of the dataset's images it has, in words."""
        data, images = self.data, count(self.images, "image")
        if data.partial:
            whole = self.images + sum(data.left_out.values())
            images = f"PARTIAL: {self.images:,} of {whole:,} images"
        return ", ".join(filter(None, [" + ".join(data.splits), images, scope_words(data.scope)]))

    @property
    def int8(self) -> Int8Summary | None:
        return self.conversion.int8 if self.conversion else None

    @property
    def graph(self) -> SourceFile | None:
        """The model's file or, for an engine that was checked against its graph, that graph."""
        if self.engine_check and self.engine_check.graph:
            return self.engine_check.graph
        return SourceFile(self.model.path, self.model.sha256) if self.model else None

    @property
    def has_a_faulty_engine(self) -> bool:
        return bool(self.engine_check and self.engine_check.status == "mismatch")

    @property
    def labelled(self) -> bool:
        return self.counts.labels > 0


@dataclass(frozen=True)
class ImageRecord:
    id: ImageId
    path: str | None = None
    sha256: str | None = None
    letterbox: Letterbox | None = None
    nms: NmsCounts | None = None
