"""A timing."""

from collections.abc import Iterator
from pathlib import Path

from trteval.reports.document import Bar, Blocks, Cell, Facts, Segment, Table
from trteval.reports.present.parts import precision_name
from trteval.run.bench import SCOPES, Bench, Latency, Span
from trteval.system.text import count

_PERCENTILES = ["p50", "p90", "p99", "Max"]
_SLOWEST_LAYERS = 10


def bench_blocks(bench: Bench) -> Blocks:
    simulated = ", simulated, so an engine's will differ" if bench.backend.simulated else ""
    yield Facts([*_setup(bench), *board_facts(bench)])
    yield _stage_table(bench, simulated)
    yield layer_table(bench, f"The slowest layers{simulated}")
    yield _window_table(bench)
    yield Table(
        f"Latency in ms: {SCOPES[bench.scope]}{simulated}",
        ["Batch", *_PERCENTILES, "Images/s"],
        [
            [one.batch, *_latency(one.latency_ms), f"{one.throughput:,.1f}"]
            for one in bench.by_batch
        ],
    )
    facts = [("First frame", f"{bench.first_frame_ms:.1f} ms")]
    if bench.pacing:
        dropped = f"{bench.pacing.dropped:,} frames ({bench.dropped_share:.1%})"
        facts.append(("Dropped", f"{dropped}, which came while it was busy"))
    if bench.drift is not None:
        facts.append(("Drift", f"{bench.drift:+.1%} in p50, from the first tenth to the last"))
    yield Facts(facts)


def _setup(bench: Bench) -> Iterator[tuple[str, str]]:
    if model := bench.model:
        shape = f"{model.size}, batch {bench.batch}"
        yield "Model", f"{Path(model.path).name}, {precision_name(model.precision)}, {shape}"
    if bench.scope == "frame":
        yield "Backend", f"{bench.backend}, NMS on {bench.backend.nms_device}"
        yield "Deployed", bench.deployed.describe()
    else:
        yield "Backend", str(bench.backend)
    images = f", from {count(bench.images, 'image')}" if bench.images else ""
    paced = f", paced at {bench.pacing.fps:g} a second" if bench.pacing else ""
    yield "Frames", f"{bench.frames:,}{images}{paced}"


def board_facts(bench: Bench) -> list[tuple[str, str]]:
    board = bench.board
    sensors = bench.sensors
    identity = [board.model, board.host, board.serial, board.jetpack and f"JetPack {board.jetpack}"]
    locked = {True: ", locked", False: ", not locked", None: ""}[sensors.clocks_locked]
    memory = f"{bench.process_memory_mib:,.0f} MiB in the process"
    if bench.backend.device != "cpu":
        on_gpu = "unknown" if bench.gpu_memory_mib is None else f"{bench.gpu_memory_mib:,.0f} MiB"
        memory += f", {on_gpu} on the device"
    causes = sensors.throttling
    return [
        ("Board", ", ".join(filter(None, identity))),
        ("Memory", memory if bench.process_memory_mib else "unknown"),
        ("Clock", _span(sensors.clock_mhz, "MHz") + locked),
        ("Temperature", _span(sensors.temperature_c, "C")),
        ("Power", _span(sensors.power_w, "W")),
        ("Power mode", board.power_mode or "unknown"),
        ("Throttling", "unknown" if causes is None else ", ".join(causes) or "none"),
    ]


def _stage_table(bench: Bench, simulated: str) -> Table:
    mean = bench.latency_ms.mean
    rows: list[list[Cell]] = [
        [name, f"{spent_ms:.2f}", f"{spent_ms / mean:.0%}", Bar([Segment(spent_ms / mean)])]
        for name, spent_ms in bench.stages_ms.items()
        if spent_ms
    ]
    return Table(
        f"Mean time by stage{simulated}",
        ["Stage", "ms", "Share", ""],
        [*rows, ["wall time", f"{mean:.2f}", "", ""]],
        words=(0, -1),
        marked=[len(rows)],
    )


def layer_table(bench: Bench, title: str) -> Table:
    total = sum(layer.ms for layer in bench.layers)
    rows = [
        [one.label, (one.precision or "").upper(), f"{one.ms:.3f}", f"{one.ms / (total or 1):.1%}"]
        for one in bench.slowest_layers(_SLOWEST_LAYERS)
    ]
    reformats = count(sum(layer.reformat for layer in bench.layers), "reformat")
    whose = "TensorRT's" if bench.backend.engine else "ONNX Runtime's"
    note = (
        f"{count(len(bench.layers), 'layer')} take {total:.2f} ms under {whose} profiler, which "
        f"slows them a little. Of that, {bench.reformat_share or 0:.1%} goes to {reformats}, which "
        "only change a tensor's type or layout."
    )
    if bench.backend.simulated:
        note += " An engine would fuse most of them away."
    return Table(title, ["Layer", "Precision", "ms", "Share"], rows, note=note)


def _window_table(bench: Bench) -> Table:
    rows = [
        [
            f"{window.start_s:.1f} s",
            *_latency(window.latency_ms),
            _span(window.sensors.clock_mhz, "MHz"),
            _span(window.sensors.temperature_c, "C"),
        ]
        for window in bench.windows
    ]
    return Table("Over time, in ms", ["From", *_PERCENTILES, "Clock", "Temperature"], rows)


def _latency(latency: Latency) -> list[str]:
    return [f"{ms:.2f}" for ms in (latency.p50, latency.p90, latency.p99, latency.max)]


def _span(values: Span | None, unit: str) -> str:
    if values is None:
        return "unknown"
    spread = "" if values.least == values.most else f" ({values.least:.4g} to {values.most:.4g})"
    return f"{values.mean:.4g} {unit}{spread}"
