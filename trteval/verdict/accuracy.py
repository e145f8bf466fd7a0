"""The change in accuracy between two runs on the same labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.metrics.deployed import Counted, Tally, tally
from trteval.metrics.matching import SIZES, Matches, match, pooled
from trteval.metrics.weighted import class_mean, weighted_ap
from trteval.progress import Progress
from trteval.run.folder import RunData
from trteval.verdict.bootstrap import Change, change, share, total


@dataclass(frozen=True)
class ClassChange:
    name: str
    labels: int
    ap: Change
    precision: Change | None = None
    recall: Change | None = None
    false_positives_per_image: Change | None = None


@dataclass(frozen=True)
class Delta:
    """COCO AP, and the other figures as deployed. `per_class` has the surest loss first.

    A figure is None where it is undefined, as all are without labels.
    """

    ap: Change | None = None
    ap_small: Change | None = None
    ap_medium: Change | None = None
    ap_large: Change | None = None
    precision: Change | None = None
    recall: Change | None = None
    false_positives_per_image: Change | None = None
    per_class: list[ClassChange] = field(default_factory=list)


class Matched(NamedTuple):
    """One run's scored and deployed detections in one view, against the labels."""

    scored: Matches
    deployed: Tally

    @classmethod
    def of(cls, data: RunData) -> "Matched":
        return cls(match(data.dataset, data.results), tally(data.dataset, data.deployed))


class Measured(NamedTuple):
    """`untouched` is the change in AP in view 0, and `drawn` that of all views in each resample."""

    delta: Delta
    untouched: Change | None
    drawn: Floats


def measure_delta(
    dataset: Dataset,
    runs: Sequence[Sequence[Matched]],
    weights: Ints,
    confidence: float,
    progress: Progress,
) -> Measured:
    """`runs` are the reference's views and the candidate's."""
    every: dict[str, list[Floats]] = {size: [] for size in SIZES}
    first: dict[str, list[Floats]] = {size: [] for size in SIZES}
    for number, views in enumerate(runs):
        progress("Resampling", number * len(SIZES), 2 * len(SIZES))
        matches = pooled([view.scored for view in views])
        for done, size in enumerate(SIZES, number * len(SIZES) + 1):
            every[size].append(ap := weighted_ap(matches, weights, size))
            rows = weights if size == "all" else weights[:1]
            first[size].append(weighted_ap(views[0].scored, rows, size) if views[1:] else ap)
            progress("Resampling", done, 2 * len(SIZES))

    def ap_of(size: str, class_id: int | None = None) -> Change | None:
        both, untouched = (
            [class_mean(ap) if class_id is None else ap[:, class_id] for ap in one[size]]
            for one in (every, first)
        )
        return change(both, confidence, untouched)

    drawn_images = weights.sum(1)

    def deployed(class_id: int | None = None) -> list[Change | None]:
        counts = [[view.deployed.count(class_id) for view in views] for views in runs]
        both = zip(*(_rates(views, weights, drawn_images) for views in counts), strict=True)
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
        per_class=per_class,
    )
    before, after = map(class_mean, every["all"])
    untouched = change(list(map(class_mean, first["all"])), confidence)
    return Measured(delta, untouched, (after - before)[1:])


def by_evidence(classes: Sequence[ClassChange], doubts: Mapping[str, str]) -> list[ClassChange]:
    """Losses first, by their size against their interval's, unless `doubts` says it is invalid."""

    def rank(row: ClassChange) -> tuple[bool, bool, float]:
        width = row.ap.high - row.ap.low
        is_sound = width > 0 and not doubts[row.name]
        # Without an interval, take the noise to fall with the root of the number of labels.
        return (
            row.ap.value >= 0,
            not is_sound,
            row.ap.value / (width if is_sound else row.labels**-0.5),
        )

    return sorted(classes, key=rank)


def _rates(views: Sequence[Counted], weights: Ints, drawn_images: Ints) -> tuple[Floats, ...]:
    """Precision, recall and false positives an image, under each row of the weights."""
    true, found, labels = (total(weights, counts) for counts in np.sum(views, 0))
    return share(true, found), share(true, labels), (found - true) / (drawn_images * len(views))
