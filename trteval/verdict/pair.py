"""Two runs made ready to compare: on the same images, and each at the thresholds to be judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trteval.boxes import Bools, Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.metrics.sweep import conf_for_count, conf_grid
from trteval.run.deployed import deployable, deployed_at, lowest_conf
from trteval.run.folder import Run, RunData, filter_deployed, load_data, load_view
from trteval.settings.nms import OperatingPoint
from trteval.settings.verdict import Pairing
from trteval.verdict.comparable import require_comparable
from trteval.verdict.limits import Limits


@dataclass(frozen=True, eq=False)
class RunPair:
    """Each tuple has the reference's and then the candidate's. `shared` picks their images."""

    runs: tuple[Run, Run]
    stored: tuple[RunData, RunData]
    shared: tuple[Ints, Ints]
    points: tuple[OperatingPoint, OperatingPoint]

    @classmethod
    def of(cls, reference: Run, candidate: Run, common_images: bool = False) -> "RunPair":
        """Each at its own thresholds."""
        before, after = load_data(reference), load_data(candidate)
        if not (reference.record.labelled or candidate.record.labelled):
            after = after if candidate.record.model else _with_classes(after, before.dataset)
            before = before if reference.record.model else _with_classes(before, after.dataset)
        shared: tuple[Ints, Ints] = np.arange(len(before.images)), np.arange(len(after.images))
        if common_images:
            shared = shared_images(before.dataset, after.dataset)
        points = (
            reference.record.settings.operating_point,
            candidate.record.settings.operating_point,
        )
        return cls((reference, candidate), (before, after), shared, points)

    @property
    def views(self) -> int:
        return min(run.record.settings.views for run in self.runs)

    @property
    def is_partial(self) -> bool:
        return any(
            len(rows) < len(one.images) for rows, one in zip(self.shared, self.stored, strict=True)
        )

    @cached_property
    def is_mixed(self) -> bool:
        """Whether just one was scored from a file. Both then filter their scored detections.

        A file with no score below its deployed confidence is deployed output, and is taken as such.
        """
        has_faint = [
            one.results.score.min(initial=1) < run.record.settings.deployed.conf
            for one, run in zip(self.stored, self.runs, strict=True)
            if not run.record.model
        ]
        return has_faint == [True]

    @cached_property
    def untouched(self) -> tuple[RunData, RunData]:
        return self._side(0, 0), self._side(1, 0)

    def view(self, number: int) -> tuple[RunData, RunData]:
        return (self._side(0, number), self._side(1, number)) if number else self.untouched

    def _side(self, side: int, view: int) -> RunData:
        run, point = self.runs[side], self.points[side]
        data = load_view(run, self.stored[side], view).of_images(self.shared[side])
        if self.is_mixed:
            nms = self.runs[1].record.settings.deployed
            kept = filter_deployed(data.results, nms, point, data.dataset.names)
            return replace(data, deployed=kept)
        return replace(data, deployed=deployed_at(run, data, point))

    def candidate_sweep(self) -> tuple[CocoResults, Floats]:
        """The candidate's deployed detections at the lowest of the confidences that it can take."""
        run, near = self.runs[1], [self.points[0].conf, *self.points[0].class_conf.values()]
        if self.is_mixed or not run.record.model:
            lowest = replace(self, points=(self.points[0], OperatingPoint(0, self.points[1].iou)))
            return lowest._side(1, 0).deployed, conf_grid(0, near)
        rows = deployable(run, self.stored[1]).of_images(self.shared[1])
        return rows, conf_grid(lowest_conf(run), near)


def pair_runs(
    reference: Run, candidate: Run, how: Pairing, limits: Limits
) -> tuple[RunPair, list[str]]:
    """Also gives warnings. Raises InputError for runs that are not comparable."""
    pair = RunPair.of(reference, candidate, how.common_images)
    before, after = (
        one.of_images(rows) for one, rows in zip(pair.stored, pair.shared, strict=True)
    )
    warnings = require_comparable(pair.runs, (before, after), how.any_settings)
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
    point = _matched(pair) if how.match_conf else point
    if point != pair.points[0] and not how.moves_conf:
        warnings.append(
            "The runs have different deployed thresholds, and each is judged at its own. That "
            "affects precision, recall and agreement, but not AP."
        )
    if pair.is_partial:
        warnings.append(
            f"This result is partial: it covers the {len(before.images):,} images that the runs "
            f"share, of the reference's {reference.record.images:,} and the candidate's "
            f"{candidate.record.images:,}."
        )
    return replace(pair, points=(pair.points[0], point)), warnings


def _with_classes(scored: RunData, other: Dataset) -> RunData:
    """A file names or numbers only the classes that it detected. Give it the other run's list."""
    place = {str(n): n for n in range(len(other.names))} | {
        name: n for n, name in enumerate(other.names)
    }
    if not set(scored.dataset.names) <= place.keys():
        return scored
    table = np.array([place[name] for name in scored.dataset.names], np.int32)
    results, deployed = (
        replace(rows, class_id=table[rows.class_id]) for rows in (scored.results, scored.deployed)
    )
    dataset = replace(scored.dataset, categories=other.categories)
    return replace(scored, dataset=dataset, results=results, deployed=deployed)


def shared_images(one: Dataset, other: Dataset) -> tuple[Ints, Ints]:
    """The positions in each of the images whose ids both have."""
    places = {str(sample.id): place for place, sample in enumerate(other.samples)}
    both = [(n, places[str(s.id)]) for n, s in enumerate(one.samples) if str(s.id) in places]
    if not both:
        raise InputError("--common-images: the two runs have no image id in common.")
    first, second = np.array(both).T
    return first, second


def _matched(pair: RunPair) -> OperatingPoint:
    """The confidences at which the candidate has as many deployed detections as the reference."""
    reference, (rows, grid) = pair.untouched[0], pair.candidate_sweep()
    point, names = pair.points[0], np.array(reference.dataset.names)

    def matched(classes: Bools, near: float) -> float:
        wanted = int(classes[reference.deployed.class_id].sum())
        return conf_for_count(rows.score[classes[rows.class_id]], wanted, grid, near)

    return OperatingPoint(
        matched(~np.isin(names, list(point.class_conf)), point.conf),
        pair.points[1].iou,
        {name: matched(names == name, conf) for name, conf in point.class_conf.items()},
    )
