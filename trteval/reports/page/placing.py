"""Place labels beside their points, clear of each other."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

_Box = tuple[float, float, float, float]


class Place(NamedTuple):
    """A label's top left corner. One far from its point gets a line, which ends at `tie`."""

    x: float
    y: float
    tie: tuple[float, float] | None


def place_labels(
    points: Sequence[tuple[float, float]],
    widths: Sequence[float],
    height: float,
    room: _Box,
    gap: float,
) -> list[Place]:
    """Each gets the nearest place that covers the least of the other labels and the points."""
    taken = [(x - gap * 0.6, y - gap * 0.6, x + gap * 0.6, y + gap * 0.6) for x, y in points]
    placed = {}
    for n in sorted(range(len(points)), key=lambda n: points[n][1]):
        (x, y), width = points[n], widths[n]
        options: list[tuple[int, int, _Box, int, int]] = []
        for shift, side in itertools.product((0, 1, -1, 2, -2, 3, -3, 4, -4), (1, -1)):
            left = x + side * gap * (1 + bool(shift)) - width * (side < 0)
            top = y + (shift - 0.5) * height
            box = (left, top, left + width, top + height)
            outside = width * height - _overlap(box, room)
            covered = sum(_overlap(box, other) for other in taken)
            options.append((round(3 * outside + covered), len(options), box, shift, side))
        *_, box, shift, side = min(options)
        taken.append(box)
        tie = (round(box[0] if side > 0 else box[2], 1), round(box[1] + height / 2, 1))
        placed[n] = Place(round(box[0], 1), round(box[1], 1), tie if shift else None)
    return [placed[n] for n in range(len(points))]


def _overlap(a: _Box, b: _Box) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
