"""The ways in which an application brings boxes back to the image wrongly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trteval.boxes import Floats
from trteval.data.images.letterbox import Size


class Frames(NamedTuple):
    """For each box, by axis: its image's `size`, and the `padding` on each side in its pixels.

    `gain` scales the image to the model's input.
    """

    size: Floats
    gain: Floats
    padding: Floats

    @classmethod
    def of(cls, size: Floats, canvas: Size) -> "Frames":
        gain = (canvas / size).min(1, keepdims=True)
        return cls(size, gain, (canvas / gain - size) / 2)

    @property
    def filled(self) -> Floats:
        """The share of the input that the image takes."""
        return self.size / (self.size + 2 * self.padding)


class Warp(NamedTuple):
    """On each axis, `mix` combines a box's two ends. They are then scaled and shifted."""

    scale: Any = 1
    shift: Any = 0
    mix: Any = ((1, 0), (0, 1))

    def apply(self, xyxy: Floats) -> Floats:
        ends = _mixed(self.mix, xyxy.reshape(-1, 2, 2).swapaxes(0, 1))
        return np.hstack(list(ends * self.scale + self.shift))

    def undo(self, xyxy: Floats) -> Floats:
        ends = (xyxy.reshape(-1, 2, 2).swapaxes(0, 1) - self.shift) / self.scale
        return np.hstack(list(_mixed(np.linalg.pinv(self.mix), ends)))


def _mixed(mix: Any, ends: Floats) -> Floats:
    return np.asarray(np.einsum("aij,jna->ina", np.broadcast_to(mix, (2, 2, 2)), ends))


def _grown(by: Floats) -> Warp:
    return Warp(mix=np.eye(2) + np.multiply.outer(by, [[0.5, -0.5], [-0.5, 0.5]]))


class Mistake(NamedTuple):
    """`warp` is linear in its `parameters`, and `evidence` has a place for each of them."""

    name: str
    warp: Callable[[Frames, Floats], Warp]
    evidence: str
    parameters: tuple[str, ...] = ()


_WAY_BACK = (
    "Bring boxes back by subtracting the left and top padding once, and then dividing both axes by "
    "the one letterbox scale."
)
FIXES = {
    "offset": "Look for a constant that is added to the boxes, such as a crop's corner, a border "
    "or half a grid cell.",
    "padding": f"{_WAY_BACK} The padding must be the one that the image really got.",
    "scale": f"{_WAY_BACK} Check the image size and the input size that the scale is taken from.",
    "stretch": f"{_WAY_BACK} Scale each axis by itself only if the image was stretched too.",
    "box-format": "Write each box as left, top, width and height.",
}
_XY, _ONE = ("x", "y"), ("by",)

# Of two that fit equally well the earlier is named, so those without parameters come first.
MISTAKES = (
    Mistake(
        "padding",
        lambda f, _: Warp(shift=-f.padding),
        "The padding is removed twice, or from a side that was not padded",
    ),
    Mistake("padding", lambda f, _: Warp(shift=f.padding), "The padding is not removed"),
    Mistake(
        "padding",
        lambda f, _: Warp(shift=f.padding - f.padding[:, ::-1]),
        "The padding is removed on the wrong side: left and top are swapped",
    ),
    Mistake(
        "padding",
        lambda f, _: Warp(shift=-f.padding * f.gain),
        "The padding is removed twice, once before scaling back and once after",
    ),
    Mistake(
        "padding",
        lambda f, _: Warp(shift=f.padding * (1 - f.gain)),
        "The padding is removed after scaling back, and not before",
    ),
    Mistake("scale", lambda f, _: Warp(f.gain), "The boxes are not scaled back to the image"),
    Mistake("scale", lambda f, _: Warp(1 / f.gain), "The boxes are scaled back twice"),
    Mistake("scale", lambda f, _: Warp(1 / f.size), "The boxes run from 0 to 1, and not in pixels"),
    Mistake(
        "padding",
        lambda f, _: Warp(f.gain, f.padding * f.gain),
        "The boxes are still in the model's input: the padding is not removed, nor the scale",
    ),
    Mistake(
        "stretch",
        lambda f, _: Warp(f.filled, f.padding * f.filled),
        "The image was letterboxed, but its boxes are scaled back as if it had been stretched",
    ),
    Mistake(
        "stretch",
        lambda f, _: Warp(1 / f.filled, -f.padding),
        "The image was stretched, but its boxes are scaled back as if it had been letterboxed",
    ),
    Mistake(
        "stretch",
        lambda f, _: Warp(f.filled),
        "The boxes are squeezed along each image's shorter side, by its aspect ratio",
    ),
    Mistake(
        "stretch",
        lambda f, _: Warp(1 / f.filled),
        "The boxes are stretched along each image's shorter side, by its aspect ratio",
    ),
    Mistake(
        "stretch",
        lambda f, _: Warp(f.gain / f.filled),
        "The boxes are stretched to the model's input, and not scaled back",
    ),
    Mistake(
        "box-format",
        lambda f, _: Warp(mix=((1, 0), (1, 1))),
        "The width and the height hold the right and the bottom edge",
    ),
    Mistake(
        "box-format",
        lambda f, _: Warp(mix=((0.5, 0.5), (-0.5, 1.5))),
        "The left and the top hold the centre",
    ),
    Mistake(
        "offset",
        lambda f, by: Warp(shift=by),
        "The boxes are off by {x:+.1f} pixels in x and {y:+.1f} in y",
        _XY,
    ),
    Mistake(
        "offset",
        lambda f, by: Warp(shift=by / f.gain),
        "The boxes are off by {x:+.1f} pixels of the model's input in x and {y:+.1f} in y",
        _XY,
    ),
    Mistake(
        "scale",
        lambda f, by: Warp(1 + by),
        "All coordinates are off by {by:+.1%}, from the image's top left corner",
        _ONE,
    ),
    Mistake(
        "scale",
        lambda f, by: Warp(1 + by, -by * f.size / 2),
        "All coordinates are off by {by:+.1%}, from the image's centre",
        _ONE,
    ),
    Mistake(
        "scale",
        lambda f, by: _grown(by.repeat(2)),
        "Each box's width and height are off by {by:+.1%}",
        _ONE,
    ),
    Mistake(
        "scale",
        lambda f, by: Warp(mix=((1, 0), (-by[0], 1 + by[0]))),
        "Each box's width and height are off by {by:+.1%}, from its top left corner",
        _ONE,
    ),
    Mistake(
        "padding",
        lambda f, by: Warp(shift=by * f.padding),
        "The boxes are off by {x:+.2f} times the padding in x and {y:+.2f} times in y",
        _XY,
    ),
    Mistake(
        "stretch",
        lambda f, by: Warp(1 + by),
        "The coordinates are off by {x:+.1%} in x and {y:+.1%} in y, from the top left corner",
        _XY,
    ),
    Mistake(
        "stretch",
        lambda f, by: Warp(1 + by, -by * f.size / 2),
        "The coordinates are off by {x:+.1%} in x and {y:+.1%} in y, from the image's centre",
        _XY,
    ),
    Mistake(
        "stretch",
        lambda f, by: _grown(by),
        "Each box's width is off by {x:+.1%}, and its height by {y:+.1%}",
        _XY,
    ),
    Mistake(
        "stretch",
        lambda f, by: Warp(1 + by * (f.filled - 1), by * f.padding * f.filled),
        "The boxes are squeezed along each image's shorter side, by {by:+.2f} of its padding",
        _ONE,
    ),
)
