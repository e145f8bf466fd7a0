"""Notice that a model's classes are in another order than they were taken to be."""

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints, pairwise_iou, xywh_to_xyxy
from trteval.errors import InputError
from trteval.metrics.confusion import CONF, pair_with_labels
from trteval.metrics.yolov5 import Truth
from trteval.run.folder import RunData

_DOMINANT = 4  # a model's own confusion never reaches this ratio in both directions
_SAME_OBJECT_IOU = 0.5
# Within a few frames, one object moves by a few of its own sides, and keeps nearly its size.
_FEW_FRAMES, _MOST_SIDES, _MOST_GROWTH = 3, 2, 0.25
_MOST_COMPARED = 1000


def check_class_order(confusion: Ints, data: RunData, fix: str) -> list[str]:
    """Warn of a class whose detections lie on another's labels, while neither finds its own.

    Where the order of the classes was only assumed, `fix` is given and this is an error.
    """
    on_labels = confusion[:-1, :-1]
    usual, most = on_labels.argmax(1), on_labels.max(1)
    misplaced = np.flatnonzero(_dominates(on_labels, usual))
    # Objects that all lie in one place look like repeats. No repeat explains most being wrong.
    astray = most > on_labels.diagonal()
    is_general = astray.sum() > 1 and most[astray].sum() > on_labels.sum() / 2
    if len(misplaced) and not is_general:
        cases = _distinct_cases(data, np.union1d(misplaced, usual[misplaced]))
        misplaced = misplaced[_dominates(cases, usual)[misplaced]]
    if not len(misplaced):
        return []
    names = data.dataset.names
    shown = (f"{most[n]:,} of {names[n]!r} lie on {names[usual[n]]!r}" for n in misplaced[:3])
    fault = f"The classes seem to be in another order: of the detections, {', '.join(shown)}."
    if fix:
        raise InputError(f"{data.dataset.source}: {fault} {fix}.")
    return [fault]


def _dominates(counts: Ints, usual: Ints) -> Bools:
    own, astray = counts.diagonal(), counts[np.arange(len(usual)), usual]
    dominant: Bools = astray >= _DOMINANT * (np.maximum(own, own[usual]) + 1)
    return dominant


def _distinct_cases(data: RunData, classes: Ints) -> Ints:
    """The confusion among these classes, counting once an object that many images show."""
    labels, label_image = data.dataset.joined_labels()
    labels, label_image = labels[~labels.crowd], label_image[~labels.crowd]
    found = data.results[np.flatnonzero(data.results.score > CONF)]
    detection, label = pair_with_labels(
        Detections(xywh_to_xyxy(found.xywh), found.score, found.class_id),
        Truth(labels.xyxy, labels.class_id),
        (found.image, label_image),
    )
    pairs = np.column_stack([found.class_id[detection], labels.class_id[label]])
    cases = np.zeros((len(data.dataset.names),) * 2, int)
    for pair in np.unique(pairs[np.isin(pairs, classes).all(1)], axis=0):
        rows = label[(pairs == pair).all(1)]
        cases[tuple(pair)] = _objects(labels.xyxy[rows], label_image[rows])
    return cases


def _objects(xyxy: Floats, image: Ints) -> int:
    """Count the images that show a new object. A flock in one image is a single mistake.

    A box is no new object where an earlier image has one, or near one of the last frames'.
    """
    step = len(xyxy) // _MOST_COMPARED + 1
    xyxy, image = xyxy[::step], image[::step]
    later = image[:, None] - image
    sides = (xyxy[:, 2:] - xyxy[:, :2]).clip(1)
    moved = (np.abs(xyxy[:, None, :2] - xyxy[:, :2]) / sides).max(2)
    grown = np.abs(sides[:, None] / sides - 1).max(2)
    tracked = (later <= _FEW_FRAMES * step) & (moved < _MOST_SIDES) & (grown < _MOST_GROWTH)
    seen = ((pairwise_iou(xyxy, xyxy) > _SAME_OBJECT_IOU) | tracked) & (later > 0)
    return len(np.unique(image[~seen.any(1)]))
