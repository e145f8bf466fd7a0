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
from trteval.verdict.bootstrap import FEW_UNITS
from trteval.verdict.checks import Check, check_limits, overall, timings_used
from trteval.verdict.comparison import ON_UNTOUCHED, Comparison, describe_side
from trteval.verdict.doubts import check_doubts
from trteval.verdict.faults import check_faults, why_no_verdict
from trteval.verdict.figures import Figures, measure_figures
from trteval.verdict.guards import check_guards
from trteval.verdict.limits import Limits
from trteval.verdict.looks import Look, describe_looks, plan_looks
from trteval.verdict.matched import MatchCache
from trteval.verdict.measures import Evidence
from trteval.verdict.outlook import Outlook, outlook
from trteval.verdict.pair import RunPair
from trteval.verdict.pairing import pair_runs
from trteval.verdict.remedy import with_remedy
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

    def compare(self, reference: Run, candidate: Run, progress: Progress) -> Comparison:
        """Give the verdict. Raises InputError for runs that cannot be compared."""
        settings = self.criteria.settings
        views = min(run.record.settings.views for run in (reference, candidate))
        first, *later = self.criteria.looks or plan_looks(
            settings.resampling.confidence, settings.views or views, views
        )
        comparison = self._at(first, reference, candidate, progress)
        for look in later:
            if comparison.views_could_settle and look.views <= views:
                comparison = self._at(look, reference, candidate, progress)
        return comparison

    def views_wanted(self, comparison: Comparison) -> int | None:
        """Say how many views the next look needs, if there is one and it could settle this."""
        later = (look.views for look in self.criteria.looks if look.views > comparison.views)
        return next(later, None) if comparison.views_could_settle else None

    def _at(self, look: Look, reference: Run, candidate: Run, progress: Progress) -> Comparison:
        runs = tuple((run.folder, run.record.files[DETECTIONS]) for run in (reference, candidate))
        key = runs, look, len(load_benches(candidate))
        if key not in self._finished:
            self._finished[key] = self._compare(look, reference, candidate, progress)
        return self._finished[key]

    def _compare(
        self, look: Look, reference: Run, candidate: Run, progress: Progress
    ) -> Comparison:
        limits, settings = self.criteria.limits, self.criteria.settings
        progress("Loading", 0, 0)
        pair, warnings = pair_runs(reference, candidate, settings.pairing, limits)
        if limits and (cause := why_no_verdict(candidate, reference)):
            raise InputError(f"{candidate.folder}: {cause}")
        if limits and not reference.record.labelled:
            limits = replace(limits, **limits.defaults(labelled=False))
        figures = measure_figures(pair, look, settings.resampling, self._matches, progress)
        evidence = _evidence(pair, figures, look)
        checks = []
        if limits:
            checks = _limits_and_guards(limits, evidence, figures)
            if look.views > 1:
                checks = _with_failures(checks, self._on_untouched(pair, look, limits, progress))
            checks = with_remedy(checks, pair, limits)
            checks += [*check_faults(pair), *check_unscored(reference, candidate)]
            checks += check_doubts(pair, figures, limits)
        warnings += _candidate_warnings(pair, evidence, limits)
        warnings += [] if self.criteria.looks else _unused_views(pair, settings)
        warnings += _statistical_warnings(figures)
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
        )

    def _on_untouched(
        self, pair: RunPair, look: Look, limits: Limits, progress: Progress
    ) -> list[Check]:
        alone = look._replace(views=1)
        resampling = self.criteria.settings.resampling
        figures = measure_figures(pair, alone, resampling, self._matches, progress)
        return _limits_and_guards(limits, _evidence(pair, figures, alone), figures)


def _evidence(pair: RunPair, figures: Figures, look: Look) -> Evidence:
    candidate = pair.runs[1]
    return Evidence(
        record=candidate.record,
        benches=load_benches(candidate),
        subject=figures.all_classes,
        classes=figures.classes,
        agreement=figures.agreement,
        views=look.views,
        confidence=look.confidence,
        ap_cap=figures.delta.ap_cap,
        judged_nms=replace(candidate.record.settings.deployed, conf=pair.points[1].lowest),
    )


def _limits_and_guards(limits: Limits, evidence: Evidence, figures: Figures) -> list[Check]:
    return [*check_limits(limits, evidence), *check_guards(limits, evidence, figures.survival)]


def _with_failures(pooled: list[Check], untouched: list[Check]) -> list[Check]:
    """Let no views overrule the untouched images: what surely fails on those has failed."""
    checks = list(pooled)
    for check in (one for one in untouched if one.status == "fail"):
        failure = replace(check, reason=f"{ON_UNTOUCHED} {check.reason}")
        same = [one for one in checks if (one.limit, one.subject) == (check.limit, check.subject)]
        if not same:
            checks.append(failure)
        elif all(one.status != "fail" for one in same):
            checks[checks.index(same[0])] = failure
    return checks


def _outlook(
    checks: list[Check], limits: Limits, pair: RunPair, figures: Figures, look: Look
) -> Outlook | None:
    """Work out what would settle the drop in AP, if its interval is valid and spans the limit."""
    drop = next((check for check in checks if check.limit == "max_drop"), None)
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
    check = evidence.record.engine_check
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
