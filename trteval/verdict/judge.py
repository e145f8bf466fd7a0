"""Judge a candidate's run against its reference's. Every verb that gives a verdict comes here.

Judging reads only run folders. It needs no model, images or GPU, and does not know how a run was
made.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from trteval.errors import InputError
from trteval.progress import Progress
from trteval.run.bench import load_benches
from trteval.run.folder import DETECTIONS, Run
from trteval.settings.verdict import VerdictSettings
from trteval.system.text import count
from trteval.verdict.assessment import Assessor
from trteval.verdict.bootstrap import FEW_UNITS
from trteval.verdict.checks import Check, overall, timings_used
from trteval.verdict.comparison import Comparison, describe_side
from trteval.verdict.doubts import check_doubts
from trteval.verdict.faults import check_faults, why_no_verdict
from trteval.verdict.figures import Figures
from trteval.verdict.guards import vanished_classes
from trteval.verdict.limits import Limits
from trteval.verdict.looks import Look, describe_looks, plan_looks
from trteval.verdict.matched import MatchCache
from trteval.verdict.measures import Evidence
from trteval.verdict.outlook import Outlook, outlook
from trteval.verdict.pair import RunPair
from trteval.verdict.pairing import pair_runs
from trteval.verdict.regression import Baseline, judge_regression, without_regression
from trteval.verdict.remedy import with_remedy
from trteval.verdict.slices import judge_slices, slices_of
from trteval.verdict.unscored import check_unscored

_LOW_AP = 0.1


@dataclass(frozen=True)
class Criteria:
    """The limits, and how they are applied.

    With `looks`, the runs are judged on more views at each look until the verdict is settled.
    Without, they are judged once, on the views that both have.
    """

    limits: Limits
    settings: VerdictSettings
    looks: Sequence[Look] = ()


class Judge:
    """Applies one set of criteria to any number of candidates, and does no work twice."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._matches = MatchCache()
        self._finished: dict[Hashable, Comparison] = {}

    def compare(
        self, reference: Run, candidate: Run, progress: Progress, baseline: Baseline | None = None
    ) -> Comparison:
        """Give the verdict. Raises InputError for runs that cannot be compared."""
        settings = self.criteria.settings
        views = min(run.record.settings.views for run in (reference, candidate))
        first, *later = self.criteria.looks or plan_looks(
            settings.resampling.confidence, settings.views or views, views
        )

        def at(look: Look) -> Comparison:
            runs = [reference, candidate, *([baseline.run] if baseline else [])]
            files = tuple((run.folder, run.record.files[DETECTIONS]) for run in runs)
            usable = tuple(min(run.record.settings.views, look.views) for run in runs)
            key = files, usable, look, len(load_benches(candidate))
            if key not in self._finished:
                self._finished[key] = self._compare(look, reference, candidate, baseline, progress)
            return self._finished[key]

        comparison = at(first)
        for look in later:
            if comparison.views_could_settle and look.views <= views:
                comparison = at(look)
        return comparison

    def views_wanted(self, comparison: Comparison) -> int | None:
        """Say how many views the next look needs, if there is one and it could settle this."""
        later = (look.views for look in self.criteria.looks if look.views > comparison.views)
        return next(later, None) if comparison.views_could_settle else None

    def _compare(
        self,
        look: Look,
        reference: Run,
        candidate: Run,
        baseline: Baseline | None,
        progress: Progress,
    ) -> Comparison:
        limits, settings = self.criteria.limits, self.criteria.settings
        progress("Loading", 0, 0)
        pair, warnings = pair_runs(reference, candidate, settings.pairing, limits)
        if limits and (cause := why_no_verdict(candidate, reference)):
            raise InputError(f"{candidate.folder}: {cause}")
        if limits and not reference.record.labelled:
            limits = replace(limits, **limits.defaults(labelled=False))
        assessor = Assessor(look, settings.resampling, progress)
        own = without_regression(limits) if baseline else limits
        parts = slices_of(pair, own, settings.slice_by)
        figures, evidence, checks = assessor.whole(pair, own, self._matches)
        slices, of_slices = judge_slices(parts, assessor)
        regression = None
        if limits:
            checks = [*with_remedy(checks, pair, limits), *of_slices]
            if baseline:
                regression, against = judge_regression(
                    baseline, candidate, pair.points[1], figures.delta.ap, limits, assessor
                )
                checks += against
            checks += [*check_faults(pair), *check_unscored(pair)]
            checks += check_doubts(pair, figures, limits)
        warnings += _candidate_warnings(pair, evidence, limits)
        warnings += [] if self.criteria.looks else _unused_views(pair, settings)
        warnings += _statistical_warnings(figures)
        warnings += vanished_classes(figures.survival)
        first, second = (
            replace(describe_side(run), thresholds=point, deployed=deployed)
            for run, point, deployed in zip(pair.runs, pair.points, figures.deployed, strict=True)
        )
        point = pair.points[1]
        return Comparison(
            verdict=overall(checks),
            rule=f"{figures.resampling}{describe_looks(self.criteria.looks or [look])}",
            checks=checks,
            outlook=_outlook(checks, limits, pair, figures, look),
            reference=first,
            candidate=second,
            images=len(pair.shared[0]),
            views=look.views,
            partial=pair.is_partial,
            delta=figures.delta,
            untouched=figures.untouched,
            agreement=figures.agreement,
            deployed=replace(candidate.record.settings.deployed, conf=point.conf, iou=point.iou),
            limits=limits,
            resampling=replace(figures.resampling, confidence=look.confidence),
            warnings=warnings,
            worse_images=figures.worse_images,
            scope=candidate.record.data.scope,
            slices=slices,
            baseline=regression,
        )


def _outlook(
    checks: list[Check], limits: Limits, pair: RunPair, figures: Figures, look: Look
) -> Outlook | None:
    """Work out what would settle the drop in AP, if its interval is valid and spans the limit."""
    drop = next((one for one in checks if one.limit == "max_drop" and not one.slice), None)
    if not drop or drop.status != "inconclusive" or drop.too_few_images:
        return None
    assert figures.delta.ap and limits.max_drop is not None
    can_have_views = all(run.record.model for run in pair.runs)
    return outlook(
        figures.delta.ap,
        figures.resampled_changes,
        limits.max_drop / 100,
        len(pair.shared[0]),
        look.views,
        figures.untouched if can_have_views else None,
    )


def _candidate_warnings(pair: RunPair, evidence: Evidence, limits: Limits) -> Iterator[str]:
    benches = timings_used(limits, evidence)
    yield from dict.fromkeys(warning for bench in benches for warning in bench.warnings)
    check = pair.runs[1].record.engine_check
    if check and check.status == "unchecked":
        yield f"{describe_side(pair.runs[1]).name}: {check.detail}"


def _unused_views(pair: RunPair, settings: VerdictSettings) -> Iterator[str]:
    first, second = (run.record.settings.views for run in pair.runs)
    if settings.resampling.confidence and pair.views < (settings.views or max(first, second)):
        yield (
            f"The reference has {count(first, 'view')} of each image and the candidate {second}, "
            f"so they are compared on {pair.views}. eval --views adds more."
        )


def _statistical_warnings(figures: Figures) -> Iterator[str]:
    resampling = figures.resampling
    if resampling.by_scene:
        yield (
            f"The images look like frames of a video, so their {figures.units:,} scenes are "
            "resampled. To say yourself which images belong together, give --group-by."
        )
    if resampling.confidence and figures.units < FEW_UNITS:
        units = f"{figures.units} {resampling.units}"
        yield f"An interval from only {units} can be too narrow, so it was widened."
    ap = figures.delta.ap
    if ap and ap.reference < _LOW_AP:
        yield (
            f"The reference's COCO AP is only {ap.reference * 100:.1f}, so there is little "
            "to lose. Check that the labels and their classes fit the model."
        )
