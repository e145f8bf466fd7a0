"""The end that `evaluate` and `score` share: compute the figures, plot them and store the run."""

import dataclasses
import logging
from dataclasses import dataclass, field
from pathlib import Path

from trteval.backends.base import BackendInfo
from trteval.data.selection import NOT_DRAWN
from trteval.evaluation import sanity
from trteval.metrics.coco.scorer import Scorer
from trteval.metrics.deployed import tally
from trteval.metrics.scores import Scores, compute_scores
from trteval.model.detector import Detector
from trteval.progress import Progress, Stopwatch, now
from trteval.run import folder
from trteval.run.destination import Destination
from trteval.run.environment import describe_environment
from trteval.run.folder import Run, RunData
from trteval.run.record import (
    ClassPair,
    Conversion,
    Counts,
    DataClass,
    DataRecord,
    RunRecord,
    Settings,
    SourceFile,
    Timings,
)
from trteval.settings.evaluation import Scoring
from trteval.system.files import sha256_of

log = logging.getLogger(__name__)
_CONFUSION_PLOT, _MOSAIC = "confusion_matrix.png", "mosaic.jpg"
_PLOTS = (*(f"{kind}_curve.png" for kind in ("pr", "p", "r", "f1")), _CONFUSION_PLOT, _MOSAIC)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a run's detections came from: a model on a backend, or a predictions file.

    Where the order of the classes was only assumed, `class_order_fix` says how to give it.
    """

    command: str
    settings: Settings
    of_other_classes: int
    warnings: list[str]
    class_order_fix: str = ""
    model: Detector | None = None
    model_bytes: int | None = None
    conversion: Conversion | None = None
    graph_faults: list[str] = field(default_factory=list)
    backend: BackendInfo | None = None
    predictions: SourceFile | None = None
    class_map: list[ClassPair] = field(default_factory=list)
    per_image_ms: dict[str, float] = field(default_factory=dict)


def run_destination(out: Path | None, verb: str, overwrite: bool) -> Destination:
    names = (folder.RECORD, *folder.DATA_FILES, folder.BENCH, *_PLOTS)
    return Destination(out, verb, names, overwrite)


def score_run(
    data: RunData, scoring: Scoring, coco: Scorer | None, watch: Stopwatch, progress: Progress
) -> Scores:
    dataset, letterboxes = data.dataset, [image.letterbox for image in data.images]
    scores = compute_scores(
        dataset, data.detections, data.results, letterboxes, scoring, coco, watch, progress
    )
    deployed = tally(dataset, data.deployed).metrics() if dataset.labelled else None
    return dataclasses.replace(
        scores, metrics=dataclasses.replace(scores.metrics, deployed=deployed)
    )


def finish_run(
    data: RunData,
    scores: Scores,
    origin: Origin,
    destination: Destination,
    plots: bool,
    watch: Stopwatch,
    progress: Progress,
) -> Run:
    dataset, metrics = data.dataset, scores.metrics
    warnings = [
        *sanity.score_warnings(data.results.score),
        *origin.warnings,
        *sanity.check_class_order(scores.confusion, dataset, origin.class_order_fix),
        *(sanity.low_score_warnings(metrics) if origin.model and len(data.results) else ()),
        *sanity.partial_warnings(dataset),
    ]
    for warning in warnings:
        log.warning("%s", warning)

    with destination.staged() as staging:
        if plots:
            progress("Plotting", 0, 0)
            with watch.stage("plots"):
                _plot(data, scores, origin, staging)
        with watch.stage("write"):
            files = folder.write_data(data, scores.confusion, staging)
        phases_s = {name: spent_ms / 1000 for name, spent_ms in watch.stage_ms.items()}
        record = RunRecord(
            command=origin.command,
            created=now(),
            images=len(dataset.samples),
            metrics=metrics,
            model=origin.model,
            model_bytes=origin.model_bytes,
            conversion=origin.conversion,
            graph_faults=origin.graph_faults,
            backend=origin.backend,
            predictions=origin.predictions,
            data=_describe_data(data),
            settings=origin.settings,
            counts=_count(data, origin),
            timings=Timings(watch.elapsed_ms / 1000, phases_s, origin.per_image_ms),
            warnings=warnings,
            class_map=origin.class_map,
            environment=describe_environment(origin.settings.coco_eval),
            files=files,
        )
        folder.write_record(record, staging)
    return Run(destination.folder, record)


def _plot(data: RunData, scores: Scores, origin: Origin, staging: Path) -> None:
    # Imported late, since matplotlib takes a while to load.
    from trteval.run.mosaic import draw_mosaic
    from trteval.run.plots import plot_confusion, plot_curves

    dataset, source = data.dataset, origin.model or origin.predictions
    assert source is not None
    simulated = "Simulated: " if origin.backend and origin.backend.simulated else ""
    caption = f"{simulated}{Path(source.path).name} on {dataset.source.name}"
    if scores.curves:
        plot_curves(scores.curves, dataset.names, caption, staging)
    if dataset.labelled:
        plot_confusion(scores.confusion, dataset.names, caption, staging / _CONFUSION_PLOT)
    if origin.model:  # `score` decodes no image
        draw_mosaic(dataset, data.detections, caption, staging / _MOSAIC, origin.settings.exif)


def _describe_data(data: RunData) -> DataRecord:
    dataset, hashes = data.dataset, "".join(image.sha256 or "" for image in data.images)
    skipped = (group for reason, group in dataset.left_out.items() if reason != NOT_DRAWN)
    counted = zip(dataset.categories, dataset.label_counts().tolist(), strict=True)
    return DataRecord(
        path=str(dataset.source.absolute()),
        format=dataset.format,
        labels_sha256=dataset.labels_sha256(),
        images_sha256=sha256_of(hashes.encode()) if hashes else None,
        repairs=dict(dataset.repairs),
        splits=dataset.splits,
        partial=bool(dataset.left_out),
        left_out={reason: len(group) for reason, group in dataset.left_out.items()},
        skipped_files=[sample.file for group in skipped for sample in group],
        notes=dataset.notes,
        classes=[DataClass(category.id, category.name, labels) for category, labels in counted],
    )


def _count(data: RunData, origin: Origin) -> Counts:
    labels = [sample.labels for sample in data.dataset.samples]
    counts = Counts(
        labels=int(data.dataset.label_counts().sum()),
        crowds=sum(int((one.crowd & ~one.difficult).sum()) for one in labels),
        background_images=sum(not len(one) for one in labels),
        detections=len(data.results),
        deployed_detections=len(data.deployed),
        detections_of_other_classes=origin.of_other_classes,
    )
    if (limits := origin.settings.nms) is None:
        return counts
    nms = [image.nms for image in data.images if image.nms]
    return dataclasses.replace(
        counts,
        images_at_max_det=sum(one.reached_max_det(limits) for one in nms),
        images_at_max_candidates=sum(one.candidates > limits.max_candidates for one in nms),
        nonfinite_anchors=sum(one.nonfinite for one in nms),
        images_without_scores=len(folder.scoreless(data, limits)),
    )
