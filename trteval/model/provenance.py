"""What a converted model was made from. It travels in the ONNX's metadata and in manifests."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trteval.json_files import decode_versioned

FORMAT, VERSION = "trteval.conversion", 1
METADATA_KEY = "trteval"


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Images are known by `fingerprints`, so that a later run can tell which it has in common."""

    format: str = FORMAT
    version: int = VERSION
    source_sha256: str
    calibration_images: list[str] = field(default_factory=list)
    tuning_images: list[str] = field(default_factory=list)
    unfitted: bool = False  # an INT8 graph whose calibration images had gone

    def to_text(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def from_text(text: str, path: Path) -> "Provenance":
        return decode_versioned(text, path, Provenance, FORMAT, VERSION)


def fingerprints(sha256s: Iterable[str]) -> list[str]:
    return [sha256[:16] for sha256 in sha256s]
