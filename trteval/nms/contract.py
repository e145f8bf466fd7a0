"""What comes out of NMS, on any device."""

from dataclasses import dataclass
from typing import NamedTuple

from trteval.boxes import Detections
from trteval.settings.nms import NmsSettings
from trteval.system import input_limits

MOST_CLASSES = input_limits.CLASSES.most  # a graph's own class number beyond it counts as NaN


@dataclass(frozen=True)
class NmsCounts:
    """`walked` candidates were looked at; `nonfinite` anchors were dropped for NaN or infinity."""

    kept: int
    candidates: int
    walked: int
    nonfinite: int

    def reached_max_det(self, settings: NmsSettings) -> bool:
        """The method `and` drops boxes after the cap, so the candidates left over count too."""
        available = min(self.candidates, settings.max_candidates)
        return self.kept == settings.max_det or self.walked < available


class Kept(NamedTuple):
    """One image's float32 detections on the canvas, best first, with the model's class ids."""

    detections: Detections
    counts: NmsCounts
