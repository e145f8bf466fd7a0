"""The most that trteval takes of each thing. Each is well above real use, and in docs/inputs.md."""

from dataclasses import dataclass

from trteval.errors import InputError


@dataclass(frozen=True)
class Ceiling:
    most: int
    unit: str

    def check(self, number: int, where: object) -> None:
        if number > self.most:
            raise InputError(f"{where}: it has {number:,} {self.unit}; the limit is {self.most:,}.")


FILE_BYTES = Ceiling(4_000_000_000, "bytes")
IMAGE_BYTES = Ceiling(1_000_000_000, "bytes")
LIST_BYTES = Ceiling(200_000_000, "bytes")
LABEL_BYTES = Ceiling(20_000_000, "bytes")
YAML_BYTES = Ceiling(500_000, "bytes")
PIXELS = Ceiling(250_000_000, "pixels")
NESTING = Ceiling(64, "levels of nesting")
YAML_VALUES = Ceiling(50_000, "values, counting those that aliases repeat")
CLASSES = Ceiling(5_000, "classes")
LABELS = Ceiling(10_000, "labels in one image")
DETECTIONS = Ceiling(30_000, "detections in one image")
FARTHEST_PIXEL = 1e9  # a coordinate past this is damage, and its square could overflow
