"""Say why a candidate lost: the likely causes, the kinds of error, and where the loss lies."""

from dataclasses import dataclass
from pathlib import Path

from trteval.causes.case import INPUT_MISTAKES, Case, Cause
from trteval.causes.departure import Departure
from trteval.causes.next_command import next_command
from trteval.causes.search import find_causes
from trteval.data.images.letterbox import Size
from trteval.estimates import Change
from trteval.metrics.tide import error_costs
from trteval.model.provenance import HarmfulLayer
from trteval.progress import Progress
from trteval.run.folder import Run
from trteval.settings.runtime import DEFAULT_SIDE
from trteval.system.json_files import to_plain
from trteval.system.results import ClassRows, PerClass, Result
from trteval.verdict.accuracy import ClassChange
from trteval.verdict.comparison import Comparison, Side, judged_pair
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage


@dataclass(frozen=True)
class ErrorCost:
    """The AP50 that fixing this kind of error would gain. A positive `change` is a loss."""

    reference: float
    candidate: float
    change: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Result):
    """`causes` has the most likely first, and `classes` the most certain loss.

    `ap`, `errors` and `classes` need labels. `layers` are for trteval's own INT8.
    The inputs were tried only if `model` is set. `first_layer` is that of `departure`.
    """

    reference: Side
    candidate: Side
    images: int
    partial: bool
    ap: Change | None
    causes: list[Cause]
    errors: dict[str, ErrorCost] | None
    classes: PerClass[ClassChange]
    layers: list[HarmfulLayer]
    next_command: str | None
    worse_images: list[WorseImage]
    model: str | None
    warnings: list[str]
    first_layer: str | None = None
    departure: Departure | None = None
    _CLASSES = "classes"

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
    departure: Departure | None = None,
) -> Explanation:
    """`model` is the reference's, `images` where its pictures are now, and `calib` the INT8's.

    `departure` is what a search for the candidate's first wrong layer gave.
    """
    pair = judged_pair(reference, candidate, comparison)
    (before, after), nms = pair.untouched, reference.record.settings.nms
    case = Case(before.dataset, before.results, after.results, _canvas(pair), nms.iou if nms else 0)
    inputs = None
    causes = []
    if candidate.record.has_a_faulty_engine:
        departure = departure or Departure(
            detail="The engine does not compute what its graph does."
        )
    else:
        if model:
            from trteval.causes.rerun import input_check  # late, since it loads ONNX

            inputs = input_check(pair, case, model, images)
        causes = find_causes(case, progress, inputs)
    # A wrong input shows at the first layer, and a wrong layer can look like any other cause.
    if any(cause.name in INPUT_MISTAKES for cause in causes):
        departure = None
    elif departure:
        causes = []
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
        classes=ClassRows(one for one in comparison.delta.per_class if one.ap.value < 0),
        layers=int8.most_harmful if int8 and not departure else [],
        next_command=next_command(reference.record, candidate.record, calib, departure),
        worse_images=comparison.worse_images,
        model=str(model) if model else None,
        warnings=comparison.warnings,
        first_layer=departure.layer if departure else None,
        departure=departure,
    )


def _canvas(pair: RunPair) -> Size:
    """The candidate's input, or else the reference's."""
    known = (data.images[0].letterbox for data in pair.untouched[::-1])
    return next((one.canvas for one in known if one), Size(DEFAULT_SIDE, DEFAULT_SIDE))
