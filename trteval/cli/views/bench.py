"""A timing as terminal text."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from trteval.cli.views.parts import facts, spaced, titled_table
from trteval.reports.phrases import board_rows, layer_rows, layers_note, span
from trteval.run.bench import SCOPES, Bench, Latency
from trteval.system.text import count, printable

_BAR_WIDTH = 30
_PERCENTILES = ["p50", "p90", "p99", "Max"]


def bench_view(bench: Bench) -> RenderableType:
    model, mean = bench.model, bench.latency_ms.mean
    simulated = ", simulated, so an engine's will differ" if bench.backend.simulated else ""
    paced = f", paced at {bench.pacing.fps:g} a second" if bench.pacing else ""
    images = f", from {count(bench.images, 'image')}" if bench.images else ""
    setup = [("Backend", str(bench.backend)), ("Frames", f"{bench.frames:,}{images}{paced}")]
    if bench.scope == "frame":
        setup[0] = ("Backend", f"{bench.backend}, NMS on {bench.backend.nms_device}")
        setup.insert(1, ("Deployed", bench.deployed.describe()))
    if model:
        precision = model.precision.upper() if model.precision else "precision unknown"
        setup.insert(
            0, ("Model", f"{Path(model.path).name}, {precision}, {model.size}, batch {bench.batch}")
        )
    stages, table = titled_table(f"Mean time by stage{simulated}", "Stage", ["ms", "Share"])
    table.add_column("")
    for name, spent_ms in bench.stages_ms.items():
        if spent_ms:
            bar = Text("#" * round(_BAR_WIDTH * spent_ms / mean), "dim")
            table.add_row(name, f"{spent_ms:.2f}", f"{spent_ms / mean:.0%}", bar)
    table.add_row("wall time", f"{mean:.2f}", style="bold")

    title = f"Latency in ms: {SCOPES[bench.scope]}{simulated}"
    totals, table = titled_table(title, "Batch", [*_PERCENTILES, "Images/s"])
    for row in bench.by_batch:
        table.add_row(str(row.batch), *_latency(row.latency_ms), f"{row.throughput:,.1f}")
    notes = [("First frame", f"{bench.first_frame_ms:.1f} ms")]
    if bench.pacing:
        notes.append(("Dropped", f"{bench.pacing.dropped:,} frames came while it was busy"))
    if bench.drift is not None:
        notes.append(("Drift", f"{bench.drift:+.1%} in p50, from the first tenth to the last"))
    sustained = [_windows(bench)] if bench.windows else []
    layers = [_layers(bench, simulated)] if bench.layers else []
    board = facts([*setup, *board_rows(bench)])
    return spaced(board, stages, *layers, *sustained, totals, facts(notes))


def _layers(bench: Bench, simulated: str) -> RenderableType:
    titled, table = titled_table(
        f"The slowest layers{simulated}", "Layer", ["Precision", "ms", "Share"]
    )
    for name, *figures in layer_rows(bench):
        table.add_row(Text(printable(name)), *figures)
    return Group(titled, Text(layers_note(bench), "dim"))


def _windows(bench: Bench) -> RenderableType:
    headers = [*_PERCENTILES, "Clock", "Temperature"]
    titled, table = titled_table("Over time, in ms", "From", headers)
    for window in bench.windows:
        sensors = window.sensors
        readings = (span(sensors.clock_mhz, "MHz"), span(sensors.temperature_c, "C"))
        table.add_row(f"{window.start_s:.1f} s", *_latency(window.latency_ms), *readings)
    return titled


def _latency(latency: Latency) -> list[str]:
    return [f"{ms:.2f}" for ms in (latency.p50, latency.p90, latency.p99, latency.max)]
