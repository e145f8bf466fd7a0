"""Measure and judge parts of the data, each with its own interval."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from trteval.data.slices import rows_of, split_by
from trteval.verdict.assessment import Assessor
from trteval.verdict.checks import Check
from trteval.verdict.comparison import SliceChange
from trteval.verdict.doubts import check_sample
from trteval.verdict.limits import Limits
from trteval.verdict.pair import RunPair


class Part(NamedTuple):
    name: str
    pair: RunPair
    limits: Limits


def slices_of(pair: RunPair, limits: Limits, slice_by: str | None = None) -> list[Part]:
    """List the limits' slices, and then those of --slice-by, which have no limits."""
    # Earlier runs did not keep their images' fields.
    datasets = (data.dataset for data in pair.untouched)
    dataset = max(datasets, key=lambda one: any(sample.fields for sample in one.samples))
    named = [
        Part(name, pair.part(rows_of(name, one, dataset), one.heights), one.limits)
        for name, one in limits.slices.items()
    ]
    split = split_by(slice_by, dataset) if slice_by else ()
    return [*named, *(Part(name, pair.part(rows), Limits()) for name, rows in split)]


def judge_slices(parts: list[Part], assessor: Assessor) -> tuple[list[SliceChange], list[Check]]:
    found = []
    every_check: list[Check] = []
    while parts:  # so that each one's detections are let go
        name, pair, limits = parts.pop(0)
        figures, _, checks = assessor.accuracy(pair, limits)
        if limits:
            every_check += in_slice(name, [*checks, *check_sample(figures, limits)])
        labels = int(pair.untouched[0].dataset.label_counts().sum())
        found.append(
            SliceChange(name, len(pair.shared[0]), labels, figures.delta, figures.agreement)
        )
    return found, every_check


def in_slice(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        yield replace(check, slice=name, reason=f"In the slice {name!r}: {check.reason}")
