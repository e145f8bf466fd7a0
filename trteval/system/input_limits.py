"""The largest inputs that trteval takes. Each is well above real use; docs/inputs.md lists them."""

from dataclasses import dataclass

from trteval.errors import InputError


@dataclass(frozen=True)
class InputLimit:
    most: int
    unit: str

    def check(self, number: int, where: object) -> None:
        if number > self.most:
            raise InputError(f"{where}: it has {number:,} {self.unit}; the limit is {self.most:,}.")


FILE_BYTES = InputLimit(4_000_000_000, "bytes")
IMAGE_BYTES = InputLimit(1_000_000_000, "bytes")
LIST_BYTES = InputLimit(200_000_000, "bytes")
LABEL_BYTES = InputLimit(20_000_000, "bytes")
YAML_BYTES = InputLimit(500_000, "bytes")
PIXELS = InputLimit(250_000_000, "pixels")
NESTING = InputLimit(64, "levels of nesting")
YAML_VALUES = InputLimit(50_000, "values, counting those that aliases repeat")
CLASSES = InputLimit(5_000, "classes")
LABELS = InputLimit(10_000, "labels in one image")
DETECTIONS = InputLimit(30_000, "detections in one image")
FARTHEST_PIXEL = 1e9  # a larger coordinate means a damaged file, and could overflow
