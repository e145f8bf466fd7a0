"""The NMS contract, written for reading and not for speed."""

import numpy as np

from trteval.boxes import Detections
from trteval.nms.contract import Kept, NmsCounts


def iou(box, others):
    width = np.minimum(box[2], others[:, 2]) - np.maximum(box[0], others[:, 0])
    height = np.minimum(box[3], others[:, 3]) - np.maximum(box[1], others[:, 1])
    overlap = np.maximum(width, 0) * np.maximum(height, 0)
    area = (box[2] - box[0]) * (box[3] - box[1])
    other_areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    return overlap / ((area + other_areas) - overlap)


def diou(box, others):
    apart = sum(
        ((box[n] + box[n + 2]) / 2 - (others[:, n] + others[:, n + 2]) / 2) ** 2 for n in (0, 1)
    )
    sides = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])
    return iou(box, others) - apart / (sides**2).sum(1)


@np.errstate(all="ignore")
def reference_nms(raw, head, settings):
    rows = (raw.T if head.transposed else raw).astype(np.float32)
    conf = np.float32(settings.conf)

    candidates, nonfinite = [], 0
    for anchor, row in enumerate(rows):
        objectness = row[4] if head.objectness else np.float32(1)
        live = objectness > conf or not head.objectness
        if not np.isfinite(objectness) or (live and not np.isfinite(row).all()):
            nonfinite += 1
        elif live:
            scores = objectness * row[-head.classes :]
            classes = np.flatnonzero(scores > conf).tolist()
            if not settings.multi_label:
                classes = sorted(classes, key=lambda c: -scores[c])[:1]
            candidates += [(-float(scores[c]), anchor, c) for c in classes]
    candidates.sort()

    chosen = candidates[: settings.max_candidates]
    centre, size = np.hsplit(rows[[anchor for _, anchor, _ in chosen], :4], 2)
    pool = Detections(
        np.hstack([centre - size / np.float32(2), centre + size / np.float32(2)]),
        np.array([-negated for negated, _, _ in chosen], np.float32),
        np.array([class_id for _, _, class_id in chosen], np.int32),
    )
    if settings.method == "soft":
        by_anchor = np.argsort([anchor * head.classes + c for _, anchor, c in chosen])
        found, walked = _soft(pool[by_anchor], settings), len(pool)
    else:
        found, walked = _greedy(pool, settings)
    return Kept(found, NmsCounts(len(found), len(candidates), walked, nonfinite))


def _rivals(pool, row, settings):
    return (pool.class_id == pool.class_id[row]) | settings.class_agnostic


def _greedy(pool, settings):
    kept, walked, threshold = np.empty(0, int), 0, np.float32(settings.iou)
    while walked < len(pool) and len(kept) < settings.max_det:
        rivals = kept[(pool.class_id[kept] == pool.class_id[walked]) | settings.class_agnostic]
        measure = diou if settings.method == "diou" else iou
        if not (measure(pool.xyxy[walked], pool.xyxy[rivals]) > threshold).any():
            kept = np.append(kept, walked)
        walked += 1
    found, with_support = pool[kept], np.ones(len(kept), bool)
    for n, row in enumerate(kept if settings.method in ("merge", "and") else ()):
        near = _rivals(pool, row, settings) & (iou(pool.xyxy[row], pool.xyxy) > threshold)
        if settings.method == "and":
            with_support[n] = np.delete(near, row).any()
        elif near.any():
            found.xyxy[n] = np.average(pool.xyxy[near], 0, pool.score[near].astype(float))
    return found[with_support], walked


def _soft(pool, settings):
    taken = []
    while len(pool) and len(taken) < settings.max_det:
        best = int(pool.score.argmax())
        taken.append(pool[np.array([best])])
        overlap = np.nan_to_num(iou(pool.xyxy[best], pool.xyxy)) * _rivals(pool, best, settings)
        pool = Detections(pool.xyxy, pool.score * np.exp(-2 * overlap * overlap), pool.class_id)
        pool = pool[(pool.score > np.float32(settings.conf)) & (np.arange(len(pool)) != best)]
    return Detections.concatenate(taken)


def assert_same_bytes(actual, expected):
    assert actual.counts == expected.counts
    for field in ("class_id", "score", "xyxy"):
        mine, theirs = getattr(actual.detections, field), getattr(expected.detections, field)
        np.testing.assert_array_equal(mine, theirs, strict=True, err_msg=field)
        assert mine.tobytes() == theirs.tobytes(), field
