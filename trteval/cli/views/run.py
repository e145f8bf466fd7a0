"""A run as terminal text. The classes come first, so that the totals stay on screen."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from trteval.cli.views.figures import by_class, by_protocol, deployed_by_class
from trteval.cli.views.parts import facts, precisions, spaced
from trteval.reports.phrases import data_lines, selection
from trteval.run.folder import Run
from trteval.run.record import RunRecord, Timings
from trteval.settings.data import CLASS_IDS, IMAGE_IDS
from trteval.system.text import count, points, simulated_mark

_UNLABELLED = (
    "unlabelled: no accuracy is known, but `trteval compare` can check it against another run"
)
_PAIRINGS = {
    "name": "by name",
    "order": "by ascending id, since the model has no names",
    "explicit": "by --class-map",
}


def run_view(run: Run) -> RenderableType:
    record = run.record
    simulated = simulated_mark(bool(record.backend and record.backend.simulated))
    return spaced(
        *([by_class(record, simulated)] if record.labelled else []),
        *deployed_by_class(record, simulated),
        facts([*_source(record), *_data(record), *_found(record)]),
        *by_protocol(record, simulated),
        facts([_deployed(record, simulated), *_times(record.timings), ("Saved", str(run.folder))]),
    )


def _source(record: RunRecord) -> Iterator[tuple[str, str]]:
    if model := record.model:
        precision = model.precision.upper() if model.precision else "precision unknown"
        shape = f"{model.size}, batch {model.batch}, {record.settings.resize} resize"
        shape += ", on rectangular inputs" if record.settings.rect else ""
        yield "Model", f"{Path(model.path).name}, {precision}, {shape}, SHA-256 {model.sha256[:12]}"
        if pixels := model.input_format.unusual:
            yield "Input", pixels
    if record.int8:
        yield "INT8", str(record.int8)
    for fault in record.graph_faults:
        yield "Fault", fault
    if backend := record.backend:
        yield (
            "Backend",
            f"{backend}, so an engine may differ" if backend.simulated else str(backend),
        )
        if engine := backend.engine:
            layers = f"{precisions(engine.layers)} convolutions" if engine.layers else ""
            origin = "" if engine.onnx_sha256 else "origin and calibration unknown"
            parts = (Path(engine.path).name, f"SHA-256 {engine.sha256[:12]}", layers, origin)
            yield "Engine", ", ".join(filter(None, parts))
            if engine.dla:
                yield "DLA", str(engine.dla)
    if check := record.engine_check:
        yield "Fault" if check.status == "mismatch" else "", check.detail
    if record.predictions:
        rule = record.settings.image_rule or "dataset"
        ids = "" if rule == "dataset" else f"; its image ids are {IMAGE_IDS[rule]}"
        yield "Scored", Path(record.predictions.path).name + ids
    if board := record.environment.get("board"):
        yield "Board", board


def _data(record: RunRecord) -> Iterator[tuple[str, str]]:
    counts = record.counts
    crowds = f", {count(counts.crowds, 'crowd region')}" if counts.crowds else ""
    labels = count(counts.labels, "label") + crowds if record.labelled else _UNLABELLED
    yield "Data", f"{Path(record.data.path).name}, {record.extent}, {labels}"
    yield from (("", line) for line in data_lines(record))
    if not record.labelled:
        return
    left = [p.model_name or str(p.model_class) for p in record.class_map if p.category_id is None]
    paired, rule = len(record.class_map) - len(left), record.settings.class_rule or ""
    how = (
        f"paired {_PAIRINGS[rule]}" if rule in _PAIRINGS else f"with ids that are {CLASS_IDS[rule]}"
    )
    yield "Classes", f"{paired} {how}"
    if left:
        yield "", f"not in the dataset, so not scored: {', '.join(left)}"
    if unused := [one.name for one in record.data.classes if not one.labels]:
        yield "", f"no labels, so not applicable: {', '.join(unused)}"


def _found(record: RunRecord) -> Iterator[tuple[str, str]]:
    counts = record.counts
    if record.settings.nms:
        yield "NMS", selection(record)
    limits = {
        "--max-det": counts.images_at_max_det,
        "--max-candidates": counts.images_at_max_candidates,
    }
    reached = [f"{count(images, 'image')} at {name}" for name, images in limits.items() if images]
    yield "Found", "; ".join([count(counts.detections, "detection"), *reached])
    if (views := record.settings.views) > 1:
        yield (
            "Views",
            f"{views} of each image, for compare. These figures are of the untouched one.",
        )


def _deployed(record: RunRecord, simulated: str) -> tuple[str, str]:
    text = count(record.counts.deployed_detections, "detection")
    if metrics := record.metrics.deployed:
        text = f"precision {points(metrics.precision)}, recall {points(metrics.recall)}"
        if (false := metrics.false_positives_per_image) is not None:
            text += f", {false:.2f} false positives an image"
    return "Deployed", f"{text}{simulated}, at {record.settings.deployment}"


def _times(timings: Timings) -> Iterator[tuple[str, str]]:
    if timings.per_image_ms:
        stages = ", ".join(f"{name} {ms:.2f}" for name, ms in timings.per_image_ms.items())
        yield "ms/image", f"{stages} (stages overlap)"
    phases = ", ".join(f"{name} {seconds:.1f}" for name, seconds in timings.phases_s.items())
    yield "Wall time", f"{timings.wall_s:.1f} s: {phases}"
