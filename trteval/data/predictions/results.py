"""Detections in COCO's results format."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Bools, Detections, Floats, Ints, xywh_to_xyxy, xyxy_to_xywh
from trteval.system.grouping import best_first, ranks_in_groups

BOX_DECIMALS, SCORE_DECIMALS = 3, 5


@dataclass(frozen=True, eq=False)
class CocoResults:
    """The rows of a results file, in float64 and grouped by image.

    `image` and `class_id` index the dataset's samples and categories. `position` orders the rows
    as the file that they were read from did.
    """

    image: Ints
    class_id: Ints
    xywh: Floats
    score: Floats
    position: Ints | None = None

    @classmethod
    def rounded(cls, per_image: Sequence[Detections]) -> CocoResults:
        """So that the written file scores just the same."""
        joined = Detections.concatenate(per_image)
        xywh = xyxy_to_xywh(joined.xyxy.astype(np.float64))
        return cls(
            np.repeat(np.arange(len(per_image), dtype=np.int32), [len(d) for d in per_image]),
            joined.class_id,
            xywh.round(BOX_DECIMALS, out=xywh),
            joined.score.astype(np.float64).round(SCORE_DECIMALS),
        )

    @classmethod
    def with_exact_scores(cls, per_image: Sequence[Detections]) -> CocoResults:
        """So that `above` keeps just what NMS would have kept at that confidence."""
        return replace(cls.rounded(per_image), score=Detections.concatenate(per_image).score)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | Ints | Bools) -> CocoResults:
        if isinstance(rows, np.ndarray):  # `take` is several times as quick on rows of four
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            xywh = self.xywh.take(rows, 0)
        else:
            xywh = self.xywh[rows]
        return CocoResults(self.image[rows], self.class_id[rows], xywh, self.score[rows])

    @property
    def xyxy(self) -> Floats:
        return xywh_to_xyxy(self.xywh)

    def merged_with(self, other: CocoResults) -> CocoResults:
        columns = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("image", "class_id", "xywh", "score")
        )
        both = CocoResults(*columns)
        return both[both.image.argsort(kind="stable")]

    def ranks(self) -> Ints:
        """Each row's place among those of its image, from 0 for the best."""
        order, ranks = best_first(self.score, self.image), np.empty(len(self), np.intp)
        ranks[order] = ranks_in_groups(self.image[order])
        return ranks

    def best_of_each_image(self, most: int | Ints) -> CocoResults:
        """`most` is one number, or one for each image."""
        return self[self.ranks() < (most if isinstance(most, int) else most[self.image])]

    def above(self, class_conf: Sequence[float]) -> CocoResults:
        """The rows above their class's confidence. NMS's own float32 scores are then rounded."""
        kept = self[self.score > np.array(class_conf, self.score.dtype)[self.class_id]]
        if self.score.dtype == np.float64:
            return kept
        return replace(kept, score=kept.score.astype(np.float64).round(SCORE_DECIMALS))

    def of_images(self, images: Ints) -> CocoResults:
        """The rows of these images, which are numbered anew. One may be taken several times."""
        first, after = (self.image.searchsorted(images, side) for side in ("left", "right"))
        image = np.repeat(np.arange(len(images), dtype=np.int32), after - first)
        return replace(self[first[image] + ranks_in_groups(image)], image=image)

    def in_file_order(self) -> Ints:
        return np.arange(len(self)) if self.position is None else self.position.argsort()

    def by_score(self) -> Ints:
        """The rows, best first. Ties keep the file's order."""
        rows = self.in_file_order()
        return rows[best_first(self.score[rows])]

    def slices(self, images: int, step: int = 1) -> list[slice]:
        """The rows of each image, or of each `step` images."""
        firsts = np.arange(0, images + step, step, dtype=np.int32)
        edges = self.image.searchsorted(firsts).tolist()
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    def per_image(self, images: int) -> list[Detections]:
        joined = Detections(self.xyxy, self.score, self.class_id)
        return [joined[rows] for rows in self.slices(images)]
