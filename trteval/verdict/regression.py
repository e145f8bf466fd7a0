"""Judge a candidate against the file that an earlier test shipped."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from trteval.estimates import Change
from trteval.run.folder import Run
from trteval.settings.nms import OperatingPoint
from trteval.verdict.assessment import Assessor
from trteval.verdict.checks import Check
from trteval.verdict.comparable import Setup, require_comparable
from trteval.verdict.comparison import Regression, describe_side
from trteval.verdict.doubts import check_sample
from trteval.verdict.limits import Limits
from trteval.verdict.pair import RunPair
from trteval.verdict.slices import in_slice, slices_of

# Each takes the place of a guard, so against a baseline it fails only a sure loss, as a guard does.
_AS_GUARDS = (
    "max_recall_drop",
    "max_precision_drop",
    "max_class_recall_drop",
    "max_class_precision_drop",
)


class Baseline(NamedTuple):
    """A `run` of the file that the test in `source` shipped, with its `thresholds`.

    `own_change` is how that file's AP differed from its own FP32 model's, in that test.
    """

    run: Run
    source: str
    thresholds: OperatingPoint
    own_change: float | None


def without_regression(limits: Limits) -> Limits:
    """Leave the limits that hold against the reference."""
    slices = {
        name: replace(one, limits=without_regression(one.limits))
        for name, one in limits.slices.items()
    }
    return replace(limits, max_regression=None, slices=slices)


def against_a_baseline(limits: Limits) -> Limits:
    """Give the limits of the comparison with a baseline, in which `max_regression` is the drop."""
    slices = {
        name: replace(one, limits=against_a_baseline(one.limits))
        for name, one in limits.slices.items()
    }
    drop = limits.max_drop if limits.max_regression is None else limits.max_regression
    return replace(limits.only(_AS_GUARDS), max_drop=drop, slices=slices)


def judge_regression(
    baseline: Baseline,
    candidate: Run,
    point: OperatingPoint,
    own_change: Change | None,
    limits: Limits,
    assessor: Assessor,
) -> tuple[Regression, list[Check]]:
    """The candidate is judged at `point`. `own_change` is in its AP, from its reference's."""
    both = RunPair.of(baseline.run, candidate)
    before, after = map(Setup.of, both.runs, both.stored)
    require_comparable(before, after, as_shipped=True)
    both = replace(both, points=(baseline.thresholds, point))
    look = assessor.look
    assessor = replace(assessor, look=look._replace(views=min(look.views, both.views)))
    own = against_a_baseline(limits)
    found, _, checks = assessor.accuracy(both, own)
    checks = _as_regressions([*checks, *check_sample(found, own)])
    for name, part, its_limits in slices_of(both, own):
        if its_limits:
            checks += in_slice(name, _as_regressions(assessor.accuracy(part, its_limits).checks))
    if both.views < look.views:  # no more can be added to the baseline
        checks = [replace(one, too_few_images=True) for one in checks]
    regression = Regression(
        source=baseline.source,
        file=replace(describe_side(baseline.run), thresholds=baseline.thresholds),
        views=assessor.look.views,
        delta=found.delta,
        own_change=baseline.own_change,
        **dict(_shares(found.delta.ap, own_change, baseline.own_change)),
    )
    return regression, checks


def _as_regressions(checks: Iterable[Check]) -> list[Check]:
    return [
        replace(
            one,
            limit="max_regression" if one.limit == "max_drop" else f"baseline_{one.limit}",
            reason=f"Against the baseline: {one.reason}",
        )
        for one in checks
        if one.limit not in _AS_GUARDS or one.status == "fail"
    ]


def _shares(
    total: Change | None, own: Change | None, earlier: float | None
) -> Iterator[tuple[str, float]]:
    """Split the change. The precision's share is what converting loses now, less what it did."""
    if total and own and earlier is not None:
        precision = own.candidate - own.reference - earlier
        yield "precision_share", precision
        yield "model_share", total.candidate - total.reference - precision
