"""What goes into NMS and what comes out, on any device."""

from dataclasses import dataclass
from typing import NamedTuple

from trteval import ceilings
from trteval.boxes import Detections
from trteval.errors import InputError

METHODS = ("hard", "merge", "and", "diou", "soft")
OTHER_NAMES_FOR_HARD = ("or", "vision", "batched")
FULL_CURVE_CONF = 0.01  # a confidence above this cuts the precision-recall curves short
IN_GRAPH = "graph"  # the method of a model that does its own NMS


@dataclass(frozen=True)
class NmsSettings:
    """The defaults are those of YOLOv5's validation."""

    conf: float = 0.001
    iou: float = 0.65
    max_det: int = 300
    max_candidates: int = 30_000
    class_agnostic: bool = False
    multi_label: bool = True
    method: str = "hard"

    def __post_init__(self) -> None:
        for option, value in (("--conf", self.conf), ("--iou", self.iou)):
            if not 0 <= value <= 1:
                raise InputError(f"{option} must be between 0 and 1, not {value}.")
        for option, value in (
            ("--max-det", self.max_det),
            ("--max-candidates", self.max_candidates),
        ):
            if value < 1:
                raise InputError(f"{option} must be at least 1, not {value}.")
        if self.max_det > ceilings.DETECTIONS.most:
            raise InputError(f"--max-det may be at most {ceilings.DETECTIONS.most:,}.")

    def in_graph(self) -> "NmsSettings":
        """What is left to do after a graph's own NMS: the confidence and the cap."""
        return NmsSettings(self.conf, iou=1, max_det=self.max_det, method=IN_GRAPH)


DEPLOYED = NmsSettings(conf=0.25, iou=0.45, multi_label=False)


@dataclass(frozen=True)
class NmsCounts:
    """`walked` candidates were looked at; `nonfinite` anchors were dropped for NaN or infinity."""

    kept: int
    candidates: int
    walked: int
    nonfinite: int

    def reached_max_det(self, settings: NmsSettings) -> bool:
        """The method `and` drops boxes after the cap, so then only the short walk shows it."""
        available = min(self.candidates, settings.max_candidates)
        return self.kept == settings.max_det or self.walked < available


class Kept(NamedTuple):
    """One image's float32 detections on the canvas, best first, with the model's class ids."""

    detections: Detections
    counts: NmsCounts
