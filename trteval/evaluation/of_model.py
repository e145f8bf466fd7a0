"""Run a model over a dataset, and store the run."""

import itertools
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from trteval.backends.base import Backend
from trteval.capture.replay import Packed, ReplayBackend
from trteval.data.images.cache import ImageCache
from trteval.data.load import load_dataset
from trteval.evaluation import sanity
from trteval.evaluation.classes import check_classes, pair_classes
from trteval.evaluation.engine_check import (
    check_engine,
    choose_images,
    find_graph,
)
from trteval.evaluation.finish import Evaluation
from trteval.evaluation.loop import detect_dataset
from trteval.evaluation.views import detect_views
from trteval.metrics.scores import coco_scorer
from trteval.model.onnx_file import OnnxFile
from trteval.model.provenance import Provenance, fingerprints
from trteval.progress import Progress
from trteval.run.destination import Destination
from trteval.run.folder import Run
from trteval.run.record import ClassPair, Conversion, ImageRecord, Settings
from trteval.runtime.models import load_model, warn_of_faults
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import prepare
from trteval.settings.evaluation import EvalSettings
from trteval.system.children import usable_cores


def evaluate_model(
    model: Path,
    data: Path,
    wanted: EvalSettings,
    destination: Destination,
    progress: Progress,
    packed: Packed | None = None,
    cache: ImageCache | None = None,
) -> Run:
    job, how = Evaluation(wanted.scoring, destination, progress), wanted.run.preprocessing
    watch, scoring, workers = job.watch, wanted.scoring, wanted.workers or usable_cores()
    thresholds, point = wanted.run.thresholds, wanted.run.thresholds.operating_point
    progress("Loading", 0, 0)
    with ExitStack() as stack:
        with watch.stage("load"):
            model_file = load_model(model, wanted.run)
            faults = warn_of_faults(model_file)
            dataset = packed.dataset() if packed else load_dataset(data, wanted.data)
            check_classes(dataset, model_file, wanted.data, point)
            artifact = prepare(model_file, wanted.run, progress)
            coco = stack.enter_context(coco_scorer(scoring, dataset))
            if packed and packed.capture and isinstance(model_file, OnnxFile):
                backend: Backend = ReplayBackend(packed, model_file, wanted.run)
            else:
                backend = open_artifact(artifact, wanted.run)
        with closing(backend), watch.stage("detect"):
            detector = backend.detector
            nms, deployed = thresholds.applied_to(
                detector.path, detector.head.graph_nms, detector.head.best_class
            )
            classes = pair_classes(dataset, detector, wanted.data)
            graph = find_graph(artifact, detector, wanted)
            if coco:  # it keeps up with a model on a CPU, however many boxes that finds
                most = 0 if backend.info.device == "cpu" else nms.max_det
                coco.expect(len(dataset.samples) * most)
            found = detect_dataset(
                backend, dataset, classes, how, workers, coco, progress, point, cache=cache
            )
            images = choose_images(dataset.paths, found.detections)
            engine_check = check_engine(artifact, backend, graph, images, how)
            views = detect_views(
                backend, dataset, classes, found.images, wanted, 1, progress, cache
            )
        found = replace(found, views=views)
        scores = job.score(found, point, coco)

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
        class_conf=point.class_conf,
        deployable_conf=thresholds.deployable.conf,
        views=wanted.views,
        rect=wanted.run.rect,
    )
    warnings = detector.input_format.warnings + sanity.nms_warnings(found, nms, detector)
    if engine_check and engine_check.status == "mismatch":
        warnings.insert(0, engine_check.detail)
    if artifact.engine and (manifest := artifact.engine.manifest) and manifest.retried:
        warnings.append(manifest.retried)
    conversion = None
    if provenance := backend.provenance:
        conversion = _conversion(provenance, found.images, wanted.run.conversion.calib)
        warnings += sanity.overlap_warnings(conversion) + provenance.warnings(detector.precision)
    pairs = enumerate(itertools.zip_longest(classes.names or (), classes.to_dataset))
    record = replace(
        job.draft(found, scores, "eval", settings),
        warnings=warnings,
        conversion=conversion,
        graph_faults=faults,
        engine_check=engine_check,
        model=detector,
        model_bytes=Path((backend.info.engine or detector).path).stat().st_size,
        backend=backend.info,
        class_map=[ClassPair.of(number, *pair, dataset) for number, pair in pairs],
    )
    fix = "List its classes, in its own order, with --names" if classes.rule == "order" else ""
    return job.store(found, scores, record, fix)


def _conversion(
    provenance: Provenance, images: list[ImageRecord], calib: Path | None
) -> Conversion:
    evaluated = set(fingerprints(image.sha256 or "" for image in images))
    return Conversion(
        source_sha256=provenance.source_sha256,
        calibration_images=len(provenance.calibration_images),
        calibration_overlap=len(evaluated.intersection(provenance.calibration_images)),
        tuning_images=len(provenance.tuning_images),
        tuning_overlap=len(evaluated.intersection(provenance.tuning_images)),
        unfitted=provenance.unfitted,
        int8=provenance.int8,
        calib=str(calib.absolute()) if calib else None,
    )
