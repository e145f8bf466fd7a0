"""`trteval eval`: run a model over a dataset and score it."""

from contextlib import closing
from pathlib import Path

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.files import PathLike
from trteval.model.provenance import Provenance, fingerprints
from trteval.progress import Progress, Stopwatch, silent
from trteval.run.folder import Run
from trteval.run.record import ClassPair, Conversion, ImageRecord, Settings
from trteval.workers import usable_cores
from trteval.workflows import arguments, sanity
from trteval.workflows.arguments import EvalArguments
from trteval.workflows.detecting import detect_all
from trteval.workflows.finish import Origin, finish_run, run_destination, score_run
from trteval.workflows.models import check_classes, load_model, pair_classes, warn_of_faults
from trteval.workflows.runtime import open_backend
from trteval.workflows.runtime_options import runtime_options


def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    batch: int | None = None,
    plots: bool = True,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[EvalArguments],
) -> Run:
    """Evaluate an ONNX file or an engine on a dataset, and store the run.

    The arguments are the options of `trteval eval`. A plain folder of images gives a run with no
    metrics, for `compare`. Raises `TrtevalError` when it cannot run.

    >>> run = evaluate("yolov5s.onnx", "data.yaml")
    >>> run.metrics.coco.ap, run.metrics.yolov5.map50
    """
    arguments.known(options, EvalArguments)
    watch, nms, scoring = Stopwatch(), arguments.nms_settings(options), arguments.scoring(options)
    deployed, how = arguments.deployed_settings(options, nms), arguments.preprocessing(options)
    if (workers := options.get("workers")) is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    workers, wanted = workers or usable_cores(), runtime_options(options, batch)
    class_map, given_names = options.get("class_map") or {}, arguments.names(options)
    destination = run_destination(out, "eval", overwrite)

    progress("Loading", 0, 0)
    with watch.stage("load"):
        model_file = load_model(Path(model))
        faults = warn_of_faults(model_file)
        dataset = arguments.dataset(data, options, need_labels=False)
        check_classes(dataset, model_file, given_names, class_map)
        runtime = open_backend(model_file, wanted, [nms, deployed], progress)
    with scoring.coco_scorer(dataset) as coco:
        with closing(runtime), watch.stage("detect"):
            detector = runtime.detector
            nms = arguments.as_applied(nms, detector, options)
            deployed = arguments.as_applied(deployed, detector, options)
            classes = pair_classes(dataset, detector, given_names, class_map)
            run_data, per_image_ms = detect_all(
                runtime, dataset, classes, how, workers, coco, progress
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
        threads=wanted.threads,
    )
    conversion = _conversion(runtime.provenance, run_data.images)
    origin = Origin(
        command="eval",
        settings=settings,
        warnings=sanity.nms_warnings(run_data, nms, detector)
        + sanity.conversion_warnings(conversion),
        class_doubt="List its classes, in its own order, with --names" * (classes.rule == "order"),
        conversion=conversion,
        graph_faults=faults,
        model=detector,
        model_bytes=Path((runtime.info.engine or detector).path).stat().st_size,
        backend=runtime.info,
        class_map=[
            ClassPair.of(n, classes.names[n] if classes.names else None, index, dataset)
            for n, index in enumerate(classes.to_dataset)
        ],
        of_other_classes=sum(i.nms.kept for i in run_data.images if i.nms) - len(run_data.results),
        per_image_ms=per_image_ms,
    )
    return finish_run(run_data, scores, origin, destination, plots, watch, progress)


def _conversion(provenance: Provenance | None, images: list[ImageRecord]) -> Conversion | None:
    if provenance is None:
        return None
    evaluated = set(fingerprints(image.sha256 or "" for image in images))
    return Conversion(
        source_sha256=provenance.source_sha256,
        calibration_images=len(provenance.calibration_images),
        calibration_overlap=len(evaluated.intersection(provenance.calibration_images)),
        tuning_images=len(provenance.tuning_images),
        tuning_overlap=len(evaluated.intersection(provenance.tuning_images)),
        unfitted=provenance.unfitted,
    )
