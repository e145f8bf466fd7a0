"""Suggest deployed confidences for a goal, and say what they will give on other images."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from trteval.boxes import Bools, Floats, Ints
from trteval.data.predictions.results import CocoResults
from trteval.errors import InputError
from trteval.metrics.deployed import DeployedFigures, Tally, tally
from trteval.metrics.sweep import best_conf, conf_grid, count_above
from trteval.run.deployed import deployable
from trteval.run.folder import Run, RunData, filter_deployed, load_data
from trteval.settings.nms import LOWEST_DEPLOYED_CONF, OperatingPoint
from trteval.settings.verdict import Pairing, Resampling, ThresholdSettings
from trteval.system.json_files import to_plain
from trteval.system.results import ClassRows, PerClass, Result
from trteval.verdict.bootstrap import group_images
from trteval.verdict.comparison import Side, describe_side
from trteval.verdict.faults import why_no_verdict
from trteval.verdict.limits import Limits
from trteval.verdict.pairing import ConfMatcher, pair_runs

FOLDS = 10
FEWEST = 10  # labels, or detections of the reference, for a class to get its own confidence
_NEAR_ENOUGH = 0.01
_CURVE = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Outcome:
    """`measured` is on the run's images, which chose the confidence, and so flatters it.

    `expected` is cross-validated: each image is scored at the confidence that others chose.
    """

    measured: DeployedFigures
    expected: DeployedFigures | None


@dataclass(frozen=True)
class ClassThreshold:
    """Unless `conf` is its `own`, the class takes the common one, and `note` says why."""

    name: str
    conf: float | None
    own: bool
    note: str
    outcome: Outcome | None


@dataclass(frozen=True)
class CurvePoint:
    conf: float
    detections: int
    figures: DeployedFigures | None


@dataclass(frozen=True, kw_only=True, repr=False)
class SuggestedThresholds(Result):
    """`conf` is the one confidence for all classes, or None if none meets the `goal`.

    `common` is what it gives, and `by_class` what the confidences in `per_class` give together.
    The figures need labels.
    """

    run: Side
    reference: Side | None
    goal: str
    images: int
    conf: float | None
    per_class: PerClass[ClassThreshold]
    common: Outcome | None
    by_class: Outcome | None
    curve: list[CurvePoint]
    warnings: list[str]

    to_dict = to_plain  # the object that `--json` prints


_Choose: TypeAlias = Callable[[Bools, int | None], float | None]
"""The confidence that these images choose, for one class or for all."""


class _Search(NamedTuple):
    """`evidence` counts, for each class, what its choice would rest on."""

    data: RunData
    rows: CocoResults
    tally: Tally
    grid: Floats
    choose: _Choose
    evidence: Ints
    goal: str
    warnings: list[str]
    reference: Side | None = None


def suggest(run: Run, reference: Run | None, settings: ThresholdSettings) -> SuggestedThresholds:
    if run.record.counts.labels_among_predictions:
        raise InputError(f"{run.folder}: {why_no_verdict(run, None)}")
    search = _to_match(run, reference) if reference else _for_goal(run, settings)
    dataset, counted = search.data.dataset, search.tally
    groups = group_images(
        Resampling(group_by=settings.group_by), dataset, search.data.deployed
    ).groups
    fold = np.random.default_rng(settings.seed).permutation(groups.max() + 1)[groups] % FOLDS
    conf, own = _choose_all(search, np.ones(len(fold), bool))
    held_out = [_choose_all(search, fold != n) for n in range(fold.max() + 1)] if fold.any() else []

    def outcome(class_id: int | None, by_class: bool) -> Outcome | None:
        """Where the other images cannot meet the goal, the held-out ones take `conf`."""

        def table(common: float | None, each: list[float | None]) -> list[float]:
            fallback = next(one for one in (common, conf, search.grid[0]) if one is not None)
            return [one if by_class and one is not None else fallback for one in each]

        def figures(thresholds: Floats) -> DeployedFigures:
            kept = counted.score > thresholds.astype(counted.score.dtype)
            return DeployedFigures(**counted.count(class_id, kept).figures())

        if not len(counted.label_class) or (
            conf is None and (class_id is None or own[class_id] is None)
        ):
            return None
        measured = figures(np.array(table(conf, own))[counted.class_id])
        folds = np.array([table(*one) for one in held_out])
        return Outcome(
            measured, figures(folds[fold[counted.image], counted.class_id]) if held_out else None
        )

    per_class = [
        ClassThreshold(
            name=dataset.names[n],
            conf=conf if own[n] is None else own[n],
            own=own[n] is not None,
            note=_note(search, n) if own[n] is None else "",
            outcome=outcome(n, True),
        )
        for n in np.flatnonzero(search.evidence).tolist()
    ]
    common = outcome(None, False)
    promised = [("all classes", common), *((repr(c.name), c.outcome) for c in per_class if c.own)]
    if short := [name for name, one in promised if _falls_short(one, settings)]:
        search.warnings.append(
            f"On other images, expect the goal to be missed for {', '.join(short)}: see the "
            "cross-validated figures. Ask for more than you need, or label more images."
        )
    return SuggestedThresholds(
        run=describe_side(run),
        reference=search.reference,
        goal=search.goal,
        images=len(fold),
        conf=conf,
        per_class=ClassRows(per_class),
        common=common,
        by_class=outcome(None, True),
        curve=_curve(search, conf),
        warnings=search.warnings,
    )


def _falls_short(outcome: Outcome | None, settings: ThresholdSettings) -> bool:
    if not (outcome and (expected := outcome.expected)):
        return False
    pairs = zip((expected.recall, expected.precision), settings.floors, strict=True)
    return any(floor and (value or 0) < floor - _NEAR_ENOUGH for value, floor in pairs)


def _choose_all(search: _Search, images: Bools) -> tuple[float | None, list[float | None]]:
    enough = enumerate(search.evidence >= FEWEST)
    return search.choose(images, None), [
        search.choose(images, n) if ok else None for n, ok in enough
    ]


def _note(search: _Search, class_id: int) -> str:
    if search.evidence[class_id] >= FEWEST:
        return "no confidence meets the goal"
    return f"under {FEWEST} {'detections' if search.reference else 'labels'}"


def _for_goal(run: Run, settings: ThresholdSettings) -> _Search:
    if not run.record.labelled:
        raise InputError(
            f"{run.folder}: it has no labels, so precision and recall are unknown. Only --match "
            "works without them."
        )
    data, warnings, made = load_data(run), [], run.record.settings
    rows, lowest = deployable(run, data), made.deployable_conf
    if run.record.model and not (
        made.deployable_conf <= LOWEST_DEPLOYED_CONF and made.deployed.conf_can_follow
    ):
        anything = OperatingPoint(lowest := 0, made.deployed.iou)
        rows = filter_deployed(data.results, made.deployed, anything, data.dataset.names)
        warnings.append(
            "This run cannot give its deployed detections at other confidences, so they are "
            "estimated from the scored ones. Confirm the result with eval --deploy-conf."
        )
    # Below the lowest score, a file or a high --conf may have left detections out.
    lowest = lowest or max(math.ceil(round(rows.score.min(initial=1) * 1000, 3)) - 1, 0) / 1000
    counted, grid, floors = tally(data.dataset, rows), conf_grid(lowest), settings.floors

    def choose(images: Bools, class_id: int | None) -> float | None:
        used = _among(counted.image, counted.class_id, images, class_id)
        labels = _among(counted.label_image, counted.label_class, images, class_id)
        return best_conf(counted.score[used], counted.true[used], labels.sum(), grid, *floors)

    named = zip(("recall", "precision"), floors, strict=True)
    goal = " and ".join(
        f"{name} of at least {at:.4g}%" for name, one in named if one and (at := one * 100)
    )
    labels = data.dataset.label_counts()
    return _Search(data, rows, counted, grid, choose, labels, goal or "the best F1", warnings)


def _to_match(run: Run, reference: Run) -> _Search:
    pair, warnings = pair_runs(reference, run, Pairing(match_conf=True), Limits())
    matcher = ConfMatcher(pair)
    rows, grid, theirs = matcher.rows, matcher.grid, matcher.wanted
    data = load_data(run)
    names = pair.untouched[0].dataset.names

    def choose(images: Bools, class_id: int | None) -> float:
        return matcher.conf(images, None if class_id is None else names[class_id])

    if len(rows) < len(theirs):
        warnings.append(
            f"Even at confidence {grid[0]:g} this run has only {len(rows):,} deployed detections, "
            f"against the reference's {len(theirs):,}."
        )
    goal = f"as many detections as the reference has ({len(theirs):,})"
    evidence = np.bincount(theirs.class_id, minlength=len(names))
    counted = tally(data.dataset, rows)
    side = describe_side(reference)
    if side.deployed:  # beside a scored file, the reference's detections are filtered as the file's
        figures = tally(data.dataset, theirs).metrics(names, side.thresholds.by_class(names))
        side = replace(side, deployed=figures)
    return _Search(data, rows, counted, grid, choose, evidence, goal, warnings, side)


def _among(image: Ints, class_id: Ints, images: Bools, wanted: int | None) -> Bools:
    return images[image] if wanted is None else images[image] & (class_id == wanted)


def _curve(search: _Search, conf: float | None) -> list[CurvePoint]:
    counted, lowest = search.tally, float(search.grid[0])
    points = np.array(sorted({max(one, lowest) for one in (*_CURVE, conf or 0)} - {0.001}))
    kept = (counted.score > one for one in points.astype(counted.score.dtype))
    figures = (DeployedFigures(**counted.count(None, rows).figures()) for rows in kept)
    detections = count_above(search.rows.score, points).tolist()
    return [
        CurvePoint(at, number, found if len(counted.label_class) else None)
        for at, number, found in zip(points.tolist(), detections, figures, strict=True)
    ]
