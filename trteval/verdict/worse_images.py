"""The images on which the candidate's deployed detections are worse than the reference's."""

from dataclasses import dataclass

import numpy as np

from trteval.data.dataset import Dataset, ImageId
from trteval.metrics.deployed import Tally
from trteval.verdict.agreement import Sums


@dataclass(frozen=True)
class WorseImage:
    """`changes` counts the further `missed` and `false` objects, either of which may be negative.

    Without labels, it counts those that are `lost`, `new` and `reclassified`.
    """

    id: ImageId
    file: str
    changes: dict[str, int]

    def __str__(self) -> str:
        return ", ".join(f"{number:+} {name}" for name, number in self.changes.items() if number)


def worse_images(dataset: Dataset, sums: Sums, tallies: list[Tally]) -> list[WorseImage]:
    """All of them, the worst first. `tallies` are the two runs', if there are labels."""
    counts = {name: getattr(sums, name) for name in ("lost", "new", "reclassified")}
    if tallies:
        before, after = (one.count() for one in tallies)
        false = (after.found - after.true) - (before.found - before.true)
        counts = {"missed": before.true - after.true, "false": false}
    worse = np.sum(list(counts.values()), 0)
    rows = np.argsort(-worse, kind="stable")[: (worse > 0).sum()].tolist()
    return [
        WorseImage(one.id, one.file, {name: int(each[n]) for name, each in counts.items()})
        for n, one in zip(rows, dataset.of_images(rows).samples, strict=True)
    ]
