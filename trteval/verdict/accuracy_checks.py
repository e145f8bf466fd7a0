"""Check the limits on accuracy, for all classes together and for each. Those need labels."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

from trteval.errors import examples
from trteval.metrics.deployed import DeployedFigures, DeployedMetrics
from trteval.system.text import count
from trteval.verdict.accuracy import ClassChange, Delta
from trteval.verdict.bootstrap import Change
from trteval.verdict.checks import Check, at_least, at_most, by_interval, interval, unmeasured
from trteval.verdict.limits import Limits

_NAMES = {
    "ap": "COCO AP",
    "precision": "Deployed precision",
    "recall": "Deployed recall",
    "false_positives_per_image": "The number of false positives per image",
}
_FIGURES = {  # of each limit. The same for each class has "class" as its key's second word.
    "max_drop": "ap",
    "max_precision_drop": "precision",
    "max_recall_drop": "recall",
    "min_ap": "ap",
    "min_precision": "precision",
    "min_recall": "recall",
    "max_false_per_image": "false_positives_per_image",
}


class _Subject(NamedTuple):
    """One class, or all. `doubt` says why its intervals are not valid, and is empty if they are."""

    name: str | None
    changes: Delta | ClassChange | None
    deployed: DeployedFigures | None
    doubt: str
    confidence: float = 0  # at which its counts must be able to show a drop

    def value(self, figure: str) -> float | None:
        """The candidate's, on the untouched images."""
        if figure != "ap":
            return getattr(self.deployed, figure, None)
        return self.changes.ap.candidate if self.changes and self.changes.ap else None


def accuracy_checks(
    limits: Limits,
    delta: Delta,
    candidate: DeployedMetrics | None,
    doubt: str,
    class_doubts: Mapping[str, str],
    confidence: float,
) -> Iterator[Check]:
    """`doubt` and `class_doubts` say why an interval is not valid, and are empty if it is.

    The classes of `delta` are in the dataset's order.
    """
    for key, figure in _FIGURES.items():
        if (limit := getattr(limits, key)) is not None:
            yield _check(key, figure, _Subject(None, delta, candidate, doubt), limit)
    classes = _classes(delta, candidate, class_doubts, confidence)
    for pooled_key, figure in _FIGURES.items():
        if (limit := getattr(limits, key := pooled_key.replace("_", "_class_", 1))) is None:
            continue
        if isinstance(limit, dict):
            for name, own in limit.items():
                named = [one for one in classes if one.name == name]
                for one in named or [_Subject(name, None, None, "")]:
                    yield replace(_check(key, figure, one, own), subject=name)
        elif judged := [one for one in classes if one.changes or "false" in key]:
            judged.sort(key=_worst_first(key, figure))
            yield _worst([(str(one.name), _check(key, figure, one, limit)) for one in judged])
        else:
            yield unmeasured(key, f"{_NAMES[figure]} by class", "the images have no labels")


def _classes(
    delta: Delta, candidate: DeployedMetrics | None, doubts: Mapping[str, str], confidence: float
) -> list[_Subject]:
    """All the dataset's. One with neither labels nor detections has no false positive."""
    if candidate is None:
        return []
    nothing = DeployedFigures(None, None, false_positives_per_image=0.0)
    found = []
    for name, doubt in doubts.items():
        changes = (row for row in delta.per_class if row.name == name)
        figures: list[DeployedFigures] = [row for row in candidate.per_class if row.name == name]
        for row in figures or [nothing]:  # two classes may share a name
            own = next(changes, None) if row.labels else None
            found.append(_Subject(name, own, row, doubt, confidence))
    return found


def _check(key: str, figure: str, subject: _Subject, limit: float) -> Check:
    name = _NAMES[figure] + ("" if subject.name is None else f" of {subject.name!r}")
    change: Change | None = getattr(subject.changes, figure, None)
    if key.endswith("drop") and change:
        text = f"{name} changed by {interval(change)} points; it may drop by {limit:g}."
        check = by_interval(key, text, -change.high, -change.low, limit, subject.doubt)
        if check.status == "pass" and (unseen := _too_few_to_show(figure, subject, change, limit)):
            return Check(key, "inconclusive", f"{text} {unseen}", too_few_images=True)
        return check
    if not key.endswith("drop") and (value := subject.value(figure)) is not None:
        if key.startswith("min"):
            return at_least(key, name, value * 100, limit)
        return at_most(key, name, value, limit)
    why = "the images have no labels" if subject.name is None else "no label has that class"
    has_labels = subject.deployed and subject.deployed.labels
    return unmeasured(key, name, "a run has no deployed detection" if has_labels else why)


def _too_few_to_show(figure: str, subject: _Subject, change: Change, limit: float) -> str:
    """If no object changed, every resample says so. Wilson's bound allows for that being luck."""
    if figure == "ap" or not (subject.confidence and (own := subject.deployed)):
        return ""
    found = (own.true_positives or 0) + (own.false_positives or 0)
    number, noun = (own.labels or 0, "label") if figure == "recall" else (found, "detection")
    z, lost = NormalDist().inv_cdf((1 + subject.confidence) / 2), max(-change.value, 0) * number
    most = lost + z**2 / 2 + z * math.sqrt(lost * (1 - lost / max(number, 1)) + z**2 / 4)
    if (most := 100 * most / (number + z**2)) <= limit:
        return ""
    return f"With only {count(number, noun)}, a drop of up to {most:.1f} could go unseen."


def _worst_first(key: str, figure: str) -> Callable[[_Subject], float]:
    def rank(subject: _Subject) -> float:
        if key.endswith("drop"):
            return float(getattr(getattr(subject.changes, figure), "value", 0))
        return (subject.value(figure) or 0) * (1 if key.startswith("min") else -1)

    return rank


def _worst(by_class: list[tuple[str, Check]]) -> Check:
    """One check for a limit that holds for every class."""
    order = ("fail", "unmeasured", "inconclusive", "pass")
    worst = min((check for _, check in by_class), key=lambda check: order.index(check.status))
    alike = [(name, check) for name, check in by_class if check.status == worst.status]
    others = f" Also {worst.status}: {examples([name for name, _ in alike[1:]], 3)}."
    rest = " No class did worse." if worst.status == "pass" else others if alike[1:] else ""
    too_few = any(check.too_few_images for _, check in alike)
    return replace(worst, reason=worst.reason + rest, too_few_images=too_few)
