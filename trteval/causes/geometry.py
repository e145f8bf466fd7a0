"""Find the mistake that turns the reference's boxes into the candidate's."""

from dataclasses import replace

import numpy as np

from trteval.boxes import Floats, Ints, best_partners, xyxy_to_xywh
from trteval.causes.box_mistakes import FIXES, MISTAKES, Frames, Mistake
from trteval.causes.case import Case, Cause, Finding, is_beyond_chance
from trteval.data.predictions.results import CocoResults
from trteval.system.grouping import best_in_groups

_IMAGES = 500  # enough for a fit
_LEAST_GAIN, _LEAST_SHARE = 0.005, 0.1  # of the mean IoU, and of what that lacks
_GOOD_FIT = 0.7  # the median IoU that a mistake must reach
_AS_GOOD = 0.03  # the share of the best fit's gain that an earlier, simpler mistake may lack


class _Fitter:
    """A box that moved far no longer overlaps its partner, so the first pairs go by score."""

    def __init__(self, case: Case) -> None:
        objects = case.objects[case.objects.image % (len(case.sizes) // _IMAGES + 1) == 0]
        counts = case.count(objects)
        self.case, self.objects = case, objects
        self.pool = case.candidate.best_of_each_image(np.where(counts, 3 * counts + 3, 0))
        self.frames = Frames.of(case.sizes[objects.image], case.canvas)
        ends = np.tile(case.sizes[self.pool.image], 2)
        self.is_clipped = bool((abs(self.pool.xyxy - ends / 2) <= ends / 2 + 1).all())
        self.first_pairs = np.hstack([self._leaders(by_class) for by_class in (False, True)])

    def overlap(self, xyxy: Floats) -> tuple[Ints, Floats]:
        """Each object's closest partner and their IoU, had the objects been at `xyxy`."""
        if self.is_clipped:
            xyxy = xyxy.clip(0, np.tile(self.frames.size, 2))
        return best_partners(xyxy, self.pool.xyxy, (self.objects.image, self.pool.image))

    def fit(self, mistake: Mistake) -> tuple[Floats, Floats]:
        """Its parameters, and each object's IoU with them."""
        values: Floats = np.zeros(len(mistake.parameters))
        boxes = self.objects.xyxy
        effects = [
            mistake.warp(self.frames, one).apply(boxes) - boxes for one in np.eye(len(values))
        ]
        row, other = self.first_pairs
        for _ in range(3 if effects else 1):
            if effects:
                values = self._regress(np.stack(effects, -1)[row], row, other)
            partner, iou = self.overlap(mistake.warp(self.frames, values).apply(boxes))
            other = partner[row := np.flatnonzero(iou > 0.5)]
        return values, iou

    def _leaders(self, by_class: bool) -> Ints:
        """The rows of the best object and the best detection, of each image or each class in it."""
        sides = self.objects, self.pool
        groups = [one.image.astype(np.int64) << 32 | one.class_id * by_class for one in sides]
        ours, theirs = (best_in_groups(g, one.score) for g, one in zip(groups, sides, strict=True))
        _, first, second = np.intersect1d(groups[0][ours], groups[1][theirs], return_indices=True)
        return np.array([ours[first], theirs[second]])

    def _regress(self, effects: Floats, row: Ints, other: Ints) -> Floats:
        """By least absolute error, so that wrong pairs count for little. Large boxes vary more."""
        before, after, image = self.objects.xyxy[row], self.pool.xyxy[other], self.pool.image[other]
        free = ~(self.case.at_the_edge(before, image) | self.case.at_the_edge(after, image))
        scale = 1 / (np.tile(self.objects.xywh[row, 2:], 2)[free] + 30)
        effects, moved = effects[free] * scale[:, None], (after - before)[free] * scale
        weights = np.ones(len(moved))
        for _ in range(25):
            weighted = effects.T * weights
            values = np.linalg.lstsq(weighted @ effects, weighted @ moved, rcond=None)[0]
            weights = 1 / np.maximum(abs(moved - effects @ values), 1e-4)
        return np.asarray(values)


def find_moved_boxes(case: Case) -> Finding | None:
    if not len((fitter := _Fitter(case)).objects):
        return None
    before = fitter.overlap(fitter.objects.xyxy)[1]
    if before.mean() > 1 - _LEAST_GAIN:
        return None
    fits = [(mistake, *fitter.fit(mistake)) for mistake in MISTAKES]
    gain = max(after.mean() for *_, after in fits) - before.mean()
    if gain < max(_LEAST_GAIN, _LEAST_SHARE * (1 - before.mean())):
        return None
    enough = before.mean() + gain * (1 - _AS_GOOD)
    mistake, values, after = next(fit for fit in fits if fit[2].mean() >= enough)
    if np.median(after) < _GOOD_FIT or not is_beyond_chance(after - before, fitter.objects.image):
        return None

    def undo(rows: CocoResults) -> CocoResults:
        frames = Frames.of(case.sizes[rows.image], case.canvas)
        xyxy = mistake.warp(frames, values).undo(rows.xyxy).clip(0, np.tile(frames.size, 2))
        return replace(rows, xywh=xyxy_to_xywh(xyxy))

    named = dict(zip(mistake.parameters, (values.round(4) + 0).tolist(), strict=True))
    evidence = (
        f"{mistake.evidence.format(**named)}. Allowing for that, the mean IoU with "
        f"{len(before):,} of the reference's boxes rises from {before.mean():.2f} to "
        f"{after.mean():.2f}."
    )
    return Finding(Cause(mistake.name, evidence, FIXES[mistake.name], values=named), undo)
