"""Ranges, a converted graph and a graph check as terminal text."""

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from trteval.cli.views.parts import facts, precisions, spaced, titled_table
from trteval.model.qdq import GraphCheck
from trteval.quantization.calibration import Calibration
from trteval.quantization.quantized import Quantized
from trteval.quantization.search import Search
from trteval.system.text import count, printable

_BAR_WIDTH, _MOST_HARMFUL = 30, 10


def calibration_view(calibration: Calibration) -> RenderableType:
    ranges, made = calibration.ranges, calibration.ranges.conditions
    return facts(
        [
            ("Ranges", f"{calibration.path}, {'reused' if calibration.reused else 'measured'}"),
            ("Images", f"{len(ranges.images):,}, letterboxed to {made.size}"),
            ("Tensors", f"{len(ranges.limits):,}, clipped by {made.method}"),
            ("Peak", f"{ranges.peak:.4g}, the largest activation"),
        ]
    )


def quantized_view(result: Quantized) -> RenderableType:
    parts: list[RenderableType] = []
    rows = [("Precision", f"FP16 in all {result.convolutions} convolutions")]
    if result.precision == "int8":
        in_int8 = result.convolutions - len(result.float_layers)
        share = f"{result.int8_share:.1%} of the multiply-adds"
        borders = f"{count(result.borders, 'border')} to INT8"
        moved = f", which move {(result.border_bytes or 0) / 1e6:.1f} MB" if result.borders else ""
        time = f"{result.estimated_time or 0:.2f} of an FP16 engine's. This is an estimate."
        rows = [
            ("INT8", f"{share}, in {in_int8} of {count(result.convolutions, 'convolution')}"),
            ("The rest", f"{result.base.upper()}, with {borders}{moved}"),
            ("Time", time),
            ("Ranges", result.ranges or ""),
        ]
    if result.path and result.layers:
        parts.append(_layers(result))
    if result.search:
        parts.append(_trade_off(result.search))
    if result.path is None:
        assert result.search is not None
        verdict = (
            f"No graph with at least {result.search.min_int8:.0%} in INT8 is within the limit, so "
            "nothing was written. Use FP16, raise --max-drop or lower --min-int8."
        )
        return spaced(*parts, Text(verdict, "bold red"))
    saved = f"{result.path}, {result.path.stat().st_size / 1e6:.1f} MB"
    rows += [("Tail", "FP32, as the input and output"), ("Saved", saved)]
    return spaced(*parts, facts([*rows, *_advice(result.advice)]))


def _advice(lines: list[str]) -> list[tuple[str, str]]:
    return [("" if n else "Advice", line) for n, line in enumerate(lines)]


def _layers(result: Quantized) -> RenderableType:
    title = "The most harmful convolutions, and all that stay in float"
    titled, table = titled_table(title, "Convolution", ["Harm", "Work", "Cost", "Precision"])
    table.add_column("Why")
    for rank, layer in enumerate(sorted(result.layers, key=lambda one: -(one.harm or 0))):
        if layer.reason or (layer.harm and rank < _MOST_HARMFUL):
            harm = "n/a" if layer.harm_share is None else f"{layer.harm_share:.1%}"
            figures = (harm, f"{layer.work_share:.1%}", f"{layer.cost:+.1%}")
            table.add_row(
                Text(printable(layer.name)), *figures, layer.precision.upper(), layer.reason
            )
    note = (
        "Harm is a layer's share of the change that INT8 makes in scores and boxes. Cost is the "
        "estimated time that it adds if it alone is in FP16."
    )
    return Group(titled, Text(note, "dim"))


def _trade_off(search: Search) -> RenderableType:
    title = (
        f"COCO AP on {count(search.images, 'tuning image')}, simulated: FP32 has "
        f"{search.reference_ap * 100:.2f}, and may drop by {search.max_drop * 100:g}"
    )
    titled, table = titled_table(title, "INT8", ["Float layers", "AP", "Drop"])
    table.add_column("")
    worst = max(search.max_drop, *(step.drop for step in search.steps)) or 1
    for step in search.steps:
        within = step.drop <= search.max_drop
        bar = "#" * round(_BAR_WIDTH * step.drop / worst) + (" within the limit" if within else "")
        figures = (str(step.float_layers), f"{step.ap * 100:.2f}", f"{step.drop * 100:.2f}")
        table.add_row(f"{step.int8_share:.1%}", *figures, Text(bar, "green" if within else "red"))
    return titled


def check_view(result: GraphCheck) -> RenderableType:
    grid = Table.grid(Column(), Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for finding in result.findings:
        severity = Text(finding.severity, "bold red" if finding.severity == "fault" else "yellow")
        grid.add_row(severity, finding.rule, Text(printable(str(finding))))
    faults = sum(finding.severity == "fault" for finding in result.findings)
    rows = [
        ("Graph", f"{result.file}, {precisions(result.convolutions)} convolutions"),
        ("Result", count(faults, "fault") if faults else "no fault"),
        *_advice(result.advice),
    ]
    return spaced(grid, facts(rows)) if result.findings else spaced(facts(rows))
