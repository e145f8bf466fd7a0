"""Find the confidence that would restore a candidate's operating point, after a guard failed."""

import shlex
from contextlib import suppress
from dataclasses import replace

import numpy as np

from trteval.errors import InputError
from trteval.metrics.deployed import DeployedMetrics, tally
from trteval.settings.nms import OperatingPoint
from trteval.verdict import guards
from trteval.verdict.checks import Check
from trteval.verdict.limits import Limits
from trteval.verdict.pair import RunPair
from trteval.verdict.pairing import ConfMatcher

_MOST_CLASSES = 3  # that are given a confidence of their own
_RESTORED_SHARE = 0.8  # of a class's recall


def with_remedy(checks: list[Check], pair: RunPair, limits: Limits) -> list[Check]:
    """Add that confidence to the first such guard's reason, if there is one. It needs labels."""
    failed = [one for one in checks if one.limit in (guards.RECALL, guards.PRECISION, guards.CLASS)]
    if not (failed and pair.untouched[0].dataset.labelled):
        return checks
    with suppress(InputError):  # the run's detections are not known at other confidences
        if remedy := _remedy(pair, [one.subject for one in failed if one.subject], limits):
            first = replace(failed[0], reason=f"{failed[0].reason} {remedy}")
            return [first if one is failed[0] else one for one in checks]
    return checks


def _remedy(pair: RunPair, classes: list[str], limits: Limits) -> str | None:
    """Try one confidence for all classes, and then one for each class that was lost."""
    matcher = ConfMatcher(pair)
    own = pair.points[1]
    points = [matcher.point()]
    if 0 < len(classes) <= _MOST_CLASSES:
        every_image = np.ones(len(pair.shared[0]), bool)
        points.append(own.with_conf(None, {one: matcher.conf(every_image, one) for one in classes}))
    reference = _deployed(pair, 0)
    for point in (one for one in points if one != own):
        found = _deployed(replace(pair, points=(pair.points[0], point)), 1)
        if _is_restored(reference, found, classes, guards.allowed_loss(limits)):
            return (
                f"Another confidence would restore it: with {_as_options(point, own)}, recall is "
                f"{_in_per_cent(found.recall)} and precision {_in_per_cent(found.precision)}, "
                f"against the reference's {_in_per_cent(reference.recall)} and "
                f"{_in_per_cent(reference.precision)}."
            )
    return None


def _deployed(pair: RunPair, side: int) -> DeployedMetrics:
    data = pair.untouched[side]
    names = data.dataset.names
    return tally(data.dataset, data.deployed).metrics(names, pair.points[side].by_class(names))


def _is_restored(
    reference: DeployedMetrics, found: DeployedMetrics, classes: list[str], points: float
) -> bool:
    pairs = (reference.recall, found.recall), (reference.precision, found.precision)
    before, after = (
        {row.name: row.true_positives for row in one.per_class} for one in (reference, found)
    )
    return all(((old or 0) - (new or 0)) * 100 <= points for old, new in pairs) and all(
        after.get(name, 0) >= _RESTORED_SHARE * before[name] for name in classes
    )


def _as_options(point: OperatingPoint, own: OperatingPoint) -> str:
    words = ["--candidate-conf", f"{point.conf:g}"] if point.conf != own.conf else []
    for name, conf in point.class_conf.items():
        words += ["--candidate-class-conf", f"{name}={conf:g}"]
    return shlex.join(words)


def _in_per_cent(fraction: float | None) -> str:
    return f"{(fraction or 0) * 100:.1f}"
