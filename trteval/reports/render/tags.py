"""Put a thumbnail into a page, and place the numbered tags of its boxes clear of each other."""

import base64
from collections.abc import Sequence

import textalloc
from matplotlib.figure import Figure

from trteval.reports.document import Outline, Thumbnail
from trteval.reports.render.charts import own_style

_WIDTH, _HEIGHT = 26, 22
_STAND_IN, _STAND_IN_SIZE = "00", 22  # a text that is as large as a tag


def data_url(thumbnail: Thumbnail) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(thumbnail.jpeg).decode()}"


def place(boxes: Sequence[Outline], thumbnail: Thumbnail) -> list[list[float]]:
    """Give each box's tag a place near its top left corner, as left, top, width and height."""
    if not boxes:
        return []
    width, height = thumbnail.size
    # matplotlib's y axis points up, and an image's down.
    xs = [min(max(box.xywh[0], 0), width) for box in boxes]
    ys = [height - min(max(box.xywh[1], 0), height) for box in boxes]
    with own_style():
        axes = Figure((width / 72, height / 72), dpi=72).add_axes((0, 0, 1, 1))
        axes.set(xlim=(0, width), ylim=(0, height))
        axes.set_axis_off()
        corners, *_ = textalloc.allocate(
            axes,
            xs,
            ys,
            [_STAND_IN] * len(boxes),
            textsize=_STAND_IN_SIZE,
            margin=0.002,
            min_distance=0.004,
            max_distance=0.3,
            draw_lines=False,
            auto_ha=False,
        )
    return [[round(x), round(height - y - _HEIGHT), _WIDTH, _HEIGHT] for x, y, *_ in corners]
