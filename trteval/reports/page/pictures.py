"""Lay out an image that got worse: its thumbnail, and each run's boxes with numbered tags."""

import base64
import io
import itertools
from typing import NamedTuple

from trteval.data.images.decode import thumbnail
from trteval.reports.page.placing import Place, place_labels
from trteval.summary.gallery import Box, Shown

_ROOM, TAG = (560, 560), 26


class Mark(NamedTuple):
    """A box that changed has a `number`, at `tag`."""

    box: Box
    xywh: list[float]
    number: int | None
    tag: Place | None


class Picture(NamedTuple):
    """`jpeg` is in base64."""

    size: tuple[int, int]
    jpeg: str
    labels: list[list[float]]
    sides: list[list[Mark]]


def picture(shown: Shown, exif: bool) -> Picture:
    assert shown.path
    small, scale = thumbnail(shown.path, exif, _ROOM)
    small.save(jpeg := io.BytesIO(), "JPEG", quality=55, optimize=True)
    numbers, sides = itertools.count(1), []
    for boxes in shown.sides:
        scaled = [(box, (box.xywh * scale).round().tolist()) for box in boxes]
        corners = [
            (min(max(x, 0), small.width), min(max(y, TAG / 2), small.height - TAG / 2))
            for box, (x, y, *_) in scaled
            if box.change
        ]
        tags = iter(place_labels(corners, [TAG] * len(corners), TAG, (0, 0, *small.size), gap=2))
        marks = [
            Mark(box, xywh, *((next(numbers), next(tags)) if box.change else (None, None)))
            for box, xywh in scaled
        ]
        sides.append(sorted(marks, key=lambda mark: mark.number or 0))
    labels = (shown.labels.xywh[~shown.labels.crowd] * scale).round().tolist()
    return Picture(small.size, base64.b64encode(jpeg.getvalue()).decode(), labels, sides)
