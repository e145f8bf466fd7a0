"""Count the inputs that can be scored and are probably not what was meant. No figure changes."""

import numpy as np

from trteval.boxes import Floats, Ints, best_partners
from trteval.data.dataset import Dataset
from trteval.data.images.batches import TOO_DARK
from trteval.data.predictions.results import CocoResults
from trteval.system.text import count

# A model meets a label as closely as this now and then, but not one label in four.
_CERTAIN_IOU, _COPY_IOU, _COPIED_SHARE = 0.95, 0.999, 0.25
_LEAST_FILL = 0.01  # of its box, even for a thin object that lies across it
_ODD_SHARE = 0.01
_IMAGES_AT_ONCE = 128
_WIDTHS = 1 << 12  # tenths of a pixel, after which an image's table of widths starts again


def dataset_warnings(dataset: Dataset) -> list[str]:
    labels, warnings = dataset.joined_labels()[0], []
    box = labels.xywh[:, 2] * labels.xywh[:, 3]
    odd = ((labels.area > box * 1.1 + 2) | (labels.area < box * _LEAST_FILL)) & ~labels.crowd
    if odd.sum() > len(labels) * _ODD_SHARE:
        area, (width, height) = labels.area[odd.argmax()], labels.xywh[odd.argmax(), 2:]
        warnings.append(
            f"The area does not fit the box in {count(int(odd.sum()), 'label')}, such as {area:g} "
            f"for {width:g} x {height:g}. Areas decide what is small, medium or large, so those "
            "figures are off. Correct the areas, or remove them to use the boxes'."
        )
    if marked := sum(sample.marked_ignore for sample in dataset.samples):
        warnings.append(
            f"The flag 'ignore' on {count(marked, 'label')} has no effect, as in pycocotools, so "
            "they were scored. To have them ignored, set 'iscrowd' to 1."
        )
    if dark := dataset.repairs[TOO_DARK]:
        warnings.append(
            f"Dividing by 256 left {count(dark, '16-bit image')} nearly black, since the upper "
            "bits are unused. Convert them to 8 bits as your application does."
        )
    return warnings


def labels_among(dataset: Dataset, results: CocoResults) -> int:
    """How many of the labels were written among the predictions, at confidence 1."""
    return _copied(dataset, results[np.flatnonzero(results.score == 1)], _CERTAIN_IOU)


def prediction_warnings(dataset: Dataset, results: CocoResults, certain: int) -> list[str]:
    """`certain` is the count of `labels_among`."""
    warnings = []
    if certain:
        warnings.append(
            f"The labels are among the predictions: {certain:,} of them, at confidence 1, as "
            "YOLOv5's --save-hybrid writes them. The figures mean nothing, and get no verdict."
        )
    elif copies := _copied(dataset, results[_like_a_label(dataset, results)], _COPY_IOU):
        warnings.append(
            f"The predictions hold exact copies of {count(copies, 'label')}. If the one was made "
            "from the other, the figures are too good."
        )
    parts = results.slices(len(dataset.samples), _IMAGES_AT_ONCE)
    if repeats := sum(_repeats(results[rows]) for rows in parts):
        warnings.append(
            f"The predictions hold {count(repeats, 'exact repeat')}, which count as false. Were "
            "they written twice? YOLOv5's --save-txt appends to the files of an earlier run."
        )
    return warnings


def _like_a_label(dataset: Dataset, results: CocoResults) -> Ints:
    """The rows that are as wide as a label of their image, within 0.1 pixels, and a few more."""

    def tenths(xywh: Floats, step: int = 0) -> Ints:
        return ((xywh[:, 2] * 10).astype(np.int64) + step) & (_WIDTHS - 1)

    (labels, image), found = dataset.joined_labels(), []
    for number, rows in enumerate(results.slices(len(dataset.samples), _IMAGES_AT_ONCE)):
        first, known = number * _IMAGES_AT_ONCE, np.zeros((_IMAGES_AT_ONCE, _WIDTHS), bool)
        own = slice(*image.searchsorted([first, first + _IMAGES_AT_ONCE]))
        for step in (-1, 0, 1):
            known[image[own] - first, tenths(labels.xywh[own], step)] = True
        is_alike = known[results.image[rows] - first, tenths(results.xywh[rows])]
        found.append(np.flatnonzero(is_alike) + rows.start)
    return np.concatenate(found)


def _copied(dataset: Dataset, results: CocoResults, least_iou: float) -> int:
    labels, image = dataset.joined_labels()
    classes = len(dataset.categories)
    groups = (
        image * classes + labels.class_id,
        results.image.astype(int) * classes + results.class_id,
    )
    iou = best_partners(labels.xyxy, results.xyxy, groups, least_iou)[1][~labels.crowd]
    copies = int((iou > least_iou).sum())
    return copies if copies >= len(iou) * _COPIED_SHARE else 0


def _repeats(results: CocoResults) -> int:
    """Without the empty boxes, to which clipping may bring different ones."""
    columns = (results.image, results.class_id, results.score, *results.xywh.T)
    # Sorting one number a row finds the few rows that are worth comparing in full.
    digest = sum(column * np.sqrt(n + 1.5) for n, column in enumerate(columns[:4]))
    ordered = np.sort(digest)
    rows = np.flatnonzero(np.isin(digest, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = rows[(results.xywh[rows, 2:] > 0).all(1)]
    return len(rows) - len(np.unique(np.column_stack([one[rows] for one in columns]), axis=0))
