"""Score saved predictions, with no model, and store the run."""

from dataclasses import replace
from pathlib import Path

from trteval.data.images.letterbox import Letterbox, Size
from trteval.data.predictions.load import load_predictions
from trteval.evaluation.finish import Evaluation
from trteval.evaluation.sanity import coverage_warnings, cut_curve_warnings
from trteval.metrics.scores import coco_scorer
from trteval.progress import Progress
from trteval.run.destination import Destination
from trteval.run.folder import PREDICTIONS, RECORD, Run, RunData, filter_deployed, read_record
from trteval.run.record import FORMAT, ClassPair, ImageRecord, Settings, SourceFile
from trteval.settings.evaluation import ScoreSettings
from trteval.system.json_files import has_format


def score_predictions(
    path: Path, data: Path, wanted: ScoreSettings, destination: Destination, progress: Progress
) -> Run:
    scoring, deployed = wanted.scoring, wanted.thresholds.deployed
    job = Evaluation(scoring, destination, progress)
    imgsz, how = wanted.predictions.imgsz, wanted.data.preprocessing
    progress("Loading", 0, 0)
    with job.watch.stage("load"):
        reading = replace(wanted.data, names=_names_of_its_voc_run(path) or wanted.data.names)
        dataset, found = load_predictions(path, data, reading, wanted.predictions)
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
    run = RunData(dataset, records, per_image, results, kept, True, to_copy, found.of_other_classes)
    with coco_scorer(scoring, dataset) as coco:
        scores = job.score(run, coco)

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
    record = replace(
        job.draft(run, scores, "score", settings),
        warnings=coverage_warnings(dataset, per_image) + cut_curve_warnings(results.score),
        predictions=source,
        class_map=[ClassPair.of(number, *one, dataset) for number, one in found.classes.items()],
    )
    fix = f"List the file's classes with --names, or insist with --class-ids {found.class_ids}"
    return job.store(run, scores, record, "" if wanted.predictions.class_ids else fix)


def _names_of_its_voc_run(path: Path) -> list[str] | None:
    """VOC's classes have no numbers of their own, so a run's file keeps those of that run."""
    if path.name != PREDICTIONS or not has_format(path.parent / RECORD, FORMAT):
        return None
    data = read_record(path.parent).data
    return [one.name for one in data.classes] if data.format == "voc" else None
