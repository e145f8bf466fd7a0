"""Greedy NMS in NumPy, without a loop over boxes.

Only a better box can suppress a candidate, so candidates are taken in bands, best first, until
enough are kept. Within a band only boxes that start near each other are compared, and the greedy
walk is replayed on the few pairs that overlap.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints, centres_to_xyxy
from trteval.model.head import Head
from trteval.model.head_layout import Selected
from trteval.nms import variants
from trteval.nms.contract import MOST_CLASSES, Kept, NmsCounts
from trteval.settings.nms import NmsSettings
from trteval.system.grouping import run_starts

_BAND = 1024  # bounds the pairs in memory at once, even when every box overlaps every other
_FAR = 2.0**20  # in pixels; classes are laid side by side on one axis, four times this apart
_TINY_AREA = 1e-30  # below this, float32 areas lose their precision


class Candidates(NamedTuple):
    """The (anchor, class) pairs above the confidence, in ascending order of anchor and class."""

    xyxy: Floats  # (live anchors, 4)
    row: Ints  # into xyxy
    class_id: Ints
    score: Floats
    nonfinite: int

    def take(self, which: Ints) -> Detections:
        xyxy = self.xyxy.take(self.row.take(which), 0)
        return Detections(xyxy, self.score.take(which), self.class_id.take(which))


def suppress(raw: Floats, head: Head, settings: NmsSettings) -> Kept:
    """`raw` is one image's output, of `head.shape`, in float32 or float16."""
    with np.errstate(all="ignore"):  # the contract says what NaN, infinity and 0/0 do
        candidates = find_candidates(raw, head, settings)
        order = _best_first(candidates.score, settings.max_candidates)
        if settings.method == "soft":
            found, walked = variants.soft(candidates.take(np.sort(order)), settings), len(order)
        else:
            kept, walked = _walk(order, candidates.take, settings, settings.max_det)
            found = candidates.take(kept)
        if settings.method in ("merge", "and"):
            after = variants.merge if settings.method == "merge" else variants.with_support
            found = after(found, candidates.take(order), settings)
    return Kept(found, NmsCounts(len(found), len(candidates.row), walked, candidates.nonfinite))


def suppress_batch(
    decoded: Iterable[Floats | Selected], head: Head, settings: Sequence[NmsSettings]
) -> list[list[Kept]]:
    """Results by setting and image. After a graph's own NMS, only the confidence and cap apply."""

    def keep(image: Floats | Selected, nms: NmsSettings) -> Kept:
        if not isinstance(image, Selected):
            return suppress(image, head, nms)
        confident = image.detections[image.detections.score > np.float32(nms.conf)]
        best = confident[: nms.max_det]
        return Kept(best, NmsCounts(len(best), len(confident), len(best), image.nonfinite))

    images = list(decoded)
    return [[keep(image, nms) for image in images] for nms in settings]


def suppress_results(found: Detections, image: Ints, settings: NmsSettings) -> Ints:
    """The rows that NMS would leave of many images' final detections: by image, best first."""
    rows = np.lexsort((-found.score, image))
    if not settings.multi_label:  # an anchor gives the same box for each of its classes
        boxes = np.column_stack([image[rows], found.xyxy[rows]])
        rows = rows[np.sort(np.unique(boxes, axis=0, return_index=True)[1])]
    # Images are walked together, as further classes, except one that could reach the cap.
    group = image.astype(np.int64)
    if not settings.class_agnostic:
        group = group * (found.class_id.max(initial=0) + 1) + found.class_id
    narrow = Detections(found.xyxy.astype(np.float32), found.score, group)
    starts = run_starts(image[rows])
    is_full = np.diff(starts, append=len(rows)) > settings.max_det
    cuts = is_full | np.roll(is_full, 1) | (np.diff(starts // _BAND, prepend=0) > 0)
    kept, by_group = [], replace(settings, class_agnostic=False)
    for block in np.split(rows, starts[cuts]):
        most = settings.max_det * max(len(run_starts(image[block])), 1)
        with np.errstate(all="ignore"):
            kept.append(_walk(block, narrow.__getitem__, by_group, most)[0])
    return np.concatenate(kept)


def find_candidates(raw: Floats, head: Head, settings: NmsSettings) -> Candidates:
    conf = np.float32(settings.conf)
    table = raw.T if head.transposed else raw
    if head.best_class:
        sound = np.isfinite(table).all(1) & (table[:, 5] >= 0) & (table[:, 5] < MOST_CLASSES)
        rows = table[sound & (table[:, 4] > conf)]
        class_id, dropped = rows[:, 5].astype(np.int32), len(table) - int(sound.sum())
        return Candidates(
            centres_to_xyxy(rows), np.arange(len(rows)), class_id, rows[:, 4].copy(), dropped
        )
    if head.objectness:
        objectness = table[:, 4].astype(np.float32)
        live = np.flatnonzero((objectness > conf) | ~np.isfinite(objectness))
        rows = table.take(live, 0).astype(np.float32, copy=False)
    else:
        table = table.astype(np.float32, copy=False)
        rows = table[(table[:, 4:].max(1) > conf) | ~np.isfinite(table).all(1)]

    finite = np.isfinite(rows)
    nonfinite = 0
    if not finite.all():
        rows = rows[finite.all(1)]
        nonfinite = len(finite) - len(rows)

    scores = rows[:, 5:] * rows[:, 4:5] if head.objectness else rows[:, 4:]
    if settings.multi_label:
        cells = np.flatnonzero(scores > conf)
    else:
        row = np.flatnonzero(scores.max(1) > conf)
        cells = row * head.classes + scores[row].argmax(1)
    row = cells // head.classes
    class_id = (cells - row * head.classes).astype(np.int32)
    return Candidates(centres_to_xyxy(rows), row, class_id, scores.take(cells), nonfinite)


def _walk(
    order: Ints, take: Callable[[Ints], Detections], settings: NmsSettings, most: int
) -> tuple[Ints, int]:
    """Those of `order` that are kept, and how many were looked at."""
    kept, walked, threshold = order[:0], 0, np.float32(settings.iou)
    while walked < len(order):
        # Enough to fill the rest, if these survive half as often as those before them.
        likely = 2 * (most - len(kept)) * walked // len(kept) if len(kept) else _BAND
        band = order[walked : walked + min(likely + _BAND // 8, _BAND)]
        rows = np.concatenate([kept, band])
        boxes = take(rows)
        group = boxes.class_id * (not settings.class_agnostic)
        better, worse, iou = _overlapping_pairs(boxes.xyxy, group, threshold)
        if settings.method == "diou":  # DIoU never exceeds IoU, so no pair is missed
            close = iou - _distance(boxes.xyxy[better], boxes.xyxy[worse]) > threshold
            better, worse = better[close], worse[close]
        survivors = np.flatnonzero(_survive(len(rows), better, worse))[:most]
        full = len(survivors) == most
        walked += int(survivors[-1]) + 1 - len(kept) if full else len(band)
        kept = rows[survivors]
        if full:
            break
    return kept, walked


def _best_first(score: Floats, limit: int) -> Ints:
    """The positions of the best `limit` scores, best first and then lowest first."""
    # Positive floats order as their bits do, so one integer sort settles both rules.
    keys = (~score.view(np.uint32)).astype(np.uint64) << np.uint64(32)
    keys |= np.arange(len(score), dtype=np.uint64)
    if len(keys) > limit:
        keys = np.partition(keys, limit - 1)[:limit]
    keys.sort()
    return keys.astype(np.uint32).astype(np.intp)


def _distance(a: Floats, b: Floats) -> Floats:
    """Between the centres, squared, over the squared diagonal of the box around both."""
    offset = ((a[:, :2] + a[:, 2:]) - (b[:, :2] + b[:, 2:])) / 2
    around = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
    return np.asarray(np.square(offset).sum(1) / np.square(around).sum(1))


def _overlapping_pairs(
    xyxy: Floats, group: Ints, threshold: np.float32
) -> tuple[Ints, Ints, Floats]:
    """Every pair in one group with IoU above `threshold`: its two positions, and that IoU."""
    # Two boxes overlap no more than their spans on one axis do. So a partner that starts to the
    # right of a box starts within (1 - threshold) of its width. The slack covers rounding.
    offset = group * (4 * _FAR)
    start = xyxy[:, 0].clip(-_FAR, _FAR) + offset
    order = start.argsort()
    x1, y1, x2, y2 = np.ascontiguousarray(xyxy.take(order, 0).T)
    area = (x2 - x1) * (y2 - y1)
    share = np.where(area > _TINY_AREA, 1.001 - float(threshold), 1.0)
    reach = np.fmax(x1 + share * (x2.astype(np.float64) - x1), x1).clip(-_FAR, _FAR)
    following = np.arange(1, len(order) + 1)
    partners = start[order].searchsorted(reach + offset[order], "right") - following

    # In these gathers, "clip" only skips the check of indices that are in range.
    b = np.repeat(following - (partners.cumsum() - partners), partners)
    b += np.arange(len(b))
    height = np.minimum(y2.repeat(partners), y2.take(b, mode="clip"))
    height -= np.maximum(y1.repeat(partners), y1.take(b, mode="clip"))
    width = np.minimum(x2.repeat(partners), x2.take(b, mode="clip"))
    width -= np.maximum(x1.repeat(partners), x1.take(b, mode="clip"))
    overlap = np.maximum(width, 0) * np.maximum(height, 0)
    iou = overlap / ((area.repeat(partners) + area.take(b, mode="clip")) - overlap)
    above = np.flatnonzero(iou > threshold)
    a, b = order.repeat(partners).take(above), order.take(b.take(above))
    return np.minimum(a, b), np.maximum(a, b), iou.take(above)


def _survive(count: int, better: Ints, worse: Ints) -> Bools:
    """The outcome of the greedy walk, given every pair in which `better` would suppress `worse`."""
    alive = np.ones(count, bool)
    while len(better):
        # A box that no surviving box suppresses is kept, so the boxes that it suppresses go.
        threatened = np.zeros(count, bool)
        threatened[worse] = True
        alive[worse[~threatened[better]]] = False
        undecided = np.flatnonzero(alive[better] & alive[worse])
        better, worse = better[undecided], worse[undecided]
    return alive
