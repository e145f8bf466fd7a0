"""The mixed-precision search: return layers to float until COCO AP is within a limit."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from trteval.backends.ort import OrtBackend
from trteval.data.classes import ClassMap
from trteval.data.dataset import Dataset
from trteval.metrics.coco.referee import Referee
from trteval.model.describe import describe_onnx
from trteval.model.onnx_file import OnnxFile
from trteval.nms.contract import NmsSettings
from trteval.progress import Progress, within
from trteval.quantization.convert import Int8Maker, convert_float
from trteval.workers import usable_cores
from trteval.workflows.detecting import detect_all

SEARCH_FLOOR = 0.5
_SHARES = (1, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)


@dataclass(frozen=True)
class Step:
    """`drop` is the FP32 model's AP minus this one's."""

    int8_share: float
    float_layers: int
    ap: float
    drop: float


@dataclass(frozen=True)
class Search:
    """AP and its drops are fractions. It has `passed` when its last step is within `max_drop`."""

    data: str
    images: int
    reference_ap: float
    max_drop: float
    min_int8: float
    steps: list[Step]
    passed: bool


class Found(NamedTuple):
    search: Search
    int8: Collection[int]
    model: OnnxFile


def search(
    maker: Int8Maker,
    dataset: Dataset,
    classes: ClassMap,
    max_drop: float,
    min_int8: float,
    progress: Progress,
) -> Found:
    """Each step keeps the float layers of the one before, and is made and measured in full."""
    imgsz, layout = max(maker.subject.detector.size), maker.layout
    how = maker.subject.preprocessing

    def measure(model: OnnxFile, progress: Progress) -> tuple[float, list[str]]:
        detector = describe_onnx(model, imgsz=imgsz)
        with (
            closing(OrtBackend(model, detector, [NmsSettings()])) as backend,
            closing(Referee(dataset)) as coco,
        ):
            data, _ = detect_all(backend, dataset, classes, how, usable_cores(), coco, progress)
            ap = coco.finish(data.results, progress).ap
        return ap or 0.0, [image.sha256 or "" for image in data.images]

    reference = convert_float(maker.subject.file, "fp32")
    reference_ap, sha256s = measure(reference, within(progress, "FP32"))
    steps: list[Step] = []
    int8: set[int] | None = None
    for share in [*(share for share in _SHARES if share > min_int8), min_int8]:
        if (chosen := maker.choose(share, int8)) == int8:
            continue
        int8, inner = chosen, within(progress, f"{layout.share(chosen):.0%} INT8")
        model = maker.make(int8, inner, sha256s)
        ap, _ = measure(model, inner)
        steps.append(Step(layout.share(int8), len(layout.convs) - len(int8), ap, reference_ap - ap))
        if passed := steps[-1].drop <= max_drop:
            break
    record = Search(
        str(dataset.source), len(sha256s), reference_ap, max_drop, min_int8, steps, passed
    )
    return Found(record, int8 or set(), model)
