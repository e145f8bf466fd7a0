"""Work out all the figures on which a pair of runs is judged, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Floats, Ints
from trteval.data.dataset import Dataset
from trteval.estimates import Change
from trteval.metrics.deployed import DeployedFigures, DeployedMetrics
from trteval.progress import Progress
from trteval.settings.verdict import Resampling
from trteval.system.results import ClassRows
from trteval.verdict.accuracy import Delta, measure_delta, surest_loss_first
from trteval.verdict.agreement import Agreement, Sums, agreement, sum_by_image
from trteval.verdict.bootstrap import (
    draw_weights,
    for_images,
    image_groups,
    invalid_interval_reason,
)
from trteval.verdict.looks import Look
from trteval.verdict.matched import MatchCache, Matched, MatchedRun
from trteval.verdict.measures import Subject
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage, worse_images


@dataclass(frozen=True, kw_only=True)
class Figures:
    """`units` counts the images or groups that are resampled. Accuracy is absent without labels.

    `deployed` has the reference's figures and the candidate's, and `resampled_changes` the change
    in AP in each resample.
    """

    resampling: Resampling
    units: int
    agreement: Agreement
    worse_images: list[WorseImage]
    all_classes: Subject
    classes: list[Subject]
    delta: Delta
    untouched: Change | None
    resampled_changes: Floats
    deployed: tuple[DeployedMetrics | None, DeployedMetrics | None]


def measure_figures(
    pair: RunPair, look: Look, resampling: Resampling, cache: MatchCache, progress: Progress
) -> Figures:
    dataset = pair.untouched[0].dataset
    resampling = for_images(resampling, dataset)
    at_look = replace(resampling, confidence=look.confidence)
    groups = image_groups([sample.file for sample in dataset.samples], resampling.group_by)
    units = int(groups.max()) + 1
    weights = draw_weights(resampling, groups)
    matched = cache.of(pair, weights) if dataset.label_counts().any() else []
    sums = _match_views(pair, look.views, matched, progress)
    tallies = [run.views[0].deployed for run in matched]
    figures = Figures(
        resampling=resampling,
        units=units,
        agreement=agreement(sums, weights, look.confidence),
        worse_images=worse_images(dataset, sums[0], tallies),
        all_classes=Subject(invalid_interval_reason=invalid_interval_reason(at_look, units)),
        classes=[],
        delta=Delta(),
        untouched=None,
        resampled_changes=np.empty(0),
        deployed=(None, None),
    )
    if not matched:
        return figures

    delta, untouched, changes = measure_delta(dataset, matched, *look, progress)
    reference, candidate = (
        tally.metrics(dataset.names, point.by_class(dataset.names))
        for tally, point in zip(tallies, pair.points, strict=True)
    )
    invalid = _invalid_intervals(dataset, groups, at_look)
    return replace(
        figures,
        all_classes=replace(figures.all_classes, changes=delta, deployed=candidate),
        classes=list(_classes(delta, candidate, invalid)),
        delta=replace(delta, per_class=ClassRows(surest_loss_first(delta.per_class, invalid))),
        untouched=untouched,
        resampled_changes=changes,
        deployed=(reference, candidate),
    )


def _match_views(
    pair: RunPair, views: int, matched: list[MatchedRun], progress: Progress
) -> list[Sums]:
    """Sum each view's agreement, and add the matches that are missing. One view is held at once."""
    sums = []
    for number in range(views):
        progress("Matching detections", number, views)
        both = pair.view(number)
        sums.append(sum_by_image(*both))
        for run, data in zip(matched, both, strict=False):
            if len(run.views) == number:
                run.views.append(Matched.of(data))
    return sums


def _invalid_intervals(dataset: Dataset, groups: Ints, resampling: Resampling) -> dict[str, str]:
    """Say for each class why its interval is not valid. The text is empty where it is."""
    seen = np.zeros((len(dataset.names), groups.max() + 1), bool)
    labels, image = dataset.joined_labels()
    seen[labels.class_id[~labels.crowd], groups[image[~labels.crowd]]] = True
    # Of two classes with one name, the rarer comes last and decides.
    counts = sorted(zip(seen.sum(1).tolist(), dataset.names, strict=True), reverse=True)
    return {name: invalid_interval_reason(resampling, units) for units, name in counts}


def _classes(
    delta: Delta, candidate: DeployedMetrics, invalid: dict[str, str]
) -> Iterator[Subject]:
    """List every class of the dataset. `delta` must still be in the dataset's order."""
    never_seen = DeployedFigures(None, None, false_positives_per_image=0.0)
    for name, reason in invalid.items():
        changes = (row for row in delta.per_class if row.name == name)
        rows: list[DeployedFigures] = [row for row in candidate.per_class if row.name == name]
        for row in rows or [never_seen]:  # two classes may share a name
            yield Subject(name, next(changes, None) if row.labels else None, row, reason)
