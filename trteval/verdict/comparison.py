"""Compare two runs, give the verdict, and say why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.errors import InputError
from trteval.progress import Progress
from trteval.run.bench import load_benches
from trteval.run.folder import Run, filter_deployed, load_data
from trteval.settings.nms import NmsSettings
from trteval.settings.verdict import Resampling
from trteval.system.json_files import to_plain
from trteval.verdict import checks
from trteval.verdict.accuracy import Delta, measure_delta
from trteval.verdict.agreement import Agreement, agreement, sum_by_image
from trteval.verdict.bootstrap import Change, draw_weights, image_groups, too_few
from trteval.verdict.checks import Check, Verdict
from trteval.verdict.comparable import require_comparable
from trteval.verdict.limits import Limits

_FEW_UNITS = 30
_LOW_AP = 0.1
_MOST_IMAGES = 1_000_000


@dataclass(frozen=True)
class Side:
    """One of the two runs. `name` is its model's or its predictions' file."""

    folder: str
    name: str
    sha256: str
    precision: str | None
    backend: str | None
    simulated: bool


@dataclass(frozen=True)
class Outlook:
    """What would settle an inconclusive AP drop. `passing_limit` is in points.

    `images_needed` is None where the measured drop is too near the limit for any set to settle.
    """

    within_limit: bool
    share_within_limit: float
    passing_limit: float
    images_needed: int | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`verdict` is None without limits. `delta` needs labels, and `agreement` does not."""

    verdict: Verdict | None
    rule: str
    checks: list[Check]
    outlook: Outlook | None
    reference: Side
    candidate: Side
    images: int
    delta: Delta
    agreement: Agreement
    deployed: NmsSettings
    limits: Limits
    resampling: Resampling
    warnings: list[str]

    to_dict = to_plain  # the object that `--json` prints


def compare_runs(
    reference: Run, candidate: Run, limits: Limits, resampling: Resampling, progress: Progress
) -> Comparison:
    progress("Loading", 0, 0)
    before, after = load_data(reference), load_data(candidate)
    warnings = require_comparable((reference, candidate), (before, after))
    benches, record = load_benches(candidate), candidate.record
    if limits and (cause := why_no_verdict(candidate, reference)):
        raise InputError(f"{candidate.folder}: {cause}")
    warnings += benches[-1].warnings if benches else []
    if record.engine_check and record.engine_check.status == "unchecked":
        warnings.append(f"{describe_side(candidate).name}: {record.engine_check.detail}")
    deployed = record.settings.deployed
    if bool(reference.record.model) != bool(record.model):
        before, after = (
            replace(one, deployed=filter_deployed(one.results, deployed)) for one in (before, after)
        )

    groups = image_groups([sample.file for sample in before.dataset.samples], resampling.group_by)
    doubt = too_few(resampling, units := int(groups.max()) + 1)
    if resampling.confidence and units < _FEW_UNITS:
        warnings.append(
            f"An interval from only {units} {resampling.units} is too narrow to rely on."
        )
    weights, confidence = draw_weights(resampling, groups), resampling.confidence
    drawn: Floats = np.empty(0)
    delta = Delta()
    if record.labelled:
        delta, drawn = measure_delta(before, after, weights, confidence, progress)
    if delta.ap and delta.ap.reference < _LOW_AP:
        warnings.append(
            f"The reference's COCO AP is only {delta.ap.reference * 100:.1f}, so there is little "
            "to lose. Check that the labels and their classes fit the model."
        )
    progress("Pairing detections", 0, 0)
    agreed = agreement(sum_by_image(before, after), weights, confidence)

    results = [
        *checks.accuracy_checks(
            limits, delta, record, doubt, _class_doubts(before.dataset, groups, resampling)
        ),
        *checks.agreement_checks(limits, agreed, doubt),
        *checks.speed_checks(limits, record, benches[-1] if benches else None),
        *(checks.soundness_checks(limits, reference.record, record) if limits else ()),
        *(checks.zero_score_checks(before, after, record.settings.nms) if limits else ()),
    ]
    unsettled = any((c.limit, c.status) == ("max_drop", "inconclusive") for c in results)
    outlook = None
    if unsettled and not doubt and delta.ap and limits.max_drop is not None:
        outlook = _outlook(delta.ap, drawn, limits.max_drop / 100, record.images)
    return Comparison(
        verdict=checks.overall(results),
        rule=str(resampling),
        checks=results,
        outlook=outlook,
        reference=describe_side(reference),
        candidate=describe_side(candidate),
        images=record.images,
        delta=delta,
        agreement=agreed,
        deployed=deployed,
        limits=limits,
        resampling=resampling,
        warnings=warnings,
    )


def why_no_verdict(candidate: Run, reference: Run | None) -> str | None:
    for run, whose in ((candidate, "its"), (reference, "its reference's")):
        if run and (copies := run.record.counts.labels_among_predictions):
            return (
                f"{whose} predictions hold {copies:,} of the labels, so a verdict would mean "
                "nothing. Write them again, without YOLOv5's --save-hybrid."
            )
    if not ((conversion := candidate.record.conversion) and conversion.tuning_overlap):
        return None
    return (
        f"its model was tuned on {conversion.tuning_overlap:,} of these images, so a verdict on "
        "them would be too optimistic. Evaluate both on other images."
    )


def describe_side(run: Run) -> Side:
    record, backend = run.record, run.record.backend
    source = (backend and backend.engine) or record.model or record.predictions
    assert source is not None
    return Side(
        folder=str(run.folder),
        name=Path(source.path).name,
        sha256=source.sha256,
        precision=record.model.precision if record.model else None,
        backend=str(backend) if backend else None,
        simulated=bool(backend and backend.simulated),
    )


def _class_doubts(dataset: Dataset, groups: Ints, resampling: Resampling) -> dict[str, str]:
    seen = np.zeros((len(dataset.names), groups.max() + 1), bool)
    for sample, group in zip(dataset.samples, groups, strict=True):
        seen[sample.labels.class_id[~sample.labels.crowd], group] = True
    counts = zip(dataset.names, seen.sum(1).tolist(), strict=True)
    return {name: too_few(resampling, units) for name, units in counts}


def _outlook(ap: Change, drawn: Floats, limit: float, images: int) -> Outlook:
    margin = ap.value + limit
    # The side of the interval that crosses the limit shrinks with the root of the image count.
    reach = ap.value - ap.low if margin >= 0 else ap.high - ap.value
    needed = images * (reach / margin) ** 2 if margin else math.inf
    rounded = None
    if needed <= _MOST_IMAGES:
        step = 10 ** max(int(math.log10(max(needed, 1))) - 1, 0)
        rounded = (int(max(needed, images)) // step + 1) * step
    return Outlook(
        within_limit=margin >= 0,
        share_within_limit=float((drawn[np.isfinite(drawn)] >= -limit).mean()),
        passing_limit=math.ceil(-ap.low * 1e4) / 100,
        images_needed=rounded,
    )


def reasons(comparison: Comparison) -> list[str]:
    """The checks that decided the verdict: the file's faults, failures, then the inconclusive."""
    open_checks = [check for check in comparison.checks if check.status != "pass"]
    open_checks.sort(
        key=lambda check: (check.limit not in ("graph", "engine"), check.status != "fail")
    )
    return [line for one in open_checks or comparison.checks for line in explain(one, comparison)]


def explain(check: Check, comparison: Comparison) -> Iterator[str]:
    """Its reason and, for an inconclusive AP drop, what that means and what would settle it."""
    yield check.reason
    outlook, ap = comparison.outlook, comparison.delta.ap
    if not (check.limit == "max_drop" and outlook and ap):
        return
    yield (
        f"The measured change, {ap.value * 100:+.2f} points, is "
        f"{'within' if outlook.within_limit else 'beyond'} the limit, but "
        f"{comparison.images:,} images are too few to be sure."
    )
    yield (
        f"{outlook.share_within_limit:.0%} of the resamples are within the limit. The smallest "
        f"limit that would pass is {outlook.passing_limit:g}."
    )
    if outlook.images_needed:
        ending = "pass" if outlook.within_limit else "fail"
        yield f"At this change, about {outlook.images_needed:,} images would make it a {ending}."
    else:
        yield "The change is so near the limit that more images are unlikely to settle it."
    yield "If these very images are the acceptance set, --confidence 0 lets their figure decide."
