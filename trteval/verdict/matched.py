"""Each run's matches and resampled AP, kept so that a later comparison need not repeat them."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from trteval.boxes import Floats, Ints
from trteval.metrics.caps import ap_cap
from trteval.metrics.deployed import Tally, tally
from trteval.metrics.matching import SIZES, Matches, match, pooled
from trteval.metrics.weighted import weighted_ap
from trteval.run.folder import DETECTIONS, TRUTH, RunData
from trteval.system.files import sha256_of
from trteval.verdict.pair import RunPair


class Matched(NamedTuple):
    """One run's scored and deployed detections in one view, against the labels."""

    scored: Matches
    deployed: Tally

    @classmethod
    def of(cls, data: RunData) -> "Matched":
        scored = match(data.dataset, data.results, ap_cap(data.dataset))
        return cls(scored, tally(data.dataset, data.deployed))


@dataclass(eq=False)
class MatchedRun:
    """`views` are those that have been matched so far, from the untouched images on."""

    weights: Ints
    views: list[Matched] = field(default_factory=list)
    _ap: dict[tuple[int, str, bool], Floats] = field(default_factory=dict)

    def ap(self, views: int, resampled: Collection[str] = SIZES) -> dict[str, Floats]:
        """`weighted_ap` of the first views together, by size. The rest are not `resampled`."""
        keys = {size: (views, size, size in resampled) for size in SIZES}
        if missing := [key for key in keys.values() if key not in self._ap]:
            matches = pooled([view.scored for view in self.views[:views]])
            for key in missing:
                weights = self.weights if key[2] else self.weights[:1]
                self._ap[key] = weighted_ap(matches, weights, key[1])
        return {size: self._ap[key] for size, key in keys.items()}


class MatchCache:
    """Holds the latest reference and the latest candidate, so no more than one comparison does."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[Hashable, MatchedRun]] = {}

    def of(self, pair: RunPair, weights: Ints) -> list[MatchedRun]:
        """The reference's and the candidate's."""
        filtered_by = pair.runs[1].record.settings.deployed if pair.is_mixed else None
        for side, run in enumerate(pair.runs):
            files = run.folder, run.record.files[DETECTIONS], run.record.files[TRUTH]
            images = pair.shared[side].tobytes(), sha256_of(weights.tobytes())
            key = files, images, repr(pair.points[side]), filtered_by
            if side not in self._latest or self._latest[side][0] != key:
                self._latest[side] = key, MatchedRun(weights)
        return [self._latest[side][1] for side in (0, 1)]
