"""Greedy NMS on the CPU. Its loops are imported late, since Numba takes a while to load."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from trteval.boxes import Detections, Floats, Ints, centres_to_xyxy
from trteval.model.head import Head
from trteval.model.head_layout import Selected
from trteval.nms import variants
from trteval.nms.contract import MOST_CLASSES, Kept, NmsCounts
from trteval.settings.nms import NmsSettings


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
            kept, walked = _walk(order, candidates, settings)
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


def load_loops() -> None:
    """Load them now, or compile them on a new install, so that no frame's time includes that."""
    rows = np.ones((1, 6), np.float32)
    _walk(np.zeros(1, np.intp), _candidates(rows, 5, NmsSettings()), NmsSettings())


def find_candidates(raw: Floats, head: Head, settings: NmsSettings) -> Candidates:
    conf = np.float32(settings.conf)
    table = raw.T if head.transposed else raw
    if head.best_class:
        sound = np.isfinite(table).all(1) & (table[:, 5] >= 0) & (table[:, 5] < MOST_CLASSES)
        rows = table[sound & (table[:, 4] > conf)]
        class_id, dropped = rows[:, 5].astype(np.int32), len(table) - int(sound.sum())
        return Candidates(
            centres_to_xyxy(rows),
            np.arange(len(rows), dtype=np.int32),
            class_id,
            rows[:, 4].copy(),
            dropped,
        )
    if head.objectness:
        objectness = table[:, 4].astype(np.float32)
        live = np.flatnonzero((objectness > conf) | ~np.isfinite(objectness))
        table = table.take(live, 0)
    return _candidates(np.require(table, np.float32, ["C", "W"]), 4 + head.objectness, settings)


def _candidates(rows: Floats, first_class: int, settings: NmsSettings) -> Candidates:
    from trteval.nms.cpu_loops import scores_above

    found = scores_above(rows, first_class, np.float32(settings.conf), settings.multi_label)
    return Candidates(centres_to_xyxy(rows), *found)


def _walk(order: Ints, candidates: Candidates, settings: NmsSettings) -> tuple[Ints, int]:
    """Those of `order` that are kept, and how many were looked at."""
    from trteval.nms.cpu_loops import walk

    row, group = candidates.row[order], candidates.class_id[order] * (not settings.class_agnostic)
    rules = np.float32(settings.iou), settings.max_det, settings.method == "diou"
    kept, walked = walk(candidates.xyxy, row, group, *rules)
    return order[kept], walked


def _best_first(score: Floats, limit: int) -> Ints:
    """The positions of the best `limit` scores, best first and then lowest first."""
    # Positive floats order as their bits do, so one integer sort settles both rules.
    keys = (~score.view(np.uint32)).astype(np.uint64) << np.uint64(32)
    keys |= np.arange(len(score), dtype=np.uint64)
    if len(keys) > limit:
        keys = np.partition(keys, limit - 1)[:limit]
    keys.sort()
    return keys.astype(np.uint32).astype(np.intp)
