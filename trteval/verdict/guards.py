"""Guard what AP cannot see: a fall in the scores leaves AP alone, and ruins the application.

A guard holds whenever any limit is set, unless the user has set a limit on its figure. It fails
only a sure and large loss, and never makes a verdict inconclusive.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Floats
from trteval.estimates import Change, interval
from trteval.verdict.checks import Check
from trteval.verdict.limits import Limits
from trteval.verdict.measures import Evidence

AP, RECALL, PRECISION, CLASS = "ap_guard", "recall_guard", "precision_guard", "class_guard"
_TIMES_MAX_DROP, _LEAST_POINTS = 3, 3
_LEAST_CONFIDENCE = 0.95  # for a class, which is judged by an interval even with --confidence 0


class Survival(NamedTuple):
    """The objects that each run finds as deployed, as (classes, groups of images).

    Without labels, the objects are the reference's own detections.
    """

    names: list[str]
    reference: Floats
    candidate: Floats
    labels: Floats | None


def allowed_loss(limits: Limits) -> float:
    """Give the points that a guarded figure may lose."""
    return max(_TIMES_MAX_DROP * (limits.max_drop or 0), _LEAST_POINTS)


def is_surely_beyond(change: Change | None, points: float) -> bool:
    return change is not None and -change.high * 100 > points


def check_guards(limits: Limits, evidence: Evidence, survival: Survival) -> Iterator[Check]:
    """List the guards that fail."""
    overall = evidence.subject
    points = allowed_loss(limits)
    table = limits.table()
    for key, figure, own_limits in (
        (AP, "ap", ("max_drop", "min_ap")),
        (RECALL, "recall", ("max_recall_drop", "min_recall")),
        (PRECISION, "precision", ("max_precision_drop", "min_precision")),
    ):
        change = getattr(overall.changes, figure, None)
        is_guarded = not (overall.invalid_interval_reason or limits.in_force.keys() & own_limits)
        if is_guarded and is_surely_beyond(change, points) and change:
            yield Check(
                key,
                "fail",
                f"{table[own_limits[0]].words} changed by {interval(change)} points, from "
                f"{change.reference * 100:.1f} to {change.candidate * 100:.1f}. It may not lose "
                f"over {points:g}, unless {own_limits[0]} allows that.",
            )
    halved = surely_halved(survival.reference, survival.candidate, evidence.confidence)
    for number in sorted(
        np.flatnonzero(halved).tolist(), key=lambda n: -survival.reference[n].sum()
    ):
        name = survival.names[number]
        if survival.labels is None or not _has_own_limit(limits, name):
            yield Check(CLASS, "fail", _class_reason(survival, number), subject=name)


def surely_halved(reference: Floats, candidate: Floats, confidence: float) -> Bools:
    """Say for each class whether the candidate surely finds under half of what the reference does.

    Each group of images gives the candidate's count less half the reference's. Their sum is held
    against its standard error, with Bonferroni's correction for the number of classes. That needs
    tails too thin for the bootstrap to show.
    """
    excess = candidate - reference / 2
    tail = (1 - max(confidence, _LEAST_CONFIDENCE)) / 2
    # A class in n groups scores the root of n at most, so a rarer one cannot fail and is no test.
    testable = np.count_nonzero(reference, axis=1) > NormalDist().inv_cdf(tail) ** 2
    z = -NormalDist().inv_cdf(tail / max(testable.sum(), 1))
    return np.asarray(testable & (excess.sum(1) < -z * np.linalg.norm(excess, axis=1)))


def _has_own_limit(limits: Limits, name: str) -> bool:
    return any(
        name in limit if isinstance(limit, dict) else limit is not None
        for limit in (limits.max_class_recall_drop, limits.min_class_recall)
    )


def _class_reason(survival: Survival, number: int) -> str:
    name = survival.names[number]
    before, after = survival.reference[number].sum(), survival.candidate[number].sum()
    if survival.labels is None:
        return (
            f"The candidate keeps only {after / before:.0%} of the reference's detections of "
            f"{name!r}. No class may lose over half."
        )
    labels = survival.labels[number]
    return (
        f"Deployed recall of {name!r} fell from {100 * before / labels:.1f} to "
        f"{100 * after / labels:.1f}. No class may lose over half of its recall, unless "
        "max_class_recall_drop allows that."
    )
