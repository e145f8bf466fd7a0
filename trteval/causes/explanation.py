"""Say why a candidate lost: the likely causes, the kinds of error, and where the loss lies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trteval.boxes import Ints
from trteval.causes.case import Case, Cause
from trteval.causes.inputs import SAMPLE, Rerun, distance
from trteval.causes.next_int8 import next_command
from trteval.causes.search import find_causes
from trteval.data.classes import ClassMap
from trteval.data.images.letterbox import Size
from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.evaluation.classes import pair_classes
from trteval.metrics.tide import error_costs
from trteval.model.describe import describe_onnx
from trteval.model.provenance import HarmfulLayer
from trteval.progress import Progress
from trteval.run.folder import Run
from trteval.run.pictures import Pictures
from trteval.runtime.models import load_graph
from trteval.settings.data import AS_YOLOV5, DataSettings, Preprocessing
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import DEFAULT_SIDE
from trteval.system.json_files import to_plain
from trteval.verdict.accuracy import ClassChange
from trteval.verdict.bootstrap import Change
from trteval.verdict.comparison import Comparison, Side, judged_pair
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage

_SAME_MODEL = 0.2  # the distance of a rerun from the reference, above which it is another model


@dataclass(frozen=True)
class ErrorCost:
    """The AP50 that fixing this kind of error would gain. A positive `change` is a loss."""

    reference: float
    candidate: float
    change: float


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """`causes` has the most likely first, and `classes` the most certain loss.

    `ap`, `errors` and `classes` need labels. `layers` and `next_command` are for trteval's own
    INT8. The inputs were tried only if `model` is set.
    """

    reference: Side
    candidate: Side
    images: int
    partial: bool
    ap: Change | None
    causes: list[Cause]
    errors: dict[str, ErrorCost] | None
    classes: list[ClassChange]
    layers: list[HarmfulLayer]
    next_command: str | None
    worse_images: list[WorseImage]
    model: str | None
    warnings: list[str]

    to_dict = to_plain  # the object that `--json` prints


def explain_runs(
    reference: Run,
    candidate: Run,
    comparison: Comparison,
    progress: Progress,
    *,
    model: Path | None = None,
    images: Path | None = None,
    calib: Path | None = None,
) -> Explanation:
    """`model` is the reference's, `images` where its pictures are now, and `calib` the INT8's."""
    pair = judged_pair(reference, candidate, comparison)
    (before, after), nms = pair.untouched, reference.record.settings.nms
    case = Case(before.dataset, before.results, after.results, _canvas(pair), nms.iou if nms else 0)
    causes = find_causes(case, progress, _rerun(pair, case, model, images) if model else None)
    errors = None
    if comparison.delta.ap:
        progress("Sorting the errors", 0, 0)
        first, second = (error_costs(one.dataset, one.results) for one in pair.untouched)
        errors = {
            kind: ErrorCost(first[kind], cost, cost - first[kind]) for kind, cost in second.items()
        }
    int8 = candidate.record.int8
    return Explanation(
        reference=comparison.reference,
        candidate=comparison.candidate,
        images=comparison.images,
        partial=comparison.partial,
        ap=comparison.delta.ap,
        causes=causes,
        errors=errors,
        classes=[one for one in comparison.delta.per_class if one.ap.value < 0],
        layers=int8.most_harmful if int8 else [],
        next_command=next_command(reference.record, candidate.record, calib),
        worse_images=comparison.worse_images,
        model=str(model) if model else None,
        warnings=comparison.warnings,
    )


def _canvas(pair: RunPair) -> Size:
    """The candidate's input, or else the reference's."""
    known = (data.images[0].letterbox for data in pair.untouched[::-1])
    return next((one.canvas for one in known if one), Size(DEFAULT_SIDE, DEFAULT_SIDE))


def _rerun(
    pair: RunPair, case: Case, path: Path, folder: Path | None
) -> tuple[Rerun, Ints, CocoResults] | None:
    model, record, data = (
        load_graph(path, "explain --model"),
        pair.runs[0].record,
        pair.untouched[0],
    )
    settings, pictures = record.settings, Pictures(folder)
    useful = np.flatnonzero(case.count(case.objects))
    spread = useful[
        np.argsort(np.arange(len(useful)) % (len(useful) // SAMPLE or 1), kind="stable")
    ]
    places = {
        n: pictures.find(data.images[n], data.dataset.samples[n], settings.exif)
        for n in sorted(spread[:SAMPLE].tolist())
    }
    if not places:
        return None
    if not (paths := {n: place for n, place in places.items() if place}):
        raise InputError(
            "--model needs the images, which have moved. Name their folder with --images."
        )
    wanted = record.model.input_format if record.model else None
    how = Preprocessing(
        settings.resize or AS_YOLOV5.resize,
        settings.exif,
        *((wanted.channels, wanted.maximum) if wanted else ()),
    )
    detector = describe_onnx(model, None, record.imgsz, how)
    if record.model:
        index: dict[int | None, int] = {c.id: n for n, c in enumerate(data.dataset.categories)}
        classes = ClassMap("", [index.get(one.category_id) for one in record.class_map])
    else:
        classes = pair_classes(data.dataset, detector, DataSettings())
    rerun = Rerun(
        model,
        record.imgsz,
        how,
        settings.nms or NmsSettings(),
        classes,
        list(paths.values()),
        pair.runs[1].record.precision in (None, "int8"),
    )
    sample, plain = np.array(list(paths)), rerun.detections(model, how)
    if (apart := distance(plain, case.reference.of_images(sample))) > _SAME_MODEL:
        raise InputError(
            f"{path}: this is not the model of {pair.runs[0].folder}, since their detections "
            f"differ by {apart:.0%}. Give --model the reference's ONNX file."
        )
    return rerun, sample, plain
