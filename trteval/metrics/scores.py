"""Run the chosen protocols over one set of detections."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from trteval.boxes import Detections, Ints
from trteval.data.dataset import Dataset
from trteval.data.letterbox import Letterbox
from trteval.data.predictions import CocoResults
from trteval.errors import InputError, require_choice
from trteval.metrics import yolov5
from trteval.metrics.coco import fast
from trteval.metrics.coco.figures import CocoMetrics
from trteval.metrics.coco.referee import Referee
from trteval.metrics.coco.scorer import Scorer
from trteval.metrics.confusion import confusion_matrix
from trteval.metrics.deployed import DeployedMetrics
from trteval.metrics.gap import Gap, explain_gap
from trteval.metrics.voc import MATCH_IOU, VocMetrics, voc_metrics
from trteval.metrics.yolov3 import Yolov3Metrics, yolov3_metrics
from trteval.metrics.yolov5 import Truth, Yolov5Metrics
from trteval.progress import Progress, Stopwatch

PROTOCOLS = ("yolov5", "coco", "voc", "voc07", "yolov3")
_SCORERS: dict[str, type[Scorer]] = {"pycocotools": Referee, "fast": fast.FastScorer}


@dataclass(frozen=True)
class Scoring:
    """What is to be computed."""

    protocols: Sequence[str] = PROTOCOLS[:2]
    match_iou: float | None = None
    explain_gap: bool = False
    coco_eval: str = "pycocotools"

    def __post_init__(self) -> None:
        if not self.protocols or not set(self.protocols) <= set(PROTOCOLS):
            known = ", ".join(PROTOCOLS)
            raise InputError(f"--protocol must be among {known}, not {list(self.protocols)}.")
        if self.match_iou is not None and not 0 < self.match_iou <= 1:
            raise InputError(f"--match-iou must be above 0 and up to 1, not {self.match_iou}.")
        if self.match_iou is not None and not self.has_voc:
            raise InputError("--match-iou is for VOC's protocols. Add --protocol voc or voc07.")
        require_choice("--coco-eval", self.coco_eval, _SCORERS)
        if self.coco_eval == "fast" and not find_spec(fast.MODULE):
            raise InputError(
                "--coco-eval fast needs ultrafast-pycocotools. Install it, or leave the option out."
            )

    @contextmanager
    def coco_scorer(self, dataset: Dataset) -> Iterator[Scorer | None]:
        """None where there will be no COCO figures."""
        if "coco" in self.protocols and dataset.labelled:
            with closing(_SCORERS[self.coco_eval](dataset)) as scorer:
                yield scorer
        else:
            yield None

    @property
    def has_voc(self) -> bool:
        return "voc" in self.protocols or "voc07" in self.protocols


@dataclass(frozen=True)
class Metrics:
    """The figures of each protocol, or None for one that was not asked for."""

    yolov5: Yolov5Metrics | None = None
    coco: CocoMetrics | None = None
    voc: VocMetrics | None = None
    voc07: VocMetrics | None = None
    yolov3: Yolov3Metrics | None = None
    deployed: DeployedMetrics | None = None
    gap: Gap | None = None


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
    letterboxes: Sequence[Letterbox | None],
    scoring: Scoring,
    coco: Scorer | None,
    watch: Stopwatch,
    progress: Progress,
) -> Scores:
    """`detections` are unrounded, and only `yolov5` takes those. `results` are as written."""
    wanted = scoring.protocols if dataset.labelled else ()
    labels = [sample.labels for sample in dataset.samples]

    def as_yolov5() -> tuple[yolov5.Curves | None, Ints]:
        with watch.stage("yolov5"):
            truths, classes = list(map(Truth.of, labels, letterboxes)), len(dataset.categories)
            confusion = confusion_matrix(detections, truths, classes)
            if "yolov5" not in wanted:
                return None, confusion
            correct = yolov5.match_all(detections, truths, classes)
            score = np.concatenate([found.score for found in detections])
            counts = dataset.label_counts()
            return yolov5.accumulate(correct, score, results.class_id, counts), confusion

    # Both COCO scorers work outside the interpreter, which is free meanwhile.
    with ThreadPoolExecutor(1, "trteval-score") as beside:
        job, metrics = beside.submit(as_yolov5), Metrics()
        if coco:
            with watch.stage("coco"):
                metrics = Metrics(coco=coco.finish(results, progress))
        curves, confusion = job.result()
    if curves:
        metrics = replace(metrics, yolov5=yolov5.summarise(curves, dataset.names))
    if wanted and scoring.has_voc:
        with watch.stage("voc"):
            both = voc_metrics(dataset, results, scoring.match_iou or MATCH_IOU)
        voc, voc07 = (both.get(name) if name in wanted else None for name in ("voc", "voc07"))
        metrics = replace(metrics, voc=voc, voc07=voc07)
    if "yolov3" in wanted:
        with watch.stage("yolov3"):
            plain = list(map(Truth.of, labels))
            metrics = replace(metrics, yolov3=yolov3_metrics(dataset, results, plain))
    if wanted and scoring.explain_gap:
        with watch.stage("gap"):
            metrics = replace(metrics, gap=explain_gap(dataset, detections, results, letterboxes))
    return Scores(metrics, curves, confusion)
