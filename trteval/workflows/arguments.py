"""The keyword arguments that several verbs share. Each is the option of the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from trteval.data.classes import left_out
from trteval.data.dataset import Dataset
from trteval.data.letterbox import Preprocessing
from trteval.data.load import load_dataset
from trteval.data.names import read_names
from trteval.data.options import DataOptions
from trteval.errors import InputError, require_choice
from trteval.files import PathLike
from trteval.metrics.scores import Scoring
from trteval.model.detector import Detector
from trteval.nms.contract import DEPLOYED, METHODS, OTHER_NAMES_FOR_HARD, NmsSettings
from trteval.verdict.bootstrap import Resampling
from trteval.verdict.limits import Limits, choose_limits


class ImageArguments(TypedDict, total=False):
    resize: str
    exif: bool


class BuildArguments(ImageArguments, total=False):
    """`workspace` is in MiB."""

    imgsz: int | None
    device: str | None
    workspace: int | None
    opt_level: int | None
    timing_cache: PathLike | None
    dla_core: int | None
    plugins: Sequence[PathLike]


class PrecisionArguments(TypedDict, total=False):
    precision: str | None
    calib: PathLike | None
    calibrator: str | None


class DeployArguments(TypedDict, total=False):
    deploy_conf: float
    deploy_iou: float


class DataArguments(ImageArguments, total=False):
    images: PathLike | None
    split: str | Sequence[str]
    subset: int | None
    subset_seed: int
    skip_bad_images: bool
    names: PathLike | None
    voc_origin: int | None


class CocoArguments(TypedDict, total=False):
    coco_eval: str


class ScoringArguments(CocoArguments, total=False):
    protocols: str | Sequence[str]
    match_iou: float | None
    explain_gap: bool


class ScoreArguments(DataArguments, DeployArguments, ScoringArguments, total=False):
    class_map: Mapping[str, str] | None
    image_ids: str | None
    class_ids: str | None


class RuntimeArguments(DataArguments, BuildArguments, DeployArguments, total=False):
    backend: str
    nms: str
    class_agnostic: bool
    nms_device: str
    driver: str
    cuda_graph: bool
    threads: int | None


class DetectionArguments(RuntimeArguments, CocoArguments, total=False):
    class_map: Mapping[str, str] | None
    conf: float
    iou: float
    max_det: int
    max_candidates: int
    multi_label: bool
    workers: int | None


class BenchArguments(RuntimeArguments, PrecisionArguments):
    pass


class EvalArguments(DetectionArguments, PrecisionArguments, ScoringArguments):
    pass


class VerdictArguments(TypedDict, total=False):
    """`max_drop` is in AP points."""

    max_drop: float | None
    limits: PathLike | None
    confidence: float
    resamples: int
    seed: int
    group_by: str | None


class AcceptArguments(DetectionArguments, VerdictArguments, total=False):
    """`duration` is in seconds."""

    calib: PathLike | None
    calibrator: str | None
    frames: int | None
    warmup: int | None
    fps: float | None
    duration: float | None


def known(arguments: Mapping[str, object], kind: type) -> None:
    if unknown := sorted(arguments.keys() - kind.__annotations__.keys()):
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")


def only(arguments: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def dataset(data: PathLike, arguments: Mapping[str, Any], **settled: Any) -> Dataset:
    """`settled` are fields of `DataOptions` that the verb itself decides."""
    images = arguments.get("images")
    options = DataOptions(
        **only(arguments, "subset", "subset_seed", "skip_bad_images", "exif", "voc_origin"),
        images=Path(images) if images else None,
        splits=words(arguments.get("split", ())),
        names=names(arguments),
        without_classes=left_out(arguments.get("class_map")),
    )
    return load_dataset(Path(data), replace(options, **settled))


def words(given: str | Sequence[str]) -> tuple[str, ...]:
    """Of an option that may be repeated, or hold several with commas between them."""
    text = given if isinstance(given, str) else ",".join(given)
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def names(arguments: Mapping[str, Any]) -> list[str] | None:
    return read_names(Path(file)) if (file := arguments.get("names")) else None


def preprocessing(arguments: ImageArguments) -> Preprocessing:
    return Preprocessing(**only(arguments, "resize", "exif"))


def scoring(arguments: ScoringArguments) -> Scoring:
    protocols = words(arguments.get("protocols", Scoring.protocols))
    return Scoring(protocols, **only(arguments, "match_iou", "explain_gap", "coco_eval"))


def verdict_rules(arguments: VerdictArguments) -> tuple[Limits, Resampling]:
    file = arguments.get("limits")
    limits = choose_limits(None if file is None else Path(file), arguments.get("max_drop"))
    return limits, Resampling(**only(arguments, "confidence", "resamples", "seed", "group_by"))


def nms_settings(arguments: RuntimeArguments) -> NmsSettings:
    method = arguments.get("nms", NmsSettings.method)
    require_choice("--nms", method, (*METHODS, *OTHER_NAMES_FOR_HARD))
    keys = ("conf", "iou", "max_det", "max_candidates", "class_agnostic", "multi_label")
    return NmsSettings(**only(arguments, *keys), method=method if method in METHODS else METHODS[0])


def as_applied(
    settings: NmsSettings, detector: Detector, arguments: RuntimeArguments
) -> NmsSettings:
    """A graph's own NMS is not repeated, so an option that would change it is an error."""
    if not detector.head.finished:
        return settings
    usual = {"iou": None, "deploy_iou": None, "max_candidates": None, "nms": None}
    for key, value in {**usual, "class_agnostic": False, "multi_label": True}.items():
        if arguments.get(key, value) != value:
            option = "single-label" if key == "multi_label" else key.replace("_", "-")
            raise InputError(
                f"{detector.path}: its NMS is {detector.head.finished.nms}, so --{option} cannot "
                "apply. Leave the option out, or export the model without NMS."
            )
    return settings.in_graph()


def deployed_settings(arguments: DeployArguments, scored: NmsSettings) -> NmsSettings:
    """The application's thresholds and one class for each anchor. The rest is as `scored`."""
    conf = arguments.get("deploy_conf", DEPLOYED.conf)
    iou = arguments.get("deploy_iou", DEPLOYED.iou)
    if not (0 <= conf <= 1 and 0 <= iou <= 1):
        raise InputError(f"--deploy-conf and --deploy-iou are from 0 to 1, not {conf} and {iou}.")
    return replace(scored, conf=conf, iou=iou, multi_label=False)
