"""Notice the faults that would otherwise end in a plausible wrong number."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trteval.boxes import Detections, Floats
from trteval.data.dataset import Dataset, Sample
from trteval.data.images.decode import read_size
from trteval.data.images.letterbox import Size
from trteval.data.selection import NOT_DRAWN
from trteval.errors import InputError, examples
from trteval.metrics.caps import COCO_CAP, ap_cap
from trteval.metrics.scores import Metrics
from trteval.model.detector import Detector
from trteval.run.folder import RunData, scoreless
from trteval.run.record import Conversion
from trteval.settings.nms import FULL_CURVE_CONF, NmsSettings
from trteval.system.text import count

_HIGHEST_SCORE = 1.01
_IMPLAUSIBLE_AP50 = 0.1


def check_size(path: Path, actual: Size, sample: Sample, dataset: Dataset) -> None:
    """Refuse an image that is not the one that was annotated."""
    if actual != sample.size:
        turned = actual == sample.size[::-1]
        cause = "turned, perhaps by its EXIF orientation," if turned else "resized or replaced"
        raise InputError(
            f"{path}: it is {actual}, but {dataset.source} says {sample.size}. It was "
            f"{cause} after labelling, so its boxes would not fit. Use the image that was labelled"
            + (", or change between --exif and --no-exif." if turned else ".")
        )


def check_headers(dataset: Dataset, exif: bool) -> list[str]:
    """`check_size` on the images that are at hand, for a job that decodes none."""
    unreadable = []
    for sample in dataset.samples:
        if not sample.path:
            continue
        try:
            size = read_size(sample.path, exif)
        except InputError:
            unreadable.append(sample.file)
        else:
            check_size(sample.path, size, sample, dataset)
    if not unreadable:
        return []
    return [
        f"The size of {count(len(unreadable), 'image')} was not checked, since it cannot be read: "
        f"{examples(unreadable, 3)}."
    ]


def check_detections(detections: Detections, sample: Sample, detector: Detector) -> None:
    """Refuse a model whose scores or boxes, on the canvas, are not decoded."""
    if not len(detections):
        return
    # A coarse INT8 output overshoots too, and users need to see what that costs.
    if detections.score[0] > _HIGHEST_SCORE and detector.precision != "int8":
        raise InputError(
            f"{detector.path}: it gives a score of {detections.score[0]:.3g}, so its output is not "
            "decoded to probabilities. Export the detector with its decoding."
        )
    # A real box may be tiny or lie in the corner, but never all of an image's boxes at once.
    if 0 < np.abs(detections.xyxy).max() <= 2:
        raise InputError(
            f"{detector.path}: its boxes are not decoded to pixels: on {sample.file} all of them "
            "lie within 2 pixels of the corner. Export the detector with its decoding."
        )


def nms_warnings(data: RunData, nms: NmsSettings, detector: Detector) -> list[str]:
    dataset, images, own_nms = data.dataset, data.images, detector.head.graph_nms
    counted = [(s.file, i.nms) for s, i in zip(dataset.samples, images, strict=True) if i.nms]
    warnings = []
    if files := [file for file, counts in counted if counts.nonfinite]:
        warnings.append(
            f"The model gave NaN or infinity on {count(len(files), 'image')}: "
            f"{examples(files, 3)}. Those anchors were dropped."
        )
    silent = (dataset.samples[index] for index in scoreless(data, nms))
    if files := [sample.file for sample in silent if len(sample.labels) or not dataset.labelled]:
        warnings.append(
            f"Every score is zero, or at most {nms.conf:g}, on {count(len(files), 'image')}: "
            f"{examples(files, 3)}."
        )
    if files := [
        file
        for file, counts in counted
        if not counts.reached_max_det(nms) and counts.walked < counts.candidates
    ]:
        warnings.append(
            f"NMS stopped at {nms.max_candidates:,} candidates on {count(len(files), 'image')}: "
            f"{examples(files, 3)}. Raise --max-candidates to look at them all."
        )
    if files := [sample.file for sample in dataset.samples if len(sample.labels) > nms.max_det]:
        warnings.append(
            f"There are more labels than --max-det {nms.max_det} on {count(len(files), 'image')}: "
            f"{examples(files, 3)}. That caps their recall."
        )
    warnings += detector.unscored_warnings
    # An NMS-free model's cap is part of the model, as long as it is enough for COCO's AP.
    if not own_nms or (own_nms.is_needless and (own_nms.max_det or 0) >= ap_cap(dataset)):
        return warnings + cut_curve_warnings(nms.conf)
    most = own_nms.max_det
    if most and most < nms.max_det and (full := sum(one.candidates == most for _, one in counted)):
        warnings.append(
            f"The graph's NMS stopped at its cap of {most} on {count(full, 'image')}, which cuts "
            "the curves short."
        )
    # Some graphs apply their confidence before the NMS operator, where it cannot be read.
    return warnings + (
        cut_curve_warnings(max(nms.conf, own_nms.conf or 0))
        or cut_curve_warnings(data.results.score)
    )


def low_score_warnings(metrics: Metrics, model: Detector | None) -> list[str]:
    at_50 = [one.map50 for one in (metrics.yolov5, metrics.yolov3) if one]
    at_50 += [one.map for one in (metrics.voc, metrics.voc07) if one]
    at_50 += [metrics.coco.ap50 or 0] if metrics.coco else []
    if max(at_50, default=1) >= _IMPLAUSIBLE_AP50:
        return []
    if model is None:
        return ["Almost nothing is found. Check that these predictions are for these images."]
    return [
        "Almost nothing is found. Check that the model was trained on these classes, gives each "
        f"box as a centre and a size, and takes {model.input_format}; if not, give --channels, "
        "--input-max, --mean and --std."
    ]


def dense_warnings(dataset: Dataset, metrics: Metrics) -> list[str]:
    if not metrics.coco or (cap := ap_cap(dataset)) == COCO_CAP:
        return []
    return [
        f"COCO's twelve figures see only {COCO_CAP} detections of a class in an image, which is "
        f"too few for these labels. Verdicts and reports use the AP of up to {cap:,}."
    ]


def partial_warnings(dataset: Dataset) -> list[str]:
    return [
        f"The run is partial: it leaves out {count(len(group), f'{reason} image')}, "
        f"{examples((sample.file for sample in group), 3)}."
        for reason, group in dataset.left_out.items()
        if reason != NOT_DRAWN
    ]


def overlap_warnings(conversion: Conversion) -> list[str]:
    overlaps = {"calibrated": conversion.calibration_overlap, "tuned": conversion.tuning_overlap}
    return [
        f"The model was {use} on {number:,} of these images, so its figures may be too good. "
        "Evaluate it on other images."
        for use, number in overlaps.items()
        if number
    ]


def score_warnings(score: Floats) -> list[str]:
    if not len(score):
        return ["There are no detections of the dataset's classes, so every figure is zero."]
    if score.min() < 0 or score.max() > _HIGHEST_SCORE:
        return [
            f"Scores run from {score.min():.3g} to {score.max():.3g}, so they are not "
            "probabilities. AP needs only their order, but P, R and F1 are read between 0 and 1."
        ]
    return []


def coverage_warnings(dataset: Dataset, per_image: Sequence[Detections]) -> list[str]:
    """At a validation confidence nearly every image has predictions, unless it was never run."""
    pairs = zip(dataset.samples, per_image, strict=True)
    files = [sample.file for sample, found in pairs if len(sample.labels) and not len(found)]
    if len(files) <= len(per_image) / 20 or not any(map(len, per_image)):
        return []
    return [
        f"There is no prediction for {count(len(files), 'labelled image')} of {len(per_image):,}: "
        f"{examples(files, 3)}. Their labels count as missed."
    ]


def cut_curve_warnings(scores: Floats | float) -> list[str]:
    if (lowest_score := np.min(scores) if np.size(scores) else 0) <= FULL_CURVE_CONF:
        return []
    return [
        f"No score is below {lowest_score:.3g}, which cuts the curves short. That can inflate the "
        "yolov5 mAP and lower COCO AP, so neither compares with a run at --conf 0.001."
    ]
