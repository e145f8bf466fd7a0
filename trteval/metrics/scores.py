"""Run the chosen protocols over one set of detections."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from trteval.boxes import Detections, Ints
from trteval.data.dataset import Dataset
from trteval.data.images.letterbox import Letterbox
from trteval.data.predictions.results import CocoResults
from trteval.metrics import yolov5
from trteval.metrics.coco.fast import FastScorer
from trteval.metrics.coco.figures import CocoMetrics, Scorer
from trteval.metrics.coco.reference import PycocotoolsScorer
from trteval.metrics.confusion import confusion_matrix
from trteval.metrics.deployed import DeployedMetrics, tally
from trteval.metrics.gap import Gap, explain_gap
from trteval.metrics.slices import SliceMetrics, slice_metrics
from trteval.metrics.voc import VocMetrics, voc_metrics
from trteval.metrics.yolov3 import Yolov3Metrics, yolov3_metrics
from trteval.metrics.yolov5 import Truth, Yolov5Metrics
from trteval.progress import Progress, Stopwatch
from trteval.settings.evaluation import VOC_IOU, Scoring
from trteval.system.results import Result


@contextmanager
def coco_scorer(scoring: Scoring, dataset: Dataset) -> Iterator[Scorer | None]:
    """None where there will be no COCO figures."""
    kind = FastScorer if scoring.coco_eval == "fast" else PycocotoolsScorer
    wanted = "coco" in scoring.protocols and dataset.labelled
    with closing(kind(dataset)) if wanted else nullcontext() as scorer:
        yield scorer


@dataclass(frozen=True, repr=False)
class Metrics(Result):
    """The figures of each protocol, or None for one that was not asked for."""

    yolov5: Yolov5Metrics | None = None
    coco: CocoMetrics | None = None
    voc: VocMetrics | None = None
    voc07: VocMetrics | None = None
    yolov3: Yolov3Metrics | None = None
    deployed: DeployedMetrics | None = None
    gap: Gap | None = None
    slices: list[SliceMetrics] | None = None


@dataclass(frozen=True, eq=False)
class Scores:
    """The figures, and the arrays behind the plots. Curves come with the `yolov5` protocol."""

    metrics: Metrics
    curves: yolov5.Curves | None
    confusion: Ints


def compute_scores(
    dataset: Dataset,
    detections: Sequence[Detections],
    results: CocoResults,
    deployed: CocoResults,
    class_conf: Sequence[float],
    letterboxes: Sequence[Letterbox | None],
    scoring: Scoring,
    coco: Scorer | None,
    watch: Stopwatch,
    progress: Progress,
) -> Scores:
    """`detections` are unrounded, and only `yolov5` takes those. `results` are as written."""
    wanted = scoring.protocols if dataset.labelled else ()

    truths, classes = Truth.of_each(dataset, letterboxes), len(dataset.categories)

    def as_yolov5() -> yolov5.Curves | None:
        if "yolov5" not in wanted:
            return None
        with watch.stage("yolov5"):
            correct = yolov5.match_all(detections, truths, classes)
            score = np.concatenate([found.score for found in detections])
            return yolov5.accumulate(correct, score, results.class_id, dataset.label_counts())

    def as_deployed() -> DeployedMetrics | None:
        return tally(dataset, deployed).metrics(dataset.names, class_conf) if wanted else None

    # Neither COCO scorer holds the GIL, so these run beside them.
    with ThreadPoolExecutor(1, "trteval-score") as beside:
        jobs = (
            beside.submit(as_yolov5),
            beside.submit(confusion_matrix, detections, truths, classes),
            beside.submit(as_deployed),
        )
        metrics = Metrics()
        if coco:
            with watch.stage("coco"):
                metrics = Metrics(coco=coco.finish(results, progress))
        curves, confusion = jobs[0].result(), jobs[1].result()
        metrics = replace(metrics, deployed=jobs[2].result())
    if curves:
        metrics = replace(metrics, yolov5=yolov5.summarise(curves, dataset.names))
    if wanted and scoring.has_voc:
        with watch.stage("voc"):
            both = voc_metrics(dataset, results, scoring.match_iou or VOC_IOU)
        voc, voc07 = (both.get(name) if name in wanted else None for name in ("voc", "voc07"))
        metrics = replace(metrics, voc=voc, voc07=voc07)
    if "yolov3" in wanted:
        with watch.stage("yolov3"):
            plain = Truth.of_each(dataset)
            metrics = replace(metrics, yolov3=yolov3_metrics(dataset, results, plain))
    if wanted and scoring.explain_gap:
        with watch.stage("gap"):
            metrics = replace(metrics, gap=explain_gap(dataset, detections, results, letterboxes))
    if wanted and scoring.slice_by:
        slices = slice_metrics(scoring.slice_by, dataset, results, deployed)
        metrics = replace(metrics, slices=slices)
    return Scores(metrics, curves, confusion)
