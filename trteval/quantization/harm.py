"""Harm: how far scores and boxes differ from the FP32 model's on objects. It needs no labels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from trteval.boxes import Floats
from trteval.data.images.letterbox import Size
from trteval.model.head import Head

_CELL = 8  # pixels
_REACH = 0.6  # of a box's side, from its centre
_LIVE_SCORE = 0.02
LEAST_SIDE = 4  # pixels


class Reference:
    """The FP32 model's outputs for some images, on the anchors that see something.

    Only the scores of `classes` count, if any are given. A DETR's rows are `unordered`, so each is
    compared with the one that is most like it.
    """

    def __init__(
        self,
        head: Head,
        outputs: Iterable[Floats],
        classes: Sequence[int] = (),
        unordered: bool = False,
    ) -> None:
        self._head = head
        self._unordered = unordered
        self._weights = np.ones(head.channels, np.float32)
        if classes:
            self._weights[4 + head.objectness :] = np.isin(np.arange(head.classes), classes)
        self._images = []
        for rows in map(self._scored, outputs):
            presence = rows[:, 4] if head.objectness else rows[:, 4:].max(1)
            live = np.flatnonzero(presence > _LIVE_SCORE)
            self._images.append((live, rows[live]))
        self.mass = sum(float(self._scores(rows).max(1).sum()) for _, rows in self._images)

    @property
    def tables(self) -> list[Floats]:
        """Each image's rows that see something: the box, any objectness, and the classes."""
        return [rows for _, rows in self._images]

    def harm(self, outputs: Iterable[Floats]) -> float:
        """The squared change in scores, and in boxes against their size, for each unit of score."""
        total = 0.0
        for (live, expected), output in zip(self._images, outputs, strict=True):
            actual = self._scored(output)
            if self._unordered:
                total += sum(self._errors(row[None], actual).min() for row in expected)
            else:
                total += self._errors(expected, actual[live]).sum()
        return float(total) / self.mass if self.mass else 0.0

    def probe(self, output: Floats, random: np.random.Generator) -> Floats:
        """A random gradient for the first image's output.

        Its product with a small change, squared, is on average that change's harm times `mass`.
        """
        (live, rows), gradient = self._images[0], np.zeros_like(output)
        scores, part = self._scores(rows), random.choice(np.array([-1, 1], "f4"), rows.shape)
        part[:, :4] *= np.sqrt(scores.max(1, keepdims=True))
        part[:, :4] /= np.tile(np.maximum(rows[:, 2:4], LEAST_SIDE), 2)
        if self._head.objectness:
            part[:, 4] = (part[:, 5:] * rows[:, 5:]).sum(1)
            part[:, 5:] *= rows[:, 4:5]
        self._rows(gradient)[live[:, None], self._head.scored_columns] = part * self._weights
        return gradient

    def attention(self, size: Size) -> Iterator[Floats]:
        """For each image, a coarse map in which each object's score is spread over its box."""
        for _, rows in self._images:
            found = np.zeros((-(-size.height // _CELL), -(-size.width // _CELL)), np.float32)
            centres, reach = rows[:, :2] / _CELL, rows[:, 2:4] * _REACH / _CELL + 1
            corners = np.maximum(np.hstack([centres - reach, centres + reach + 1]), 0).astype(int)
            for (x1, y1, x2, y2), score in zip(corners, self._scores(rows).max(1), strict=True):
                box = found[y1:y2, x1:x2]
                box += score / max(box.size, 1)
            yield found

    def _errors(self, expected: Floats, actual: Floats) -> Floats:
        scores = self._scores(expected)
        sides = np.tile(np.maximum(expected[:, 2:4], LEAST_SIDE), 2)
        moved = np.square((actual[:, :4] - expected[:, :4]) / sides).sum(1)
        return np.asarray(np.square(self._scores(actual) - scores).sum(1) + scores.max(1) * moved)

    def _rows(self, output: Floats) -> Floats:
        return np.asarray(output[0].T if self._head.transposed else output[0])

    def _scored(self, output: Floats) -> Floats:
        rows = self._rows(output)
        scored = rows[:, self._head.scored_columns] if self._head.unscored else rows
        return scored if self._weights.all() else scored * self._weights

    def _scores(self, rows: Floats) -> Floats:
        return rows[:, 5:] * rows[:, 4:5] if self._head.objectness else rows[:, 4:]
