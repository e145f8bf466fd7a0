"""COCO's matching of detections to labels, for a whole dataset at once and with no loop over boxes.

Few detections overlap a label of their class, and only those take part. The best of each image and
class all choose in the same step, then the second best, at every threshold and size together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trteval.boxes import Bools, Floats, Ints, nearby_pairs
from trteval.data.dataset import Dataset, Labels
from trteval.data.predictions.results import CocoResults
from trteval.metrics.caps import COCO_CAP
from trteval.system.grouping import best_first, ranks_in_groups, run_starts

THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
UNMATCHED, TRUE, IGNORED = range(3)


@dataclass(frozen=True, eq=False)
class Matches:
    """Detections by class and then best first. `row` is each one's position in the results.

    `label` is (events, sizes, thresholds): which of the dataset's joined labels each detection in
    `events` took, or -1. Any other detection took none. `fits` (N, sizes) says which size ranges a
    detection is in, and `label_fits` (labels, sizes) in which a label must be found.
    """

    classes: int
    row: Ints
    image: Ints
    class_id: Ints
    score: Floats
    fits: Bools
    events: Ints
    label: Ints
    label_image: Ints
    label_class: Ints
    label_fits: Bools

    @cached_property
    def outcome(self) -> Ints:
        """UNMATCHED, TRUE or IGNORED, in the shape of `label`."""
        by_label = np.where(self.label_fits, TRUE, IGNORED)
        table = np.vstack([by_label, [UNMATCHED] * len(SIZES)]).astype(np.int8)
        return table[self.label, np.arange(len(SIZES))[:, None]]


class _Pairs(NamedTuple):
    row: Ints
    label: Ints
    iou: Floats


def match(dataset: Dataset, results: CocoResults, cap: int | None = COCO_CAP) -> Matches:
    """`cap` keeps the best so many of each class in each image."""
    classes = len(dataset.categories)
    labels, label_image = dataset.joined_labels()
    groups = results.image.astype(np.int64) * classes + results.class_id
    order = best_first(results.score, results.class_id)
    if cap is not None:
        order = order[ranks_in_groups(groups[order]) < cap]
    xywh, groups = results.xywh.take(order, 0), groups[order]

    pairs = _overlaps(xywh, groups, labels, label_image * classes + labels.class_id)
    events, event_of_pair = np.unique(pairs.row, return_inverse=True)
    label_fits = _fits(labels.area) & dataset.must_be_found(labels)[:, None]
    turn = ranks_in_groups(groups[events])[event_of_pair]
    return Matches(
        classes=classes,
        row=order,
        image=results.image[order],
        class_id=results.class_id[order],
        score=results.score[order],
        fits=_fits(xywh[:, 2] * xywh[:, 3]) & dataset.has_height(xywh)[:, None],
        events=events,
        label=_choose(pairs._replace(row=event_of_pair), turn, label_fits, labels.crowd),
        label_image=label_image,
        label_class=labels.class_id,
        label_fits=label_fits,
    )


def pooled(views: Sequence[Matches]) -> Matches:
    """Those of several views as one ranking, in which every view has the labels once more."""
    if len(views) == 1:
        return views[0]

    def joined(name: str) -> Any:
        return np.concatenate([getattr(view, name) for view in views])

    order = best_first(joined("score"), joined("class_id"))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    starts = np.cumsum([0, *(len(view.row) for view in views[:-1])])
    events = place[np.concatenate([v.events + n for v, n in zip(views, starts, strict=True)])]
    by_place = events.argsort()
    return Matches(
        classes=views[0].classes,
        events=events[by_place],
        label=joined("label")[by_place],
        **{name: joined(name)[order] for name in ("row", "image", "class_id", "score", "fits")},
        **{name: joined(name) for name in ("label_image", "label_class", "label_fits")},
    )


def _fits(area: Floats) -> Bools:
    return np.column_stack([(low <= area) & (area <= high) for low, high in SIZES.values()])


def _overlaps(xywh: Floats, groups: Ints, labels: Labels, label_groups: Ints) -> _Pairs:
    """Every pair of one group that reaches the lowest threshold, in pycocotools' arithmetic."""
    parts = []
    for row, label in nearby_pairs(xywh[:, 0], labels.xyxy, (groups, label_groups), THRESHOLDS[0]):
        found, true = xywh.take(row, 0).T.copy(), labels.xywh.take(label, 0).T.copy()
        far = np.minimum(found[:2] + found[2:], true[:2] + true[2:])
        width, height = np.maximum(far - np.maximum(found[:2], true[:2]), 0)
        overlap, own = width * height, found[2] * found[3]
        union = np.where(labels.crowd[label], own, own + true[2] * true[3] - overlap)
        iou = np.divide(overlap, union, out=np.zeros_like(overlap), where=overlap > 0)
        near = iou >= THRESHOLDS[0]
        parts.append((row[near], label[near], iou[near]))
    return _Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _choose(pairs: _Pairs, turn: Ints, label_fits: Bools, crowd: Bools) -> Ints:
    """Each detection takes a free label. It prefers one that counts, a high IoU, then the last."""
    lanes = (len(SIZES), len(THRESHOLDS))
    took = np.full((pairs.row.max(initial=-1) + 1, *lanes), -1, np.int32)
    taken = np.zeros((len(crowd), *lanes), bool)
    order = np.lexsort((-pairs.label, -pairs.iou, pairs.row, turn))
    for now in np.split(order, run_starts(turn[order])[1:]) if len(order) else ():
        row, label, count = pairs.row[now], pairs.label[now], len(now)
        free = (pairs.iou[now, None, None] >= THRESHOLDS) & ~taken[label]
        preference = (np.arange(count)[:, None] + count * ~label_fits[label]).astype(np.int32)
        starts = run_starts(row)
        best = np.minimum.reduceat(np.where(free, preference[..., None], 2 * count), starts)
        where = np.nonzero(best < 2 * count)
        chosen = label[best[where] % count]
        took[row[starts][where[0]], where[1], where[2]] = chosen
        taken[chosen, where[1], where[2]] = ~crowd[chosen]
    return took
