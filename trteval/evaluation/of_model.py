"""Run a model over a dataset, and store the run."""

import itertools
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from trteval.backends.recorded import RecordedBackend
from trteval.backends.runtime import ModelFile, open_artifact
from trteval.data.dataset import Dataset
from trteval.data.images.cache import ImageCache
from trteval.data.slices import split_by
from trteval.evaluation import sanity
from trteval.evaluation.classes import check_classes, pair_classes
from trteval.evaluation.engine_check import (
    check_engine,
    choose_images,
    find_graph,
)
from trteval.evaluation.finish import Evaluation
from trteval.evaluation.loop import detect_dataset
from trteval.evaluation.overflow import overflow_warnings
from trteval.evaluation.unscored import sample_unscored
from trteval.evaluation.views import detect_views
from trteval.evaluation.wrong_input import check_input
from trteval.metrics.scores import coco_scorer
from trteval.model.head_layout import layout_of
from trteval.model.provenance import Provenance, fingerprints
from trteval.preparation.models import graph_faults
from trteval.preparation.prepare import prepare
from trteval.run.folder import Run
from trteval.run.record import ClassPair, Conversion, ImageRecord, Settings
from trteval.settings.evaluation import EvalSettings
from trteval.system.children import usable_cores


def evaluate_model(
    model: ModelFile,
    dataset: Dataset,
    wanted: EvalSettings,
    job: Evaluation,
    cache: ImageCache | None = None,
    recorded: RecordedBackend | None = None,
) -> Run:
    """Run the model, or take its `recorded` outputs. The dataset is left as it was."""
    dataset = dataset.copy()
    watch, progress, scoring = job.watch, job.progress, job.scoring
    how = wanted.run.preprocessing
    workers = wanted.workers or usable_cores()
    thresholds = wanted.run.thresholds
    point = thresholds.operating_point
    with ExitStack() as stack:
        with watch.stage("load"):
            faults = graph_faults(model)
            check_classes(dataset, model, wanted.data, point)
            if scoring.slice_by:  # which fails now, if it is going to
                split_by(scoring.slice_by, dataset)
            artifact = prepare(model, wanted.run, progress)
            coco = stack.enter_context(coco_scorer(scoring, dataset))
            backend = recorded or open_artifact(artifact, wanted.run)
        with closing(backend), watch.stage("detect"):
            detector = backend.detector
            nms, deployed = layout_of(detector).nms_settings(thresholds)
            classes = pair_classes(dataset, detector, wanted.data)
            graph = find_graph(artifact, detector, wanted)
            if coco:  # it keeps up with a model on a CPU, however many boxes that finds
                most = 0 if backend.info.device == "cpu" else nms.max_det
                coco.expect(len(dataset.samples) * most)
            found = detect_dataset(
                backend, dataset, classes, how, workers, coco, progress, point, cache=cache
            )
            images = [dataset.paths[n] for n in choose_images([x.score for x in found.detections])]
            engine_check = check_engine(artifact, backend, graph, images, how)
            unscored = sample_unscored(backend, graph.file if graph else None, found, how)
            views = detect_views(
                backend, dataset, classes, found.images, wanted, 1, progress, cache
            )
        if wanted.tries_other_inputs and not recorded:
            check_input(artifact, detector, found, classes, wanted.run, progress)
        found = replace(found, views=views, unscored=unscored)
        scores = job.score(found, point, coco)

    settings = Settings(
        protocols=list(scoring.protocols) if dataset.labelled else [],
        coco_eval=scoring.coco_eval if coco else None,
        imgsz=max(detector.size),
        resize=detector.input_format.resize,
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
    warnings += overflow_warnings(graph.file, detector, found, nms, how.exif) if graph else []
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
        kept_fp32=provenance.kept_fp32 or [],
        calib=str(calib.absolute()) if calib else None,
    )
