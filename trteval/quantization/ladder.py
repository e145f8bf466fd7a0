"""The INT8 recipes that a search tried. `accept --optimize` stores them as `ladder.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trteval.estimates import Estimate
from trteval.system.json_files import read_versioned

FORMAT, VERSION = "trteval.ladder", 1


@dataclass(frozen=True, kw_only=True)
class Rung:
    """One INT8 recipe. Times and speed-ups are against FP16, and `drop` is in COCO AP.

    `harm` is from the calibration images and `drop` from the tuning set, never from the test set.
    """

    name: str
    status: Literal["chosen", "kept", "not faster", "error"]
    int8_share: float
    borders: int
    float_layers: list[str]
    estimated_time: float
    harm: float | None = None
    drop: float | None = None
    speed_up: Estimate | None = None
    error: str | None = None

    @property
    def speed(self) -> float:
        return self.speed_up.value if self.speed_up else 1 / self.estimated_time


@dataclass(frozen=True, kw_only=True)
class Ladder:
    """The boldest recipe is first. `outcome` says which won, and why.

    The estimates are `corrected` when the device's profile of each layer went into them.
    `keep_float` has the patterns of the layers that this device compiled wrongly in INT8.
    """

    format: str = FORMAT
    version: int = VERSION
    ranked_by: Literal["measurement", "estimate"]
    corrected: bool
    rungs: list[Rung]
    outcome: str
    tuning_images: list[str] = field(default_factory=list)
    keep_float: list[str] = field(default_factory=list)

    @property
    def chosen(self) -> Rung | None:
        return next((rung for rung in self.rungs if rung.status == "chosen"), None)


def read_ladder(path: Path) -> Ladder:
    return read_versioned(path, Ladder, FORMAT, VERSION)
