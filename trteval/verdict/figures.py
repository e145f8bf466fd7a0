"""Work out all the figures on which a pair of runs is judged, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Bools, Floats, Ints
from trteval.data.dataset import Dataset
from trteval.estimates import Change, Estimate
from trteval.metrics.deployed import DeployedFigures, DeployedMetrics, Tally, tally
from trteval.progress import Progress
from trteval.run.folder import RunData
from trteval.settings.verdict import Resampling
from trteval.system.results import ClassRows
from trteval.verdict.accuracy import Delta, measure_delta, surest_loss_first
from trteval.verdict.agreement import Agreement, Sums, agreement, pair_up, sum_by_image
from trteval.verdict.bootstrap import (
    draw_weights,
    group_images,
    invalid_interval_reason,
    widened,
)
from trteval.verdict.guards import Survival
from trteval.verdict.looks import Look
from trteval.verdict.matched import MatchCache, Matched, MatchedRun
from trteval.verdict.measures import Subject
from trteval.verdict.pair import RunPair
from trteval.verdict.worse_images import WorseImage, worse_images


@dataclass(frozen=True, kw_only=True)
class Figures:
    """`units` counts the images or groups that are resampled. Accuracy is absent without labels.

    `deployed` has the reference's figures and the candidate's, and `resampled_changes` the change
    in AP in each resample. `view_gap` is the untouched images' change minus the shifted views'.
    """

    resampling: Resampling
    units: int
    too_few_scenes: int
    survival: Survival
    view_gap: Estimate | None = None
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
    groups, resampling, too_few_scenes = group_images(
        resampling, dataset, pair.untouched[0].deployed
    )
    at_look = replace(resampling, confidence=look.confidence)
    units = int(groups.max()) + 1
    useful = useful_units(dataset, groups)
    confidence = widened(look.confidence, useful)
    weights = draw_weights(resampling, groups)
    matched = cache.of(pair, weights) if dataset.label_counts().any() else []
    sums, survival = _match_views(pair, look.views, matched, groups, progress)
    tallies = [run.views[0].deployed for run in matched]
    figures = Figures(
        resampling=resampling,
        units=units,
        too_few_scenes=too_few_scenes,
        survival=survival,
        agreement=agreement(sums, weights, confidence),
        worse_images=worse_images(dataset, sums[0], tallies),
        all_classes=Subject(invalid_interval_reason=invalid_interval_reason(at_look, useful)),
        classes=[],
        delta=Delta(),
        untouched=None,
        resampled_changes=np.empty(0),
        deployed=(None, None),
    )
    if not matched and pair.runs[1].record.labelled:  # a slice of background images
        found = tally(dataset, pair.view(0)[1].deployed).count().figures()
        subject = replace(figures.all_classes, deployed=DeployedFigures(**found))
        return replace(figures, all_classes=subject)
    if not matched:
        return figures

    delta, untouched, changes, gap = measure_delta(
        dataset, matched, look.views, confidence, progress
    )
    reference, candidate = (
        one.metrics(dataset.names, point.by_class(dataset.names))
        for one, point in zip(tallies, pair.points, strict=True)
    )
    invalid = invalid_intervals(dataset, groups, at_look)
    return replace(
        figures,
        all_classes=replace(figures.all_classes, changes=delta, deployed=candidate),
        classes=list(_classes(delta, candidate, invalid)),
        delta=replace(delta, per_class=ClassRows(surest_loss_first(delta.per_class, invalid))),
        untouched=untouched,
        resampled_changes=changes,
        view_gap=gap,
        deployed=(reference, candidate),
    )


def _match_views(
    pair: RunPair, views: int, matched: list[MatchedRun], groups: Ints, progress: Progress
) -> tuple[list[Sums], Survival]:
    """Sum each view's agreement, and add the matches that are missing. One view is held at once."""
    dataset = pair.untouched[0].dataset
    true, found = np.zeros((2, 2, len(dataset.names), groups.max() + 1))
    sums = []
    for number in range(views):
        progress("Matching detections", number, views)
        both = pair.view(number)
        sums.append(sum_by_image(*both))
        for run, data in zip(matched, both, strict=False):
            if len(run.views) == number:
                run.views.append(Matched.of(data))
        objects = _objects_found(both, [run.views[number].deployed for run in matched])
        for side, (class_id, image, is_true) in enumerate(objects):
            np.add.at(true[side], (class_id, groups[image]), is_true)
            np.add.at(found[side], (class_id, groups[image]), 1)
    labels = dataset.label_counts() if matched else None
    return sums, Survival(dataset.names, true / views, found / views, labels)


def _objects_found(
    both: tuple[RunData, RunData], tallies: list[Tally]
) -> list[tuple[Ints, Ints, Bools]]:
    """Give the class and the image of each run's deployed detections, and which are true."""
    if tallies:
        return [(one.class_id, one.image, one.true) for one in tallies]
    before, after = (data.deployed for data in both)
    old, new, _ = pair_up(before, after)
    is_kept = np.isin(np.arange(len(after)), new[before.class_id[old] == after.class_id[new]])
    return [
        (before.class_id, before.image, np.ones(len(before), bool)),
        (after.class_id, after.image, is_kept),
    ]


def useful_units(dataset: Dataset, groups: Ints) -> int:
    """Count the groups. For a range of heights, only those with such an object say anything."""
    if not dataset.heights:
        return int(groups.max()) + 1
    labels, image = dataset.joined_labels()
    return len(np.unique(groups[image[dataset.must_be_found(labels)]]))


def invalid_intervals(dataset: Dataset, groups: Ints, resampling: Resampling) -> dict[str, str]:
    """Say for each class why its interval is not valid. The text is empty where it is."""
    seen = np.zeros((len(dataset.names), groups.max() + 1), bool)
    labels, image = dataset.joined_labels()
    counted = dataset.must_be_found(labels)
    seen[labels.class_id[counted], groups[image[counted]]] = True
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
