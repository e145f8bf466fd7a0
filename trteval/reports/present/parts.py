"""Phrases that several presenters share."""

from collections.abc import Mapping
from pathlib import Path

from trteval.estimates import Estimate
from trteval.model.detector import Precision


def precisions(counts: Mapping[Precision, int]) -> str:
    return " + ".join(f"{number} {name.upper()}" for name, number in counts.items()) or "no"


def precision_name(precision: str | None) -> str:
    return precision.upper() if precision else "precision unknown"


def with_size(path: Path) -> str:
    """Name a file, with its size if it is still there."""
    return f"{path}, {path.stat().st_size / 1e6:.1f} MB" if path.is_file() else str(path)


def value_and_interval(found: Estimate, signed: bool = True) -> tuple[str, str]:
    """Write an estimate as two cells, in points or per cent."""
    form = "+.2f" if signed else ".2f"
    value, low, high = (format(one * 100, form) for one in (found.value, found.low, found.high))
    return value, f"{low} to {high}" if found.has_interval else ""


def under_one_name(name: str, lines: list[str]) -> list[tuple[str, str]]:
    """Make rows of facts, of which only the first shows the name."""
    return [("" if number else name, line) for number, line in enumerate(lines)]
