"""Run a model over a dataset, and store the run."""

from contextlib import ExitStack, closing
from pathlib import Path

from trteval.data.load import load_dataset
from trteval.evaluation import sanity
from trteval.evaluation.classes import check_classes, pair_classes
from trteval.evaluation.finish import Origin, finish_run, score_run
from trteval.evaluation.loop import detect_dataset
from trteval.metrics.scores import coco_scorer
from trteval.model.provenance import Provenance, fingerprints
from trteval.progress import Progress, Stopwatch
from trteval.run.destination import Destination
from trteval.run.folder import Run
from trteval.run.record import ClassPair, Conversion, ImageRecord, Settings
from trteval.runtime.models import load_model, warn_of_faults
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import prepare
from trteval.settings.evaluation import EvalSettings
from trteval.system.children import usable_cores


def evaluate_model(
    model: Path, data: Path, wanted: EvalSettings, destination: Destination, progress: Progress
) -> Run:
    watch, scoring, how = Stopwatch(), wanted.scoring, wanted.run.preprocessing
    workers = wanted.workers or usable_cores()
    progress("Loading", 0, 0)
    with ExitStack() as stack:
        with watch.stage("load"):
            model_file = load_model(model)
            faults = warn_of_faults(model_file)
            dataset = load_dataset(data, wanted.data)
            check_classes(dataset, model_file, wanted.data)
            artifact = prepare(model_file, wanted.run, progress)
            coco = stack.enter_context(coco_scorer(scoring, dataset))
            backend = open_artifact(artifact, wanted.run)
        with closing(backend), watch.stage("detect"):
            detector = backend.detector
            nms, deployed = wanted.run.thresholds.applied_to(detector.path, detector.head.graph_nms)
            classes = pair_classes(dataset, detector, wanted.data)
            run_data, per_image_ms = detect_dataset(
                backend, dataset, classes, how, workers, coco, progress
            )
        scores = score_run(run_data, scoring, coco, watch, progress)

    settings = Settings(
        protocols=list(scoring.protocols) if dataset.labelled else [],
        coco_eval=scoring.coco_eval if coco else None,
        imgsz=max(detector.size),
        resize=how.resize,
        exif=how.exif,
        batch=detector.batch,
        nms=nms,
        deployed=deployed,
        class_rule=classes.rule,
        workers=workers,
        threads=wanted.run.threads,
    )
    warnings, conversion = sanity.nms_warnings(run_data, nms, detector), None
    if provenance := backend.provenance:
        conversion = _conversion(provenance, run_data.images)
        warnings += sanity.overlap_warnings(conversion) + provenance.warnings(detector.precision)
    hint = "List its classes, in its own order, with --names"
    origin = Origin(
        command="eval",
        settings=settings,
        warnings=warnings,
        class_order_fix=hint if classes.rule == "order" else "",
        conversion=conversion,
        graph_faults=faults,
        model=detector,
        model_bytes=Path((backend.info.engine or detector).path).stat().st_size,
        backend=backend.info,
        class_map=[
            ClassPair.of(n, classes.names[n] if classes.names else None, index, dataset)
            for n, index in enumerate(classes.to_dataset)
        ],
        of_other_classes=sum(i.nms.kept for i in run_data.images if i.nms) - len(run_data.results),
        per_image_ms=per_image_ms,
    )
    return finish_run(run_data, scores, origin, destination, scoring.plots, watch, progress)


def _conversion(provenance: Provenance, images: list[ImageRecord]) -> Conversion:
    evaluated = set(fingerprints(image.sha256 or "" for image in images))
    return Conversion(
        source_sha256=provenance.source_sha256,
        calibration_images=len(provenance.calibration_images),
        calibration_overlap=len(evaluated.intersection(provenance.calibration_images)),
        tuning_images=len(provenance.tuning_images),
        tuning_overlap=len(evaluated.intersection(provenance.tuning_images)),
        unfitted=provenance.unfitted,
        int8=provenance.int8,
    )
