"""How far two runs' deployed detections agree. It needs no labels, and is not accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trteval.boxes import Detections, Floats, Ints, pairwise_iou
from trteval.run.folder import RunData
from trteval.verdict.bootstrap import Estimate, estimate, ratio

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
    images = len(reference.images)
    lists = (
        rows.per_image(images)
        for run in (reference, candidate)
        for rows in (run.deployed, run.results)
    )
    return Sums(*np.array([_one_image(*found) for found in zip(*lists, strict=True)]).T)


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


def _one_image(
    before: Detections, all_before: Detections, after: Detections, all_after: Detections
) -> tuple[float, ...]:
    old, new, iou = pair_up(before, after)
    kept = before.class_id[old] == after.class_id[new]
    lost, gained = before[_others(len(before), old)], after[_others(len(after), new)]
    # Objects that crossed the confidence moved the most, so they count towards the drift too.
    faded, risen = _rescored(lost, all_after), _rescored(gained, all_before)
    changes = np.concatenate([(after.score[new] - before.score[old])[kept], faded, -risen])
    return (
        *(len(before), len(lost), len(faded), len(gained), (~kept).sum()),
        *(kept.sum(), (1 - iou[kept]).sum(), len(changes), changes.sum()),
    )


def pair_up(before: Detections, after: Detections) -> tuple[Ints, Ints, Floats]:
    """Rows of each, and their IoU. Pairs of one class go first, and among those the closest."""
    iou = pairwise_iou(before.xyxy, after.xyxy)
    iou[(before.xyxy[:, None] == after.xyxy).all(2)] = 1  # a box of no area still equals itself
    same_class = before.class_id[:, None] == after.class_id
    rows, columns = np.nonzero(iou >= SAME_OBJECT_IOU)
    order = np.lexsort((-iou[rows, columns], ~same_class[rows, columns]))
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    old, new = np.fromiter(pairs, np.intp), np.fromiter(pairs.values(), np.intp)
    return old, new, iou[old, new]


def _others(count: int, chosen: Ints) -> Ints:
    return np.delete(np.arange(count), chosen)


def _rescored(objects: Detections, everything: Detections) -> Floats:
    """The change in score of those objects that are found again, lower, among `everything`."""
    if not (len(objects) and len(everything)):
        return np.empty(0)
    again = pairwise_iou(objects.xyxy, everything.xyxy) >= SAME_OBJECT_IOU
    again &= objects.class_id[:, None] == everything.class_id
    change = (again * everything.score).max(1) - objects.score
    return np.asarray(change[again.any(1) & (change < 0)])
