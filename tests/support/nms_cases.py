"""Inputs that sit on the edges of the NMS contract, with the counts worked out by hand."""

import functools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tests.support.nms_reference import reference_nms
from trteval.model.head import Head
from trteval.settings.nms import NmsSettings

NAN, INF = float("nan"), float("inf")


class Case(NamedTuple):
    raw: np.ndarray
    head: Head
    settings: NmsSettings
    counts: dict


def case(rows, counts=None, dtype=np.float32, objectness=True, transposed=False, **settings):
    raw = np.array(rows, dtype)
    head = Head("output", len(raw), raw.shape[1] - 4 - objectness, objectness, transposed)
    raw = np.ascontiguousarray(raw.T) if transposed else raw
    return Case(raw, head, NmsSettings(**settings), counts or {})


def apart(count, score=0.5):
    """One class of boxes that do not touch."""
    rows = np.tile(np.float32([0, 0, 8, 8, 1, score]), (count, 1))
    rows[:, 0], rows[:, 1] = np.arange(count) % 200 * 10, np.arange(count) // 200 * 10
    return rows


def stacked(count, score=0.5):
    """Copies of one box, far from those of `apart`."""
    return np.tile(np.float32([-500, -500, 40, 40, 1, score]), (count, 1))


def clustered(anchors, classes, seed, objects=30, power=4):
    """Jittered boxes around a few objects, as a detector gives them."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform([0, 0, 10, 10], [640, 640, 200, 200], (objects, 4))
    boxes = centres[rng.integers(objects, size=anchors)] * rng.normal(1, 0.04, (anchors, 4))
    return np.hstack([boxes, rng.random((anchors, 1 + classes)) ** power])


def on_threshold(ulps, kept):
    """Two boxes whose IoU is 6/10 in float32, against a threshold `ulps` away from that."""
    threshold = (np.float32(0.6).view(np.int32) + np.int32(ulps)).view(np.float32)
    rows = [[5, 5, 10, 10, 1, 0.9], [3, 5, 6, 10, 1, 0.8]]
    return case(rows, {"kept": kept}, iou=float(threshold))


def near_threshold():
    """Pairs whose IoU is within a few ULP of 0.65, where a fused multiply-add flips decisions."""
    rng = np.random.default_rng(5)
    first = np.hstack([rng.uniform(20, 60, (140, 4)), np.eye(141)[1:]])
    first[:, 4] = 0.9
    second = first.copy()
    second[:, 2] *= 0.65
    second[:, 4] = 0.8
    return case(np.vstack([first, second]))


def tie_across(boundary):
    """Equal scores: a box, its copies up to and past `boundary`, then boxes that must survive."""
    rows = np.vstack([stacked(boundary - 2), apart(2), apart(5), stacked(3)])
    return case(rows, {"kept": 6, "walked": boundary + 8})


def survivor_at(rank, kept):
    rows = np.vstack([apart(1, 0.25), stacked(rank - 1)])
    return case(rows, {"kept": kept, "walked": 30_000, "candidates": rank})


def all_equal():
    rows = np.full((25_200, 85), 0.5, np.float32)
    rows[:, :4] = apart(25_200)[:, :4]
    return case(rows, {"kept": 300, "walked": 300, "candidates": 2_016_000})


def best_arrives_last():
    """More candidates than the GPU's pool holds, with the only other survivor at the very end."""
    rows = np.vstack([stacked(70_000, 0.25), apart(1, 0.75)])
    return case(rows, {"kept": 2, "walked": 30_000, "candidates": 70_001})


def chain():
    rows = apart(500)
    rows[:, :4] = [0, 0, 20, 20]
    rows[:, 0] = np.arange(500) * 3  # each box suppresses only its neighbours
    return case(rows, {"kept": 250})


A, B, C = [10, 10, 20, 20], [13, 10, 20, 20], [16, 10, 20, 20]
CASES = {
    "no candidates": lambda: case(apart(9, 0), {"kept": 0, "candidates": 0, "walked": 0}),
    "score equal to conf": lambda: case([[*A, 1, 0.001], [*A, 0.001, 2]], {"candidates": 0}),
    "score and objectness each pass, the product not": lambda: case(
        [[*A, 0.02, 0.02]], {"candidates": 0}
    ),
    "A kills B, and C survives": lambda: case(
        [[*A, 1, 0.9], [*B, 1, 0.8], [*C, 1, 0.7]], {"kept": 2}
    ),
    "a long chain": chain,
    "IoU on the threshold": lambda: on_threshold(0, kept=2),
    "IoU one ULP above": lambda: on_threshold(-1, kept=1),
    "IoU one ULP below": lambda: on_threshold(1, kept=2),
    "many IoUs near the threshold": near_threshold,
    "one anchor, several classes": lambda: case([[*A, 1, 0.5, 0.5, 0.7]], {"kept": 3}),
    "class-agnostic": lambda: case([[*A, 1, 0.5, 0.5, 0.7]], {"kept": 1}, class_agnostic=True),
    "one class per anchor": lambda: case(
        [[*A, 1, 0.5, 0.7, 0.7], [*B, 1, 0.6, 0.1, 0]], {"candidates": 2}, multi_label=False
    ),
    **{f"tie across {n}": functools.partial(tie_across, n) for n in (32, 64, 512, 1024, 2048)},
    "tie across 300": lambda: case(apart(310), {"kept": 300, "walked": 300}),
    "tie across 30,000": lambda: case(
        np.vstack([stacked(29_998), apart(4)]), {"kept": 3, "walked": 30_000}
    ),
    "survivor at rank 30,000": lambda: survivor_at(30_000, kept=2),
    "survivor at rank 30,001": lambda: survivor_at(30_001, kept=1),
    "pool overflow": lambda: case(clustered(2000, 40, 1, objects=3, power=1), {"kept": 300}),
    "pool overflow, best last": best_arrives_last,
    "pool overflow, few candidates wanted": lambda: case(
        np.vstack([stacked(70_000, 0.25), apart(600, 0.75)]), {"kept": 70}, max_candidates=70
    ),
    "all 2,016,000 scores equal": all_equal,
    "zero area": lambda: case([[5, 5, 0, 0, 1, 0.9]] * 2 + [[5, 5, 0, 9, 1, 0.8]] * 2, {"kept": 4}),
    "negative size": lambda: case(
        [[5, 5, -9, -9, 1, 0.9]] * 2 + [[5, 5, 9, 9, 1, 0.5]], {"kept": 3}
    ),
    "areas that underflow": lambda: case(
        [[0.7, 0, 1.4, 3e-45, 1, 0.9], [1.3, 0, 1.2, 3e-45, 1, 0.8]], iou=0.6
    ),
    "corners that overflow": lambda: case([[3e38, 3e38, 3e38, 3e38, 1, 0.9]] * 2, {"kept": 2}),
    "far from the canvas": lambda: case(
        [[x, 0, 4e6, 9, 1, 0.9, 0.8] for x in (-9e6, -9.1e6, 9e6, 9.1e6)], {"kept": 4}
    ),
    "NaN and infinity": lambda: case(
        [
            [*A, NAN, 0.9, 0],
            [*A, INF, 0.9, 0],
            [*A, -INF, 0.9, 0],
            [NAN, 1, 1, 1, 0.9, 0.9, 0],
            [1, 1, INF, 1, 0.9, 0.9, 0],
            [*A, 0.9, 0.9, NAN],
            [NAN, NAN, INF, 1, 0, NAN, 0],  # not live, so not counted
            [*A, 0.5, 0.5, 0],
        ],
        {"kept": 1, "nonfinite": 6},
    ),
    "NaN without objectness": lambda: case(
        [[NAN, 1, 1, 1, 0, 0], [*A, 0.9, -INF], [*A, 0.5, 0]],
        {"kept": 1, "nonfinite": 2},
        objectness=False,
        transposed=True,
    ),
    "one class": lambda: case(clustered(3000, 1, 2)),
    "five boxes": lambda: case(apart(5), {"kept": 5}),
    "one anchor": lambda: case([[*A, 1, 1]], {"kept": 1}),
    "300 classes": lambda: case(clustered(50, 300, 3)),
    "FP16": lambda: case(clustered(1500, 7, 4), dtype=np.float16),
    "FP16 subnormals and infinity": lambda: case(
        [[*A, 1, 3e-7], [*C, 1, 6e-8], [*B, INF, 1], [1, 1, INF, 1, 1, 1]],
        {"kept": 2, "nonfinite": 2},
        dtype=np.float16,
        conf=0,
    ),
    "transposed, no objectness": lambda: case(
        clustered(700, 5, 6), objectness=False, transposed=True
    ),
    "deployed thresholds": lambda: case(
        clustered(2000, 9, 7, power=2), conf=0.25, iou=0.45, multi_label=False
    ),
    "max_det 1": lambda: case(clustered(200, 3, 8), {"kept": 1, "walked": 1}, max_det=1),
    "max_det 2,500": lambda: case(
        np.vstack([apart(2400), apart(2600, 0.25)]), {"kept": 2500, "walked": 4900}, max_det=2500
    ),
    "IoU 0": lambda: case(clustered(400, 2, 9), iou=0),
    "IoU 1": lambda: case(stacked(40), {"kept": 40}, iou=1),
}


@functools.cache
def solved(name):
    """A case and the reference's answer to it."""
    built = CASES[name]()
    return built, reference_nms(built.raw, built.head, built.settings)


@st.composite
def random_cases(draw):
    """Coarse grids make exact ties in score and IoU common."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    anchors, classes = draw(st.integers(1, 400)), draw(st.integers(1, 5))
    objectness = draw(st.booleans())
    boxes = rng.integers(0, draw(st.sampled_from([3, 12, 60])), (anchors, 4))
    levels = draw(st.sampled_from([1, 4, 1000]))
    scores = rng.integers(0, levels + 1, (anchors, classes + objectness)) / levels
    rows = np.hstack([boxes * draw(st.sampled_from([1, 0.1, 7.3])), scores])
    spoiled = rng.random(rows.shape) < draw(st.sampled_from([0, 0.01]))
    rows[spoiled] = rng.choice([NAN, INF, -INF, -1], spoiled.sum())
    return case(
        rows,
        dtype=draw(st.sampled_from([np.float32, np.float16])),
        objectness=objectness,
        transposed=draw(st.booleans()),
        conf=draw(st.sampled_from([0, 0.001, 0.25])),
        iou=draw(st.sampled_from([0, 0.25, 0.5, 0.6, 0.65, 0.99])),
        max_det=draw(st.sampled_from([1, 20, 300])),
        max_candidates=draw(st.sampled_from([1, 70, 30_000])),
        class_agnostic=draw(st.booleans()),
        multi_label=draw(st.booleans()),
    )
