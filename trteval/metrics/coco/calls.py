"""The two calls of pycocotools, on plain arrays, so that a worker process can make them.

pycocotools spends time on every pair of an image and a class, even an empty one. So it is given a
single class, and each pair that has labels as an image of its own. One more image holds all the
detections that overlap no label, and another the labels that no detection overlaps.
"""

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from trteval.boxes import Bools, Floats, Ints
from trteval.metrics.coco.figures import AREAS, LANES
from trteval.system.grouping import ranks_in_groups

_CAP = 100
_NO_CAP = 1 << 62
_THRESHOLDS, _LOWEST_IOU = 10, 0.5
_WITHOUT_LABELS, _WITHOUT_DETECTIONS = -1, -2


class Found(NamedTuple):
    """A `group` is a class in an image."""

    group: Ints
    xywh: Floats
    score: Floats


class Truth(NamedTuple):
    group: Ints
    xywh: Floats
    area: Floats
    crowd: Bools


class Outcomes(NamedTuple):
    """For each detection: its rank in its group, and two tables of (area, IoU)."""

    rank: Ints
    matched: Bools
    ignored: Bools


def evaluate(found: Found, truth: Truth) -> tuple[Outcomes, Bools]:
    """Also gives the areas, for each label, in which it is ignored."""
    by_score = np.argsort(-found.score, kind="stable")
    rank = np.empty(len(by_score), np.uint8)
    rank[by_score] = ranks_in_groups(found.group[by_score]).clip(max=_CAP)
    rows = np.flatnonzero(rank < _CAP)
    group, xywh, score = found.group[rows], found.xywh[rows], found.score[rows]
    near, reached = _close(group, xywh, truth)
    image = np.where(near, group, _WITHOUT_LABELS)
    label_image = np.where(reached, truth.group, _WITHOUT_DETECTIONS)
    images = np.unique(np.r_[label_image, _WITHOUT_LABELS])
    with contextlib.redirect_stdout(io.StringIO()):  # it prints every step
        evaluation = COCOeval(
            _index(images, label_image, truth.xywh, truth.area, iscrowd=truth.crowd),
            _index(images, image, xywh, xywh[:, 2] * xywh[:, 3], score=score),
            "bbox",
        )
        evaluation.params.maxDets = [_NO_CAP]
        evaluation.evaluate()

    matched, ignored = np.zeros((2, len(rank), len(AREAS), _THRESHOLDS), bool)
    label_ignored = np.zeros((len(truth.group), len(AREAS)), bool)
    for area in range(len(AREAS)):
        if entries := list(filter(None, evaluation.evalImgs[area * len(images) :][: len(images)])):
            detection = rows[_joined(entries, "dtIds").astype(int) - 1]
            matched[detection, area] = _joined(entries, "dtMatches").T
            ignored[detection, area] = _joined(entries, "dtIgnore").T
            label = _joined(entries, "gtIds").astype(int) - 1
            label_ignored[label, area] = _joined(entries, "gtIgnore")
    return Outcomes(rank, matched, ignored), label_ignored


def accumulate(score: Floats, judged: Outcomes, label_ignored: Bools) -> tuple[Floats, Floats]:
    """One class's precision (IoU, recall, 1, lane) and recall (IoU, 1, lane).

    Its detections come in the order of their images, and are passed on as those of one image.
    """
    entries = []
    for area, cap in LANES:
        rows = np.flatnonzero((judged.rank < cap) & ~judged.ignored[:, area].all(1))
        entry = {
            "dtMatches": judged.matched[rows, area].T,
            "dtIgnore": judged.ignored[rows, area].T,
        }
        entries.append({**entry, "dtScores": score[rows], "gtIgnore": label_ignored[:, area]})
    with contextlib.redirect_stdout(io.StringIO()):
        # Evaluating one empty image sets the parameters. Its results are then replaced by ours.
        empty = _index(np.ones(1, int), *np.empty((3, 0), int), score=np.empty(0))
        evaluation = COCOeval(empty, empty, "bbox")
        evaluation.params.maxDets, evaluation.params.areaRng = [_NO_CAP], LANES
        evaluation.evaluate()
        evaluation.evalImgs = entries
        evaluation.accumulate()
    return evaluation.eval["precision"][..., 0], evaluation.eval["recall"][..., 0]


def _close(group: Ints, xywh: Floats, truth: Truth) -> tuple[Bools, Bools]:
    """The detections and the labels that overlap enough to match, by pycocotools' own IoU."""
    near, reached = np.zeros(len(group), bool), np.zeros(len(truth.group), bool)
    for one in np.intersect1d(group, truth.group):
        rows, labels = np.flatnonzero(group == one), truth.group == one
        far = mask.iou(xywh[rows], truth.xywh[labels], truth.crowd[labels].tolist()) < _LOWEST_IOU
        near[rows], reached[labels] = ~far.all(1), ~far.all(0)
    return near, reached


def _index(images: Ints, image: Ints, xywh: Floats, area: Floats, **other: Floats | Bools) -> Any:
    [(key, values)] = other.items()
    # Ids count from 1, since pycocotools takes a match with id 0 for no match.
    rows = enumerate(zip(*(one.tolist() for one in (image, xywh, area, values)), strict=True), 1)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": id_} for id_ in images.tolist()],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": n, "category_id": 1, "image_id": id_, "bbox": bbox, "area": size, key: value}
            for n, (id_, bbox, size, value) in rows
        ],
    }
    coco.createIndex()
    return coco


def _joined(entries: list[dict[str, Any]], key: str) -> Any:
    return np.concatenate([entry[key] for entry in entries], axis=-1)
