"""Two runs made ready to compare: on the same images, and each at the thresholds to be judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.metrics.sweep import conf_grid
from trteval.run.deployed import deployable, deployed_at
from trteval.run.folder import Run, RunData, filter_deployed, load_data, load_view
from trteval.settings.nms import OperatingPoint


@dataclass(frozen=True, eq=False)
class RunPair:
    """Each tuple has the reference's and then the candidate's. `shared` picks their images.

    With `heights`, only objects within that range count.
    """

    runs: tuple[Run, Run]
    stored: tuple[RunData, RunData]
    shared: tuple[Ints, Ints]
    points: tuple[OperatingPoint, OperatingPoint]
    heights: tuple[float, float] | None = None

    @classmethod
    def of(cls, reference: Run, candidate: Run, common_images: bool = False) -> "RunPair":
        """Pair the runs, each at its own thresholds."""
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

    def part(self, rows: Ints, heights: tuple[float, float] | None = None) -> "RunPair":
        """Narrow the pair to some of its images, and perhaps to objects of some heights."""
        return replace(self, shared=(self.shared[0][rows], self.shared[1][rows]), heights=heights)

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
        """Whether just one run's deployed detections are estimated. Both then estimate theirs.

        They are estimated by filtering the scored ones, in a run from a file that trteval did not
        write. A file with no score below its deployed confidence is deployed output already.
        """
        has_faint = [
            one.results.score.min(initial=1) < run.record.settings.deployed.conf
            for one, run in zip(self.stored, self.runs, strict=True)
            if one.deployable is None
        ]
        return has_faint == [True]

    @cached_property
    def untouched(self) -> tuple[RunData, RunData]:
        return self._side(0, 0), self._side(1, 0)

    def view(self, number: int) -> tuple[RunData, RunData]:
        return (self._side(0, number), self._side(1, number)) if number else self.untouched

    def _side(self, side: int, view: int) -> RunData:
        run = self.runs[side]
        point = self.points[side]
        data = load_view(run, self.stored[side], view).of_images(self.shared[side])
        if self.heights:
            data = replace(data, dataset=data.dataset.of_heights(self.heights))
        if self.is_mixed:
            nms = self.runs[1].record.settings.deployed
            kept = filter_deployed(data.results, nms, point, data.dataset.names)
            return replace(data, deployed=kept)
        return replace(data, deployed=deployed_at(run, data, point))

    def candidate_sweep(self) -> tuple[CocoResults, Floats]:
        """Give the candidate's deployed detections at any confidence, and those to choose from."""
        run = self.runs[1]
        near = [self.points[0].conf, *self.points[0].class_conf.values()]
        if self.is_mixed or self.stored[1].deployable is None:
            lowest = replace(self, points=(self.points[0], OperatingPoint(0, self.points[1].iou)))
            return lowest._side(1, 0).deployed, conf_grid(0, near)
        rows = deployable(run, self.stored[1]).of_images(self.shared[1])
        return rows, conf_grid(run.record.settings.deployable_conf, near)


def _with_classes(scored: RunData, other: Dataset) -> RunData:
    """Give a scored file the other run's classes, since it lists only those that it detected."""
    place = {str(n): n for n in range(len(other.names))} | {
        name: n for n, name in enumerate(other.names)
    }
    if not set(scored.dataset.names) <= place.keys():
        return scored
    table = np.array([place[name] for name in scored.dataset.names], np.int32)

    def renumbered(rows: CocoResults) -> CocoResults:
        return replace(rows, class_id=table[rows.class_id])

    return replace(
        scored,
        dataset=replace(scored.dataset, categories=other.categories),
        results=renumbered(scored.results),
        deployed=renumbered(scored.deployed),
        deployable=None if scored.deployable is None else renumbered(scored.deployable),
    )


def shared_images(one: Dataset, other: Dataset) -> tuple[Ints, Ints]:
    """Find the images whose ids both datasets have, as positions in each."""
    places = {str(sample.id): place for place, sample in enumerate(other.samples)}
    both = [(n, places[str(s.id)]) for n, s in enumerate(one.samples) if str(s.id) in places]
    if not both:
        raise InputError("--common-images: the two runs have no image id in common.")
    first, second = np.array(both).T
    return first, second
