"""The schema of `verdict.json`, which travels with the files that it is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trteval.acceptance.record import Outcome
from trteval.backends.base import BackendInfo
from trteval.run.bench import Board
from trteval.settings.nms import OperatingPoint
from trteval.system.files import sha256_of
from trteval.system.json_files import read_versioned, to_json

FORMAT, VERSION = "trteval.verdict", 1
VERDICT = "verdict.json"


@dataclass(frozen=True, kw_only=True)
class ShippedVerdict:
    """`limits` are as in a limits file. `ap_change` is the untouched images', against FP32.

    `labels_sha256` covers the labels and the classes that it was tested on.
    """

    format: str = FORMAT
    version: int = VERSION
    created: str
    verdict: Outcome
    reasons: list[str]
    file: str
    sha256: str
    classes: list[str]
    data: str
    labels_sha256: str = ""
    thresholds: OperatingPoint
    limits: dict[str, Any]
    ap_change: float | None
    backend: BackendInfo
    board: Board


def scope_sha256(labels_sha256: str, scope: Sequence[str]) -> str:
    return sha256_of(to_json([labels_sha256, sorted(scope)]))


def read_verdict(folder: Path) -> ShippedVerdict:
    return read_versioned(folder / VERDICT, ShippedVerdict, FORMAT, VERSION)
