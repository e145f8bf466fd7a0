"""The mixed-precision search: return layers to float until COCO AP is within a limit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, log, within
from trteval.quantization.convert import Int8Maker, convert_float, with_provenance
from trteval.quantization.selection import choose_int8
from trteval.settings.conversion import SEARCH_FLOOR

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


def search(maker: Int8Maker, tuning: Tuning, progress: Progress) -> tuple[OnnxFile, Search]:
    """Each step keeps the float layers of the one before. The last step's graph is returned."""
    costs, max_drop, recipe = maker.costs, tuning.max_drop / 100, maker.recipe
    min_int8 = recipe.min_int8 or SEARCH_FLOOR
    reference = convert_float(maker.source.file, "fp32")
    reference_ap, sha256s = tuning.measure(reference, within(progress, "FP32"))
    steps: list[Step] = []
    choice = maker.most
    for least in [*(share for share in _SHARES if share > min_int8), min_int8]:
        before, choice = choice, choose_int8(costs, maker.harm, choice, least, recipe.max_borders)
        if steps and (choice == before).all():
            continue
        share = float(costs.share(choice))
        model = maker.make(choice, inner := within(progress, f"{share:.0%} INT8"), sha256s)
        ap, _ = tuning.measure(model, inner)
        steps.append(Step(share, int((~choice).sum()), ap, reference_ap - ap))
        if passed := steps[-1].drop <= max_drop:
            break
    log.info("The search ended at a loss of %.2f points on the tuning set.", 100 * steps[-1].drop)
    if not passed and (made := model.provenance) and made.int8:
        failed = replace(made, int8=replace(made.int8, search_failed=True))
        model = with_provenance(model.proto, model, failed)
    data = str(tuning.data)
    return model, Search(data, len(sha256s), reference_ap, max_drop, min_int8, steps, passed)
