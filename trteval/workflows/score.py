"""`trteval score`: the same metrics from saved predictions, with no model."""

from functools import partial
from pathlib import Path

from typing_extensions import Unpack

from trteval.data.letterbox import Letterbox, Size
from trteval.data.prediction_files.load import Conventions, load_predictions
from trteval.errors import InputError
from trteval.files import PathLike
from trteval.json_files import has_format
from trteval.nms.contract import NmsSettings
from trteval.progress import Progress, Stopwatch, silent
from trteval.run.folder import PREDICTIONS, RECORD, Run, RunData, filter_deployed, read_record
from trteval.run.record import FORMAT, ClassPair, ImageRecord, Settings, SourceFile
from trteval.workflows import arguments
from trteval.workflows.arguments import ScoreArguments
from trteval.workflows.finish import Origin, finish_run, run_destination, score_run
from trteval.workflows.sanity import coverage_warnings, cut_curve_warnings


def score(
    predictions: PathLike,
    data: PathLike,
    *,
    imgsz: int | None = None,
    plots: bool = True,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ScoreArguments],
) -> Run:
    """Score a COCO results file, or a folder of YOLO text files, and store the run.

    The arguments are the options of `trteval score`. With `imgsz`, the `yolov5` protocol sends the
    labels through a letterbox of that size and back, as YOLOv5 and `evaluate` do. Raises
    `TrtevalError` when it cannot run.
    """
    arguments.known(options, ScoreArguments)
    watch, path, scoring = Stopwatch(), Path(predictions), arguments.scoring(options)
    deployed = arguments.deployed_settings(options, NmsSettings())
    how = arguments.preprocessing(options)
    if imgsz is not None and imgsz < 1:
        raise InputError(f"--imgsz must be at least 1, not {imgsz}.")
    if "resize" in options and not imgsz:
        raise InputError("--resize says how the labels are letterboxed. Add --imgsz.")
    conventions = Conventions(
        **arguments.only(options, "image_ids", "class_ids"),
        names=_names_of_its_voc_run(path) or arguments.names(options),
        class_map=dict(options.get("class_map") or {}),
        imgsz=imgsz,
    )
    destination = run_destination(out, "score", overwrite)

    progress("Loading", 0, 0)
    with watch.stage("load"):
        load = partial(arguments.dataset, data, options, need_images=False, names=conventions.names)
        dataset, found = load_predictions(path, load, conventions)
    records = [
        ImageRecord(
            sample.id,
            path=str(sample.path.absolute()) if sample.path else None,
            letterbox=Letterbox.fit(sample.size, Size(imgsz, imgsz), how.resize) if imgsz else None,
        )
        for sample in dataset.samples
    ]
    results, per_image = found.results, found.results.per_image(len(records))
    kept = filter_deployed(results, deployed)
    source = SourceFile(str(path.absolute()), found.sha256)
    to_copy = source if found.is_standard else None
    run_data = RunData(dataset, records, per_image, results, kept, from_file=True, source=to_copy)
    with scoring.coco_scorer(dataset) as coco:
        scores = score_run(run_data, scoring, coco, watch, progress)

    settings = Settings(
        protocols=list(scoring.protocols),
        coco_eval=scoring.coco_eval if coco else None,
        imgsz=imgsz,
        resize=how.resize if imgsz else None,
        exif=how.exif,
        deployed=deployed,
        class_rule=found.class_ids,
        image_rule=found.image_ids,
    )
    doubt = f"List the file's classes with --names, or insist with --class-ids {found.class_ids}"
    origin = Origin(
        command="score",
        settings=settings,
        warnings=coverage_warnings(dataset, per_image) + cut_curve_warnings(results.score),
        class_doubt="" if conventions.class_ids else doubt,
        predictions=source,
        class_map=[ClassPair.of(number, *one, dataset) for number, one in found.classes.items()],
        of_other_classes=found.of_other_classes,
    )
    return finish_run(run_data, scores, origin, destination, plots, watch, progress)


def _names_of_its_voc_run(path: Path) -> list[str] | None:
    """VOC's classes have no numbers of their own, so a run's file keeps those of that run."""
    if path.name != PREDICTIONS or not has_format(path.parent / RECORD, FORMAT):
        return None
    data = read_record(path.parent).data
    return [one.name for one in data.classes] if data.format == "voc" else None
