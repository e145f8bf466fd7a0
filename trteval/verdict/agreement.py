"""How far two runs' deployed detections agree. It needs no labels, and is not accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trteval.boxes import (
    Floats,
    Ints,
    close_pairs,
    nearby_pairs,
    paired_iou,
)
from trteval.data.predictions.results import CocoResults
from trteval.estimates import Estimate
from trteval.run.folder import RunData
from trteval.verdict.bootstrap import estimate, ratio

SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Agreement:
    """`lost`, `new` and `reclassified` are shares of the reference's `objects`.

    `box_drift` is the mean of 1 - IoU, and `score_drift` the mean change in score, of the objects
    that both runs have. `faded` counts the lost ones that are still found at a lower score.
    """

    objects: int
    faded: int
    lost: Estimate | None
    new: Estimate | None
    reclassified: Estimate | None
    box_drift: Estimate | None
    score_drift: Estimate | None


class Sums(NamedTuple):
    """An array of each, with a value for every image."""

    objects: Floats
    lost: Floats
    faded: Floats
    new: Floats
    reclassified: Floats
    kept: Floats
    box_drift: Floats
    rescored: Floats
    score_drift: Floats


def sum_by_image(reference: RunData, candidate: RunData) -> Sums:
    before, after = reference.deployed, candidate.deployed

    def total(image: Ints, values: Floats | None = None) -> Floats:
        return np.bincount(image, values, len(reference.images)).astype(float)

    old, new, iou = pair_up(before, after)
    kept, image = before.class_id[old] == after.class_id[new], before.image[old]
    lost, gained = before[_others(len(before), old)], after[_others(len(after), new)]
    # Objects that crossed the confidence moved the most, so they count towards the drift too.
    faded, fall = _rescored(lost, candidate.results)
    risen, rise = _rescored(gained, reference.results)
    rescored = np.concatenate([image[kept], faded, risen])
    changes = np.concatenate([(after.score[new] - before.score[old])[kept], fall, -rise])
    return Sums(
        objects=total(before.image),
        lost=total(lost.image),
        faded=total(faded),
        new=total(gained.image),
        reclassified=total(image[~kept]),
        kept=total(image[kept]),
        box_drift=total(image[kept], 1 - iou[kept]),
        rescored=total(rescored),
        score_drift=total(rescored, changes),
    )


def agreement(views: Sequence[Sums], weights: Ints, confidence: float) -> Agreement:
    """The counts are of the first view, and the shares of them all."""
    sums = Sums(*np.sum(views, 0))

    def share(above: Floats, below: Floats) -> Estimate | None:
        return estimate(ratio(weights, above, below), confidence)

    return Agreement(
        objects=int(views[0].objects.sum()),
        faded=int(views[0].faded.sum()),
        lost=share(sums.lost, sums.objects),
        new=share(sums.new, sums.objects),
        reclassified=share(sums.reclassified, sums.objects),
        box_drift=share(sums.box_drift, sums.kept),
        score_drift=share(sums.score_drift, sums.rescored),
    )


def pair_up(before: CocoResults, after: CocoResults) -> tuple[Ints, Ints, Floats]:
    """Rows of each, and their IoU. Pairs of one class go first, and among those the closest."""
    ours, theirs, parts = before.xyxy, after.xyxy, []
    for row, other in nearby_pairs(
        ours[:, 0], theirs, (before.image, after.image), SAME_OBJECT_IOU
    ):
        iou = paired_iou(a := ours.take(row, 0), b := theirs.take(other, 0))
        iou[(a == b).all(1)] = 1  # a box of no area still equals itself
        parts.append([column[iou >= SAME_OBJECT_IOU] for column in (row, other, iou)])
    row, other, iou = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((other, row, -iou, before.class_id[row] != after.class_id[other]))
    pairs: dict[int, int] = {}
    taken = set()
    for pair, old, new in zip(
        *(one.tolist() for one in (order, row[order], other[order])), strict=True
    ):
        if old not in pairs and new not in taken:
            pairs[old] = pair
            taken.add(new)
    chosen = np.fromiter(pairs.values(), np.intp)
    return row[chosen], other[chosen], iou[chosen]


def _others(count: int, chosen: Ints) -> Ints:
    return np.delete(np.arange(count), chosen)


def _rescored(objects: CocoResults, everything: CocoResults) -> tuple[Ints, Floats]:
    """Of the objects that are found again, lower, among `everything`: the image and the change."""
    classes = int(max(side.class_id.max(initial=0) for side in (objects, everything))) + 1
    ours, theirs = (
        one.image.astype(np.int64) * classes + one.class_id for one in (objects, everything)
    )
    everything, theirs = everything[rows := np.flatnonzero(np.isin(theirs, ours))], theirs[rows]
    other, row, _ = close_pairs(everything.xyxy, objects.xyxy, (theirs, ours), SAME_OBJECT_IOU)
    np.maximum.at(best := np.zeros(len(objects)), row, everything.score[other])
    change = best - objects.score
    lower = np.isin(np.arange(len(objects)), row) & (change < 0)
    return objects.image[lower], change[lower]
