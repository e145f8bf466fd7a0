"""A run. The classes come first, so that in a terminal the totals stay on screen."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from trteval.model.detector import YOLO, Detector
from trteval.model.provenance import kept_words
from trteval.reports.document import Blocks, Facts
from trteval.reports.present.figures import (
    class_table,
    deployed_table,
    protocol_tables,
    run_slice_table,
)
from trteval.reports.present.parts import precision_name, precisions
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


def run_blocks(run: Run) -> Blocks:
    return record_blocks(run.record, [("Saved", str(run.folder))])


def record_blocks(record: RunRecord, more_facts: Sequence[tuple[str, str]] = ()) -> Blocks:
    simulated = simulated_mark(bool(record.backend and record.backend.simulated))
    yield class_table(record, simulated)
    yield deployed_table(record, simulated)
    yield Facts([*_source(record), *_data(record), *_found(record)])
    yield from protocol_tables(record, simulated)
    yield run_slice_table(record, simulated)
    yield Facts([_deployed(record, simulated), *_times(record.timings), *more_facts])


def data_lines(record: RunRecord) -> list[str]:
    """Say what was left out, repaired or assumed."""
    left_out = {f"images left out, as {reason}": n for reason, n in record.data.left_out.items()}
    counted = {**left_out, **record.data.repairs}
    return [*(f"{what}: {number:,}" for what, number in counted.items()), *record.data.notes]


def nms_words(record: RunRecord) -> str:
    """Describe the NMS of the scored detections."""
    nms = record.settings.nms
    assert nms and record.model and record.backend
    if graph_nms := record.model.head.graph_nms:
        return f"{graph_nms}; then conf {nms.conf:g}, at most {nms.max_det}"
    switches = ", class-agnostic" if nms.class_agnostic else ""
    if not nms.multi_label:
        switches += ", one class an anchor"
    return (
        f"{nms.method} on {record.backend.nms_device}, conf {nms.conf:g}, IoU {nms.iou:g}, "
        f"at most {nms.max_det}{switches}"
    )


def input_words(model: Detector) -> str:
    """Describe how a model is fed. The text is empty where that is YOLOv5's way."""
    forms = {"as uint8": model.input_type == "uint8", "channels last": model.channels_last}
    words = ", ".join([str(model.input_format), *filter(forms.get, forms)])
    if model.family != YOLO:
        return f"{words}, for a {model.family}"
    return words if model.input_format.unusual or any(forms.values()) else ""


def _source(record: RunRecord) -> Iterator[tuple[str, str]]:
    if model := record.model:
        precision = precision_name(model.precision)
        shape = f"{model.size}, batch {model.batch}, {record.settings.resize} resize"
        shape += ", on rectangular inputs" if record.settings.rect else ""
        yield "Model", f"{Path(model.path).name}, {precision}, {shape}, SHA-256 {model.sha256[:12]}"
        if pixels := input_words(model):
            yield "Input", pixels
    if record.int8:
        yield "INT8", str(record.int8)
    if record.conversion and record.conversion.kept_fp32:
        yield "FP16", kept_words(record.conversion.kept_fp32)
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
    paired = len(record.class_map) - len(left)
    rule = record.settings.class_rule or ""
    how = (
        f"paired {_PAIRINGS[rule]}" if rule in _PAIRINGS else f"with ids that are {CLASS_IDS[rule]}"
    )
    yield "Classes", f"{paired} {how}"
    scope = record.data.scope
    if left and not scope:
        yield "", f"not in the dataset, so not scored: {', '.join(left)}"
    unlabelled = (one.name for one in record.data.classes if not one.labels)
    if unused := [name for name in unlabelled if not scope or name in scope]:
        yield "", f"no labels, so not applicable: {', '.join(unused)}"


def _found(record: RunRecord) -> Iterator[tuple[str, str]]:
    counts = record.counts
    if record.settings.nms:
        yield "NMS", nms_words(record)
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
        text += f", {metrics.false_positives_per_image:.2f} false positives an image"
    is_estimated = record.predictions and not record.settings.deployable_conf
    source = ", filtered from the file's detections" if is_estimated else ""
    return "Deployed", f"{text}{simulated}, at {record.settings.deployment}{source}"


def _times(timings: Timings) -> Iterator[tuple[str, str]]:
    if timings.per_image_ms:
        stages = ", ".join(f"{name} {ms:.2f}" for name, ms in timings.per_image_ms.items())
        yield "ms/image", f"{stages} (stages overlap)"
    phases = ", ".join(f"{name} {seconds:.1f}" for name, seconds in timings.phases_s.items())
    yield "Wall time", f"{timings.wall_s:.1f} s: {phases}"
