"""The mixed-precision search: return layers to float until COCO AP is within a limit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, log, within
from trteval.quantization.convert import Int8Maker, convert_float, with_provenance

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


class Tuning(NamedTuple):
    """`measure` gives a graph's AP on the labelled set `data`, and its images' hashes."""

    data: Path
    labels_sha256: str
    max_drop: float  # in points
    measure: Callable[[OnnxFile, Progress], tuple[float, list[str]]]


def search(
    maker: Int8Maker, tuning: Tuning, min_int8: float, progress: Progress
) -> tuple[OnnxFile, Search]:
    """Each step keeps the float layers of the one before. The last step's graph is returned."""
    layout, max_drop = maker.layout, tuning.max_drop / 100
    reference = convert_float(maker.source.file, "fp32")
    reference_ap, sha256s = tuning.measure(reference, within(progress, "FP32"))
    steps: list[Step] = []
    int8: set[int] | None = None
    for share in [*(share for share in _SHARES if share > min_int8), min_int8]:
        if (chosen := maker.choose(share, int8)) == int8:
            continue
        int8, inner = chosen, within(progress, f"{layout.share(chosen):.0%} INT8")
        model = maker.make(int8, inner, sha256s)
        ap, _ = tuning.measure(model, inner)
        steps.append(Step(layout.share(int8), len(layout.convs) - len(int8), ap, reference_ap - ap))
        if passed := steps[-1].drop <= max_drop:
            break
    log.info("The search ended at a loss of %.2f points on the tuning set.", 100 * steps[-1].drop)
    if not passed and (made := model.provenance) and made.int8:
        failed = replace(made, int8=replace(made.int8, search_failed=True))
        model = with_provenance(model.proto, model, failed)
    data = str(tuning.data)
    return model, Search(data, len(sha256s), reference_ap, max_drop, min_int8, steps, passed)
