"""Say before any model has run which limits cannot pass, however good the candidate is."""

from collections.abc import Iterator

from trteval.data.dataset import Dataset
from trteval.data.slices import rows_of
from trteval.errors import InputError, examples
from trteval.estimates import Change, Estimate
from trteval.metrics.deployed import DeployedFigures
from trteval.settings.verdict import Resampling
from trteval.verdict.accuracy import ClassChange
from trteval.verdict.agreement import Agreement
from trteval.verdict.bootstrap import group_images, invalid_interval_reason
from trteval.verdict.checks import Check, check_limits
from trteval.verdict.figures import invalid_intervals, useful_units
from trteval.verdict.limits import Limits
from trteval.verdict.measures import Evidence, Subject
from trteval.verdict.slices import in_slice

_NO_CHANGE = Change(0, 0, 0, 1, 1)
_FULL_AGREEMENT = Agreement(0, 0, *[Estimate(0, 0, 0)] * 5)
_DETECTIONS_FOR_A_LABEL = 10  # more than any useful model has, since their number is not known yet


def cannot_pass(limits: Limits, dataset: Dataset, resampling: Resampling) -> Iterator[str]:
    """Hold the limits on accuracy against a perfect candidate, by the rules that will judge it.

    Raises InputError for a slice that matches nothing, and for a class that is not evaluated.
    """
    checks = _not_passed(limits, dataset, resampling)
    for name, one in limits.slices.items():
        part = dataset.of_images(rows_of(name, one, dataset)).of_heights(one.heights)
        checks += in_slice(name, _not_passed(one.limits, part, resampling))
    return (f"{one.limit} cannot pass, even with no loss at all. {one.reason}" for one in checks)


def _not_passed(limits: Limits, dataset: Dataset, resampling: Resampling) -> list[Check]:
    own = limits.only(key for key, row in limits.in_force.items() if row.is_on_accuracy)
    _require_known_classes(own, dataset)
    checks = check_limits(own, _perfect(dataset, resampling))
    return [check for check in checks if check.status != "pass"]


def _require_known_classes(limits: Limits, dataset: Dataset) -> None:
    known = dataset.scope or dataset.names
    for key in limits.in_force if dataset.labelled else ():
        named = getattr(limits, key)
        if isinstance(named, dict) and (unknown := [one for one in named if one not in known]):
            raise InputError(
                f"{key} names {examples(unknown, 3)}, but the classes of this test are "
                f"{examples(known, 8)}."
            )


def _perfect(dataset: Dataset, resampling: Resampling) -> Evidence:
    groups, resampling, _ = group_images(resampling, dataset, None)
    counts = dataset.label_counts().tolist()
    invalid = invalid_intervals(dataset, groups, resampling) if any(counts) else {}
    overall = invalid_interval_reason(resampling, useful_units(dataset, groups))
    return Evidence(
        subject=_subject(None, sum(counts), overall),
        classes=[
            _subject(name, labels, invalid[name])
            for name, labels in zip(dataset.names, counts, strict=True)
            if invalid
        ],
        agreement=_FULL_AGREEMENT,
        confidence=resampling.confidence,
    )


def _subject(name: str | None, labels: int, invalid_interval_reason: str) -> Subject:
    if not labels:
        return Subject(name, None, DeployedFigures(), invalid_interval_reason)
    figures = DeployedFigures(1, 1, labels, labels * _DETECTIONS_FOR_A_LABEL)
    changes = ClassChange(name or "", labels, *[_NO_CHANGE] * 4)
    return Subject(name, changes, figures, invalid_interval_reason)
