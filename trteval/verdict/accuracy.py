"""The change in accuracy between two runs on the same labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.estimates import Change, Estimate
from trteval.metrics.caps import COCO_CAP, ap_cap
from trteval.metrics.deployed import Counted
from trteval.metrics.weighted import class_mean
from trteval.progress import Progress
from trteval.system.results import ClassRows, PerClass, Result
from trteval.verdict.bootstrap import change, estimate, share, total
from trteval.verdict.matched import MatchedRun

_GAP_CONFIDENCE = 0.99


@dataclass(frozen=True)
class ClassChange:
    name: str
    labels: int
    ap: Change
    precision: Change | None = None
    recall: Change | None = None
    false_positives_per_image: Change | None = None


@dataclass(frozen=True, repr=False)
class Delta(Result):
    """COCO AP, and the other figures as deployed. `per_class` has the surest loss first.

    A figure is None where it is undefined, as all are without labels. AP looks at `ap_cap`
    detections of a class in an image.
    """

    ap: Change | None = None
    ap_small: Change | None = None
    ap_medium: Change | None = None
    ap_large: Change | None = None
    precision: Change | None = None
    recall: Change | None = None
    false_positives_per_image: Change | None = None
    per_class: PerClass[ClassChange] = field(default_factory=ClassRows)
    ap_cap: int = COCO_CAP


class MeasuredDelta(NamedTuple):
    """`untouched` is the change in AP on the untouched images alone.

    `resampled_changes` has the change in AP over all the views, in each resample. `view_gap` is
    the untouched images' change minus the shifted views'.
    """

    delta: Delta
    untouched: Change | None
    resampled_changes: Floats
    view_gap: Estimate | None


def measure_delta(
    dataset: Dataset,
    runs: Sequence[MatchedRun],
    views: int,
    confidence: float,
    progress: Progress,
) -> MeasuredDelta:
    """Measure the changes from the reference to the candidate, over their first `views`."""
    weights = runs[0].weights
    every, first = [], []  # each run's AP in all those views, and in the untouched images
    for done, run in enumerate(runs):
        progress("Resampling", done, len(runs))
        every.append(run.ap(views))
        first.append(run.ap(1, ["all"]) if views > 1 else every[-1])

    def ap_of(size: str, class_id: int | None = None) -> Change | None:
        both, untouched = (
            [class_mean(ap[size]) if class_id is None else ap[size][:, class_id] for ap in one]
            for one in (every, first)
        )
        return change(both, confidence, untouched)

    drawn_images = weights.sum(1)

    def deployed(class_id: int | None = None) -> list[Change | None]:
        counts = [[view.deployed.count(class_id) for view in run.views[:views]] for run in runs]
        both = zip(*(_rates(v, weights, drawn_images) for v in counts), strict=True)
        own = zip(*(_rates(v[:1], weights[:1], drawn_images[:1]) for v in counts), strict=True)
        return [change(pair, confidence, plain) for pair, plain in zip(both, own, strict=True)]

    per_class = [
        ClassChange(dataset.names[index], labels, found, *deployed(index))
        for index, labels in enumerate(dataset.label_counts().tolist())
        if labels and (found := ap_of("all", index))
    ]
    precision, recall, false = deployed()
    delta = Delta(
        ap=ap_of("all"),
        ap_small=ap_of("small"),
        ap_medium=ap_of("medium"),
        ap_large=ap_of("large"),
        precision=precision,
        recall=recall,
        false_positives_per_image=false,
        per_class=ClassRows(per_class),
        ap_cap=ap_cap(dataset),
    )
    pooled, alone = ([class_mean(ap["all"]) for ap in both] for both in (every, first))
    changes = pooled[1] - pooled[0]
    gap = view_gap(alone[1] - alone[0], changes, views, confidence)
    return MeasuredDelta(delta, change(alone, confidence), changes[1:], gap)


def view_gap(untouched: Floats, pooled: Floats, views: int, confidence: float) -> Estimate | None:
    """Estimate the untouched images' change minus the shifted views', from each resample's."""
    if views == 1:
        return None
    return estimate((untouched - pooled) * views / (views - 1), max(confidence, _GAP_CONFIDENCE))


def surest_loss_first(
    classes: Sequence[ClassChange], invalid_interval_reasons: Mapping[str, str]
) -> list[ClassChange]:
    """Sort the classes: losses first, and among those the largest for its interval's width."""

    def rank(row: ClassChange) -> tuple[bool, bool, float]:
        width = row.ap.high - row.ap.low
        is_sound = width > 0 and not invalid_interval_reasons[row.name]
        # Without an interval, take the noise to fall with the root of the number of labels.
        return (
            row.ap.value >= 0,
            not is_sound,
            row.ap.value / (width if is_sound else row.labels**-0.5),
        )

    return sorted(classes, key=rank)


def _rates(views: Sequence[Counted], weights: Ints, drawn_images: Ints) -> tuple[Floats, ...]:
    """Compute precision, recall and false positives per image, in each resample."""
    true, found, labels = (total(weights, counts) for counts in np.sum(views, 0))
    return share(true, found), share(true, labels), (found - true) / (drawn_images * len(views))
