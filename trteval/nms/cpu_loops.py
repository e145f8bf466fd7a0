"""The compiled loops of the CPU NMS, in the contract's float32 arithmetic."""

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.system.compiled import compiled


@compiled
def scores_above(
    rows: Floats, first: int, conf: np.float32, multi_label: bool
) -> tuple[Ints, Ints, Floats, int]:
    """The row, class and score of each candidate, and how many rows are not finite.

    Classes start at the column `first`. If that is 5, the column before it is the objectness.
    """
    classes = rows.shape[1] - first
    most = len(rows) * (classes if multi_label else 1) + 1
    anchor, class_id = np.empty(most, np.int32), np.empty(most, np.int32)
    score = np.empty(most, np.float32)
    count = nonfinite = 0
    for row in range(len(rows)):
        values, odd, above = rows[row], 0, 0
        weight = values[4] if first == 5 else np.float32(1)
        for column in range(len(values)):
            odd += not abs(values[column]) < np.float32(np.inf)
            above += (column >= first) & (values[column] * weight > conf)
        nonfinite += odd > 0
        if odd or not above:
            continue
        best, start, chances = conf, count, values[first:]
        for number in range(classes):
            value = chances[number] * weight
            if value > best:
                if not multi_label:
                    best, count = value, start
                anchor[count], class_id[count], score[count] = row, number, value
                count += 1
    return anchor[:count], class_id[:count], score[:count], nonfinite


@compiled
def walk(
    xyxy: Floats, row: Ints, group: Ints, threshold: np.float32, most: int, diou: bool
) -> tuple[Ints, int]:
    """Of candidates that are best first: those that are kept, and how many were looked at."""
    kept, earlier = np.empty(len(row), np.int64), np.empty(len(row), np.int64)
    groups = 0
    for one in group:
        groups = max(groups, one + 1)
    latest, count = np.empty(groups, np.int64), 0  # each group's kept boxes are a linked list
    for number in range(groups):
        latest[number] = -1
    for place in range(len(row)):
        box, rival = xyxy[row[place]], latest[group[place]]
        while rival >= 0 and not _overlap(xyxy[row[rival]], box, diou) > threshold:
            rival = earlier[rival]
        if rival < 0:
            kept[count], earlier[place], latest[group[place]] = place, latest[group[place]], place
            count += 1
            if count == most:
                return kept[:count], place + 1
    return kept[:count], len(row)


@compiled
def _overlap(a: Floats, b: Floats, diou: bool) -> np.float32:
    zero, two = np.float32(0), np.float32(2)
    width = max(min(a[2], b[2]) - max(a[0], b[0]), zero)
    overlap = width * max(min(a[3], b[3]) - max(a[1], b[1]), zero)
    iou = overlap / (((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])) - overlap)
    if diou:  # less the centres' distance, squared, over the diagonal of the box around both
        x, y = ((a[0] + a[2]) - (b[0] + b[2])) / two, ((a[1] + a[3]) - (b[1] + b[3])) / two
        across, down = max(a[2], b[2]) - min(a[0], b[0]), max(a[3], b[3]) - min(a[1], b[1])
        iou -= (x * x + y * y) / (across * across + down * down)
    return np.float32(iou)
