"""A comparison as terminal text, with the verdict last, where it stays on screen."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from trteval.cli.views.parts import facts, spaced, titled_table
from trteval.reports.phrases import (
    OPERATING_HEADERS,
    accuracy_rows,
    agreement_rows,
    compared_data,
    compared_thresholds,
    operating_rows,
    views_note,
)
from trteval.system.text import count, printable, simulated_mark
from trteval.verdict.accuracy import ClassChange
from trteval.verdict.bootstrap import Change, Estimate
from trteval.verdict.comparison import Comparison, Side, check_lines

STYLES = {"pass": "bold green", "fail": "bold red", "error": "bold red"}
_CLASSES = 15
_HEADERS = ("Reference", "Candidate", "Change", "Interval")


def comparison_view(result: Comparison) -> RenderableType:
    simulated = simulated_mark(result.reference.simulated or result.candidate.simulated)
    parts: list[RenderableType] = []
    if classes := result.delta.per_class:
        parts.append(class_table(classes, simulated))
        rows = operating_rows(result)
        shown = f", {_CLASSES} of {len(rows)}" if rows[_CLASSES:] else ""
        title = f"As deployed, by class{shown}{simulated}"
        titled, table = titled_table(title, "Class", OPERATING_HEADERS)
        for name, _, *cells in rows[:_CLASSES]:
            table.add_row(Text(printable(name)), *cells)
        parts.append(titled)
        titled, table = titled_table(f"Accuracy, in points{simulated}", "", _HEADERS)
        for name, change in accuracy_rows(result):
            table.add_row(name, *_change(change))
        parts.append(Group(titled, Text(note, "dim")) if (note := views_note(result)) else titled)

    objects = count(result.agreement.objects, "deployed detection")
    title = f"Agreement with the reference's {objects}{simulated}"
    titled, table = titled_table(title, "", ["Value", "Interval"])
    table.add_column("")
    for name, found, unit in agreement_rows(result.agreement):
        table.add_row(
            name, *_estimate(found, "+" if name == "Score drift" else ""), Text(unit, "dim")
        )
    labels = "" if classes else ", unlabelled: agreement is no measure of accuracy"
    setup = [
        ("Reference", side_line(result.reference)),
        ("Candidate", side_line(result.candidate)),
        ("Data", compared_data(result) + labels),
        ("Deployed", compared_thresholds(result)),
        ("Rule", result.rule),
    ]
    return spaced(*parts, titled, facts(setup), _verdict(result, simulated))


def class_table(classes: Sequence[ClassChange], simulated: str, most: int = _CLASSES) -> Group:
    shown = f", {most} of {len(classes)}" if classes[most:] else ""
    title = f"COCO AP by class, the surest loss first{shown}{simulated}"
    titled, table = titled_table(title, "Class", ["Labels", *_HEADERS])
    for row in classes[:most]:
        table.add_row(Text(printable(row.name)), f"{row.labels:,}", *_change(row.ap))
    return titled


def status(word: str) -> Text:
    return Text(word, STYLES.get(word, "bold yellow"))


def _verdict(result: Comparison, simulated: str) -> RenderableType:
    if result.verdict is None:
        option = "--max-drop or --limits" if result.delta.ap else "--limits"
        return Text(f"No verdict, since there is not a limit. Give {option}.")
    line = Text.assemble(("Verdict: ", "bold"), status(result.verdict), simulated)
    line.append(", partial" if result.partial else "")
    grid = Table.grid(Column(min_width=12), Column(overflow="fold"), padding=(0, 1))
    for check in result.checks:
        grid.add_row(
            status(check.status), Text("\n".join(map(printable, check_lines(check, result))))
        )
    return Group(grid, Text(), line)


def side_line(side: Side) -> str:
    precision = side.precision and side.precision.upper()
    return ", ".join(filter(None, [side.folder, side.name, precision, side.backend]))


def _change(change: Change) -> list[str | Text]:
    figures = [f"{change.reference * 100:.2f}", f"{change.candidate * 100:.2f}"]
    style = "red" if change.high < 0 else ""
    return [*figures, *(Text(cell, style) for cell in _estimate(change, "+"))]


def _estimate(found: Estimate, sign: str) -> list[str]:
    value, low, high = (f"{n * 100:{sign}.2f}" for n in (found.value, found.low, found.high))
    return [value, "" if found.low == found.high == found.value else f"{low} to {high}"]
