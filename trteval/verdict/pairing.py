"""Pair two runs as the options and the limits say: on which images, and at which thresholds."""

from dataclasses import replace

import numpy as np

from trteval.boxes import Bools
from trteval.metrics.sweep import conf_for_count
from trteval.run.folder import Run
from trteval.settings.nms import OperatingPoint
from trteval.settings.verdict import Pairing
from trteval.verdict.comparable import Setup, comparison_notes, require_comparable
from trteval.verdict.limits import Limits
from trteval.verdict.pair import RunPair


class ConfMatcher:
    """Finds the confidence at which the candidate has as many detections as the reference.

    Matching the number of deployed detections needs no labels, and so cannot fit their noise.
    """

    def __init__(self, pair: RunPair) -> None:
        self.wanted = pair.untouched[0].deployed
        self.rows, self.grid = pair.candidate_sweep()
        self._points = pair.points
        self._names = np.array(pair.untouched[0].dataset.names)
        self._all_images = np.ones(len(pair.shared[0]), bool)

    def conf(self, images: Bools, name: str | None) -> float:
        """Match on these images, for one class or for all without their own confidence."""
        point = self._points[0]
        if name is None:
            classes = ~np.isin(self._names, list(point.class_conf))
        else:
            classes = self._names == name
        wanted, found = (
            images[rows.image] & classes[rows.class_id] for rows in (self.wanted, self.rows)
        )
        near = point.conf if name is None else point.class_conf.get(name, point.conf)
        return conf_for_count(self.rows.score[found], int(wanted.sum()), self.grid, near)

    def point(self) -> OperatingPoint:
        """Match each of the reference's confidences, on all the images."""
        class_conf = {
            name: self.conf(self._all_images, name) for name in self._points[0].class_conf
        }
        return OperatingPoint(self.conf(self._all_images, None), self._points[1].iou, class_conf)


def pair_runs(
    reference: Run, candidate: Run, how: Pairing, limits: Limits
) -> tuple[RunPair, list[str]]:
    """Pair two runs as the options and the limits say, and list the warnings about that.

    Raises InputError for runs that are not comparable.
    """
    pair = RunPair.of(reference, candidate, how.common_images)
    first, second = (
        Setup.of(run, data.of_images(rows))
        for run, data, rows in zip(pair.runs, pair.stored, pair.shared, strict=True)
    )
    warnings = require_comparable(first, second, how.any_settings)
    warnings += comparison_notes(reference.record, candidate.record)
    own = pair.points
    pair = replace(pair, points=(limits.pinned(own[0]), limits.pinned(own[1])))
    for role, run, was, now in zip(
        ("reference", "candidate"), pair.runs, own, pair.points, strict=True
    ):
        if now != was:
            warnings.append(
                f"The {role} was made at {run.record.settings.deployment}. It is judged at the "
                "thresholds that the limits pin."
            )
    point = limits.for_candidate(own[1], how)
    point = ConfMatcher(pair).point() if how.match_conf else point
    if point != pair.points[0] and not how.moves_conf:
        warnings.append(
            "The runs have different deployed thresholds, and each is judged at its own. That "
            "affects precision, recall and agreement, but not AP."
        )
    if pair.is_partial:
        warnings.append(
            f"This result is partial: it covers the {len(first.sha256s):,} images that the runs "
            f"share, of the reference's {reference.record.images:,} and the candidate's "
            f"{candidate.record.images:,}."
        )
    return replace(pair, points=(pair.points[0], point)), warnings
