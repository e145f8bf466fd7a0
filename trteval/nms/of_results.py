"""NMS over many images' final detections at once. It is plain NumPy, to start quickly."""

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints, nearby_pairs
from trteval.nms.variants import contract_iou
from trteval.settings.nms import NmsSettings
from trteval.system.grouping import best_first, ranks_in_groups

_BAND = 256  # of each image's boxes at once, which bounds the pairs when all of them overlap


def suppress_results(found: Detections, image: Ints, settings: NmsSettings) -> Ints:
    """The rows that plain NMS would leave: by image, best first."""
    rows = best_first(found.score, image)
    if not settings.multi_label:  # an anchor gives the same box for each of its classes
        boxes = np.column_stack([image[rows], found.xyxy[rows]])
        order = np.lexsort(boxes.T)
        rows = np.delete(rows, order[1:][(boxes[order[1:]] == boxes[order[:-1]]).all(1)])
    image, xyxy = image[rows].astype(np.int64), found.xyxy[rows].astype(np.float32)
    group = image
    if not settings.class_agnostic:
        group = image * (found.class_id.max(initial=0) + 1) + found.class_id[rows]
    band, kept = ranks_in_groups(image) // _BAND, np.zeros(len(rows), bool)
    for number in range(band.max(initial=-1) + 1):
        counts = np.bincount(image[kept], minlength=image[-1] + 1)
        is_open = (counts < settings.max_det) & (np.bincount(image, band == number) > 0)
        now = np.flatnonzero((kept | (band == number)) & is_open[image])
        kept[now] = _survivors(xyxy[now], group[now], settings.iou)
    return rows[kept][ranks_in_groups(image[kept]) < settings.max_det]


def _survivors(xyxy: Floats, group: Ints, threshold: float) -> Bools:
    """The outcome of the greedy walk over boxes that are best first within each group."""
    pairs = []
    for a, b in nearby_pairs(xyxy[:, 0], xyxy, (group, group), threshold):
        a, b = a[a < b], b[a < b]
        with np.errstate(all="ignore"):
            close = contract_iou(xyxy.take(a, 0).T, xyxy.take(b, 0)) > np.float32(threshold)
        pairs.append((a[close], b[close]))
    better, worse = map(np.concatenate, zip(*pairs, strict=True))
    alive = np.ones(len(xyxy), bool)
    while len(better):
        # A box that no surviving box suppresses is kept, so the boxes that it suppresses go.
        threatened = np.zeros(len(xyxy), bool)
        threatened[worse] = True
        alive[worse[~threatened[better]]] = False
        undecided = np.flatnonzero(alive[better] & alive[worse])
        better, worse = better[undecided], worse[undecided]
    return alive
