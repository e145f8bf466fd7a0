"""Suggested thresholds as terminal text, with the suggestion last."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from trteval.cli.views.parts import facts, spaced, titled_table
from trteval.errors import examples
from trteval.metrics.deployed import DeployedFigures
from trteval.summary.configurations import grouped
from trteval.system.text import count, points, printable, simulated_mark
from trteval.verdict.comparison import Side
from trteval.verdict.thresholds import FOLDS, Outcome, SuggestedThresholds

_HEADERS = ["Precision", "Recall", "F1", "FP/image"]


def thresholds_view(result: SuggestedThresholds) -> RenderableType:
    simulated, labelled = simulated_mark(result.run.simulated), bool(result.run.deployed)
    headers = _HEADERS if labelled else []
    curve, table = titled_table(f"The trade-off{simulated}", "Confidence", ["Detections", *headers])
    for point in result.curve:
        cells = [f"{point.conf:g}", f"{point.detections:,}", *_cells(point.figures)]
        table.add_row(*cells, style="bold" if point.conf == result.conf else "")
    parts: list[RenderableType] = [curve]
    if own := [one for one in result.per_class if one.own]:
        title = "By class" + (", cross-validated" if labelled else "") + simulated
        classes, table = titled_table(title, "Class", ["Confidence", *headers])
        for one in own:
            expected = one.outcome.expected if one.outcome else None
            table.add_row(Text(printable(one.name)), f"{one.conf:g}", *_cells(expected))
        parts.append(classes)
    if rows := list(_outcomes(result)):
        outcomes, table = titled_table(f"All classes together{simulated}", "", _HEADERS)
        for name, figures in rows:
            table.add_row(name, *_cells(figures))
        parts.append(outcomes)
    return spaced(*parts, facts(_advice(result)))


def _cells(found: DeployedFigures | None) -> list[str]:
    if found is None:
        return []
    false = f"{found.false_positives_per_image:.2f}"
    return [points(found.precision), points(found.recall), points(found.f1), false]


def _outcomes(result: SuggestedThresholds) -> Iterator[tuple[str, DeployedFigures]]:
    sides: dict[str, Side | None] = {"The reference": result.reference, "This run": result.run}
    for name, side in sides.items():
        if side and side.thresholds and side.deployed:
            own = " and by class" if side.thresholds.class_conf else ""
            yield f"{name}, at {side.thresholds.conf:g}{own}", side.deployed
    chosen: dict[str, Outcome | None] = {f"At {result.conf}": result.common}
    if any(one.own for one in result.per_class):
        chosen["By class"] = result.by_class
    for name, outcome in chosen.items():
        if outcome:
            yield f"{name}, on these images", outcome.measured
        if outcome and outcome.expected:
            yield f"{name}, cross-validated", outcome.expected


def _advice(result: SuggestedThresholds) -> Iterator[tuple[str, str]]:
    yield "Run", f"{result.run.folder}, {result.run.name}, {count(result.images, 'image')}"
    yield "Goal", result.goal
    if result.common and result.common.expected:
        yield (
            "Expect",
            (
                f"the cross-validated figures. The images are split into {FOLDS} parts, and each "
                "is scored at the confidence that the others chose."
            ),
        )
    notes = grouped([one for one in result.per_class if not one.own], lambda one: one.note)
    for alike in notes:
        names = examples([one.name for one in alike], 4)
        yield "", f"No confidence of their own ({alike[0].note}): {names}"
    flag = "--candidate-{}conf" if result.reference else "--{}conf"
    if own := [one for one in result.per_class if one.own]:
        options = (shlex.join([flag.format("class-"), f"{one.name}={one.conf:g}"]) for one in own)
        yield "By class", " ".join(options)
    if result.conf is None:
        yield "Suggested", "nothing: no one confidence meets the goal. See the trade-off above."
    else:
        yield "Suggested", f"{flag.format('' if result.reference else 'deploy-')} {result.conf:g}"
