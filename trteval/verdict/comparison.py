"""Compare two runs, give the verdict, and say why."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trteval.boxes import Ints
from trteval.data.dataset import Dataset
from trteval.data.frames import LIKE_FRAMES, look_like_frames
from trteval.errors import InputError
from trteval.metrics.deployed import DeployedMetrics
from trteval.progress import Progress
from trteval.run.bench import load_benches
from trteval.run.folder import Run
from trteval.settings.nms import NmsSettings, OperatingPoint
from trteval.settings.verdict import Resampling, VerdictSettings
from trteval.system.json_files import to_plain
from trteval.system.results import ClassRows, Result
from trteval.system.text import count
from trteval.verdict import checks
from trteval.verdict.accuracy import Delta, Measured, by_evidence, measure_delta
from trteval.verdict.accuracy_checks import accuracy_checks
from trteval.verdict.agreement import Agreement, Sums, agreement, sum_by_image
from trteval.verdict.bootstrap import Change, draw_weights, for_images, image_groups, too_few
from trteval.verdict.checks import Check, Verdict
from trteval.verdict.limits import Limits
from trteval.verdict.looks import Look, describe_looks, plan_looks
from trteval.verdict.matched import MatchCache, Matched, MatchedRun
from trteval.verdict.outlook import Outlook, in_words, outlook
from trteval.verdict.pair import RunPair, pair_runs
from trteval.verdict.worse_images import WorseImage, worse_images

_FEW_UNITS = 30
_LOW_AP = 0.1


@dataclass(frozen=True)
class Side:
    """One of the two runs. `name` is its model's or its predictions' file.

    It was judged at `thresholds`, where it has the `deployed` figures on the untouched images.
    """

    folder: str
    name: str
    sha256: str
    precision: str | None
    backend: str | None
    simulated: bool
    thresholds: OperatingPoint | None = None
    deployed: DeployedMetrics | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result):
    """`verdict` is None without limits. `delta` needs labels, and `agreement` does not.

    Both are over so many `views` of each image, and `untouched` is the change in AP in view 0. It
    is `partial` if either run has further images.
    """

    verdict: Verdict | None
    rule: str
    checks: list[Check]
    outlook: Outlook | None
    reference: Side
    candidate: Side
    images: int
    views: int = 1
    partial: bool = False
    delta: Delta
    untouched: Change | None = None
    agreement: Agreement
    deployed: NmsSettings
    limits: Limits
    resampling: Resampling
    warnings: list[str]
    worse_images: list[WorseImage] = field(default_factory=list)

    _SHOWN = (
        "verdict reference.name candidate.name candidate.simulated images partial views "
        "delta.ap.value delta.ap.low delta.ap.high agreement.lost.value delta.per_class "
        "warnings"
    )

    to_dict = to_plain  # the object that `--json` prints

    @property
    def views_could_settle(self) -> bool:
        undecided = (check for check in self.checks if check.status == "inconclusive")
        return self.verdict == "inconclusive" and not all(one.too_few_images for one in undecided)


def compare_runs(
    reference: Run,
    candidate: Run,
    limits: Limits,
    settings: VerdictSettings,
    progress: Progress,
    look: Look | None = None,
    cache: MatchCache | None = None,
) -> Comparison:
    """A `look` takes the place of the settings' views and confidence."""
    progress("Loading", 0, 0)
    pair, warnings = pair_runs(reference, candidate, settings.pairing, limits)
    if limits and (cause := why_no_verdict(candidate, reference)):
        raise InputError(f"{candidate.folder}: {cause}")
    before, after = pair.untouched
    resampling = for_images(settings.resampling, before.dataset)
    benches, record, dataset = load_benches(candidate), candidate.record, before.dataset
    warnings += benches[-1].warnings if benches else []
    if record.engine_check and record.engine_check.status == "unchecked":
        warnings.append(f"{describe_side(candidate).name}: {record.engine_check.detail}")
    if look is None:
        [look] = plan_looks(resampling.confidence, settings.views or pair.views, pair.views)
        warnings += _unused_views(pair, settings)

    groups = image_groups([sample.file for sample in dataset.samples], resampling.group_by)
    (views, confidence), units = look, int(groups.max()) + 1
    doubt = too_few(at_look := replace(resampling, confidence=confidence), units)
    if resampling.confidence and units < _FEW_UNITS:
        warnings.append(
            f"An interval from only {units} {resampling.units} is too narrow to rely on."
        )
    if (
        resampling.confidence
        and not resampling.group_by
        and look_like_frames(dataset, before.deployed)
    ):
        warnings.append(LIKE_FRAMES)
    weights = draw_weights(resampling, groups)
    matched = (cache or MatchCache()).of(pair, weights) if dataset.label_counts().any() else []
    sums = _match_views(pair, views, matched, progress)
    agreed = agreement(sums, weights, confidence)
    delta, untouched, drawn = Measured(Delta(), None, np.empty(0))
    if matched:
        delta, untouched, drawn = measure_delta(dataset, matched, views, confidence, progress)
    warnings += _accuracy_warnings(delta.ap, untouched)
    sides = [
        replace(describe_side(run), thresholds=at)
        for run, at in zip(pair.runs, pair.points, strict=True)
    ]
    for n, own in enumerate(matched):
        class_conf = pair.points[n].by_class(dataset.names)
        sides[n] = replace(
            sides[n], deployed=own.views[0].deployed.metrics(dataset.names, class_conf)
        )

    class_doubts = _class_doubts(dataset, groups, at_look)
    results = [
        *accuracy_checks(limits, delta, sides[1].deployed, doubt, class_doubts, confidence),
        *checks.agreement_checks(limits, agreed, doubt),
        *checks.speed_checks(limits, record, benches[-1] if benches else None),
        *(checks.soundness_checks(limits, reference.record, record, views) if limits else ()),
        *(checks.zero_score_checks(before, after, record.settings.nms) if limits else ()),
    ]
    unsettled = any((c.limit, c.status) == ("max_drop", "inconclusive") for c in results)
    ahead, images = None, len(dataset.samples)
    if unsettled and not doubt and delta.ap and limits.max_drop is not None:
        alone = untouched if reference.record.model and record.model else None
        ahead = outlook(delta.ap, drawn, limits.max_drop / 100, images, views, alone)
    point = pair.points[1]
    if (
        benches
        and benches[-1].deployed.conf > point.lowest
        and {*limits.keys} & {*checks.SPEED_LIMITS}
    ):
        warnings.append(
            f"The candidate was timed at confidence {benches[-1].deployed.conf:g}, and is judged "
            f"at {point.lowest:g}, where NMS has more to do. Time it again with that --deploy-conf."
        )
    return Comparison(
        verdict=checks.overall(results),
        rule=f"{resampling}{describe_looks([look])}",
        checks=results,
        outlook=ahead,
        reference=sides[0],
        candidate=sides[1],
        images=images,
        views=views,
        partial=pair.is_partial,
        delta=replace(delta, per_class=ClassRows(by_evidence(delta.per_class, class_doubts))),
        untouched=untouched,
        agreement=agreed,
        deployed=replace(record.settings.deployed, conf=point.conf, iou=point.iou),
        limits=limits,
        resampling=at_look,
        warnings=warnings,
        worse_images=worse_images(dataset, sums[0], [own.views[0].deployed for own in matched]),
    )


def _match_views(
    pair: RunPair, views: int, matched: list[MatchedRun], progress: Progress
) -> list[Sums]:
    """Each view's agreement. It adds the matches that are missing, loading one view at a time."""
    sums = []
    for number in range(views):
        progress("Matching detections", number, views)
        both = pair.view(number)
        sums.append(sum_by_image(*both))
        for run, data in zip(matched, both, strict=False):
            if len(run.views) == number:
                run.views.append(Matched.of(data))
    return sums


def _unused_views(pair: RunPair, settings: VerdictSettings) -> Iterator[str]:
    first, second = (run.record.settings.views for run in pair.runs)
    if settings.resampling.confidence and pair.views < (settings.views or max(first, second)):
        yield (
            f"The reference has {count(first, 'view')} of each image and the candidate {second}, "
            f"so they are compared on {pair.views}. eval --views adds more."
        )


def _accuracy_warnings(ap: Change | None, untouched: Change | None) -> Iterator[str]:
    if ap and ap.reference < _LOW_AP:
        yield (
            f"The reference's COCO AP is only {ap.reference * 100:.1f}, so there is little "
            "to lose. Check that the labels and their classes fit the model."
        )
    if ap and untouched and (untouched.high < ap.low or ap.high < untouched.low):
        yield (
            f"COCO AP changed by {checks.interval(untouched)} on the untouched images, which "
            "disagrees with their shifted views. Check the verdict with --views 1."
        )


def judged_pair(reference: Run, candidate: Run, comparison: Comparison) -> RunPair:
    """The runs on the images, and at the thresholds, that they were compared on."""
    pair = RunPair.of(reference, candidate, comparison.partial)
    first, second = comparison.reference.thresholds, comparison.candidate.thresholds
    return replace(pair, points=(first, second)) if first and second else pair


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
        precision=record.precision,
        backend=str(backend) if backend else None,
        simulated=bool(backend and backend.simulated),
    )


def _class_doubts(dataset: Dataset, groups: Ints, resampling: Resampling) -> dict[str, str]:
    seen = np.zeros((len(dataset.names), groups.max() + 1), bool)
    labels, image = dataset.joined_labels()
    seen[labels.class_id[~labels.crowd], groups[image[~labels.crowd]]] = True
    # Of two classes with one name, the rarer comes last and decides.
    counts = sorted(zip(seen.sum(1).tolist(), dataset.names, strict=True), reverse=True)
    return {name: too_few(resampling, units) for units, name in counts}


def reasons(comparison: Comparison) -> list[str]:
    """The checks that decided the verdict: the file's faults, failures, then the inconclusive."""
    open_checks = [check for check in comparison.checks if check.status != "pass"]
    open_checks.sort(
        key=lambda check: (check.limit not in ("graph", "engine"), check.status != "fail")
    )
    return [
        line for one in open_checks or comparison.checks for line in check_lines(one, comparison)
    ]


def check_lines(check: Check, comparison: Comparison) -> Iterator[str]:
    """Its reason and, for an inconclusive AP drop, what that means and what would settle it."""
    yield check.reason
    ahead, ap = comparison.outlook, comparison.delta.ap
    if check.limit == "max_drop" and comparison.views > 1 and comparison.untouched:
        yield (
            f"That is over {comparison.views} views of each image. On the untouched images alone, "
            f"which are noisier, it changed by {checks.interval(comparison.untouched)}."
        )
    if check.limit == "max_drop" and ahead and ap:
        yield from in_words(ahead, ap, comparison.images, comparison.views)
