"""TIDE's six kinds of error (Bolya et al., 2020), each as the AP50 that fixing it alone would gain.

It follows the `tidecv` package: the best 100 detections of an image count, and a class that has
detections and no labels takes part in the mean, with an AP of 0.
"""

from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Floats, Ints, close_pairs
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.metrics.matching import IGNORED, TRUE, match
from trteval.system.grouping import best_first, best_in_groups

KINDS = {
    "class": "In the right place, with the wrong class",
    "location": "The right class, with an IoU from 0.1 to 0.5",
    "both": "Near an object, with the wrong class and place",
    "duplicate": "On an object that was found already",
    "background": "Far from every object",
    "missed": "An object with no detection near it",
}
_CLASS, _LOCATION, _BOTH, _DUPLICATE, _BACKGROUND, _MISSED = range(6)
_HIT, _NEAR, _MOST = 0.5, 0.1, 100
_RECALLS = np.arange(101) / 100


class _Sorted(NamedTuple):
    """Each detection's `kind` of error, or -1. `target` is the free label that its fix finds."""

    kind: Ints
    target: Ints


def error_costs(dataset: Dataset, results: CocoResults) -> dict[str, float]:
    found, (labels, label_image) = results.best_of_each_image(_MOST), dataset.joined_labels()
    matches = match(dataset, found, cap=None)
    outcome, taken = np.zeros(len(found), np.int8), labels.crowd.copy()
    outcome[matches.row[matches.events]] = matches.outcome[:, 0, 0]
    took = matches.label[:, 0, 0]
    taken[took[took >= 0]] = True
    true, counted = outcome == TRUE, outcome != IGNORED

    wanted = np.flatnonzero(~labels.crowd)
    row, label, iou = close_pairs(
        found.xyxy, labels.xyxy[wanted], (found.image, label_image[wanted]), _NEAR
    )
    same = found.class_id[row] == labels.class_id[label := wanted[label]]
    kind, target = _sort_errors(true, row, label, iou, same, taken)
    fixable = np.flatnonzero(target >= 0)
    fixed = fixable[best_in_groups(target[fixable], found.score[fixable])]
    taken[target[fixed]] = True

    totals = dataset.label_counts()
    before, costs = (
        _mean_ap(found.class_id[counted], found.score[counted], true[counted], totals),
        {},
    )
    for number, name in enumerate(KINDS):
        kept, hit, class_id = counted & (kind != number), true.copy(), found.class_id.copy()
        rows = fixed[kind[fixed] == number]
        kept[rows], hit[rows], class_id[rows] = True, True, labels.class_id[target[rows]]
        missed = np.bincount(labels.class_id[~taken], minlength=len(totals)) * (number == _MISSED)
        after = _mean_ap(class_id[kept], found.score[kept], hit[kept], totals - missed)
        costs[name] = max(after - before, 0)
    return costs


def _sort_errors(
    true: Bools, row: Ints, label: Ints, iou: Floats, same: Bools, taken: Bools
) -> _Sorted:
    """From the pairs of a detection and a label that lie near each other."""

    def closest(among: Bools) -> tuple[Ints, Floats]:
        partner, overlap = np.full(len(true), -1), np.zeros(len(true))
        best = np.flatnonzero(among)[best_in_groups(row[among], iou[among])]
        partner[row[best]], overlap[row[best]] = label[best], iou[best]
        return partner, overlap

    (own, own_iou), (other, other_iou) = closest(same), closest(~same)
    rules = {  # the first that holds decides
        -1: true,
        _LOCATION: (own >= 0) & (own_iou <= _HIT),
        _CLASS: other_iou >= _HIT,
        _DUPLICATE: closest(same & taken[label])[1] >= _HIT,
        _BACKGROUND: np.maximum(own_iou, other_iou) <= _NEAR,
    }
    kind = np.select(list(rules.values()), list(rules), _BOTH)
    target = np.select([kind == _LOCATION, kind == _CLASS], [own, other], -1)
    return _Sorted(kind, np.where(taken[target], -1, target))


def _mean_ap(class_id: Ints, score: Floats, true: Bools, labels: Ints) -> float:
    order = best_first(score, class_id)
    edges = class_id[order].searchsorted(np.arange(len(labels) + 1))
    total = 0.0
    for n in np.flatnonzero(labels):
        hits = true[order[edges[n] : edges[n + 1]]].cumsum()
        envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        total += np.append(envelope, 0)[(hits / labels[n]).searchsorted(_RECALLS)].mean()
    return float(total / max(((labels > 0) | (np.diff(edges) > 0)).sum(), 1))
