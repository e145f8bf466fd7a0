"""Find detections that the candidate lacks or repeats, by a rule and not by chance.

What it lacks cannot be had back, so undoing that puts the reference's detections in its place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trteval.boxes import Bools, Floats, close_pairs
from trteval.causes.case import Case, Cause, Finding
from trteval.data.predictions.results import CocoResults
from trteval.errors import examples
from trteval.system.text import count

_SURE = 0.3  # a score this far above the candidate's lowest would not have fallen below it
_WEAK = 0.05  # detections below this hardly count towards AP
_IOU_SLACK = 0.03


class _Cut(NamedTuple):
    """A rule that the candidate follows, and the reference's rows that it would remove."""

    evidence: str
    values: dict[str, float]
    rows: Bools


def find_missing_images(case: Case) -> Finding | None:
    reference, lowest = case.reference, case.candidate.score.min() if len(case.candidate) else 0
    is_empty = case.count(case.candidate) == 0
    sure = case.count(reference[reference.score > lowest + _SURE]) > 0
    missing = np.flatnonzero(is_empty & sure)
    # Above a high confidence, a poor model leaves a few images empty by itself.
    if len(missing) <= (lowest > _WEAK) * (2 + sure.sum() * 0.03):
        return None
    files = examples([case.dataset.samples[n].file for n in missing], 3)
    evidence = (
        f"The candidate has no detection at all on {count(len(missing), 'image')} in which the "
        f"reference is sure of an object: {files}."
    )
    fix = (
        "Check that every image is read and written: a last, incomplete batch, dropped frames, "
        "and files that could not be decoded."
    )
    absent = reference[is_empty[reference.image] & (reference.score >= lowest)]
    cause = Cause("missing-images", evidence, fix, values={"images": len(missing)})
    return Finding(cause, lambda rows: rows.merged_with(absent))


def find_duplicates(case: Case) -> Finding | None:
    before, after = (one[one.score > _WEAK] for one in (case.reference, case.candidate))
    iou = max(_nms_iou(case, case.reference), case.nms_iou) + _IOU_SLACK
    inside = (_inside(case, case.candidate) & np.logical_not(case.was_clipped))[
        case.candidate.score > _WEAK
    ]
    repeats = int(((_overlaps(after) > iou) & inside).sum())
    if repeats < 5 + len(after) * 0.01 or len(after) - len(before) < repeats / 3:
        return None
    evidence = (
        f"{repeats:,} of the {len(after):,} detections above {_WEAK:g} overlap a better one of "
        f"their class by more than IoU {iou:.2f}, which the reference's do not."
    )
    fix = "Check that NMS runs, with the reference's IoU, and that no result is written twice."
    cause = Cause("duplicates", evidence, fix, values={"detections": repeats})
    return Finding(cause, lambda rows: rows[_overlaps(rows) <= iou])


def find_threshold(case: Case) -> Finding | None:
    if not (len(case.candidate) and (cuts := list(_cuts(case)))):
        return None
    evidence = " ".join(cut.evidence for cut in cuts)
    fix = (
        "Measure mAP with the same settings on both sides: usually confidence 0.001, NMS IoU 0.65, "
        "up to 300 detections and every class of an anchor. Or evaluate the reference as the "
        "application runs, with --conf, --iou, --max-det and --single-label."
    )
    absent = case.reference[np.any([cut.rows for cut in cuts], 0)]
    values = {name: value for cut in cuts for name, value in cut.values.items()}
    return Finding(Cause("threshold", evidence, fix, None, values), absent.merged_with)


def _cuts(case: Case) -> Iterator[_Cut]:
    reference, candidate = case.reference, case.candidate
    lowest, counts = float(candidate.score.min()), case.count(candidate)
    left = np.ones(len(reference), bool)
    lacking = len(reference) - len(candidate)
    below = reference.score < lowest
    if lowest > 2 * reference.score.min(initial=1) and min(below.sum(), lacking) > len(left) / 5:
        text = f"The candidate has no score below {lowest:.3g}, where the reference has"
        yield _Cut(f"{text} {count(int(below.sum()), 'detection')}.", {"conf": lowest}, below)
        left &= ~below

    most, wanted = int(counts.max()), case.count(reference[left])
    full = counts == most
    if (wanted[full] > most * 1.3).sum() >= 3 and full[wanted > most * 1.3].mean() > 0.8:
        text = f"The candidate stops at {count(most, 'detection')} on {full.sum():,} images."
        yield _Cut(text, {"max_det": most}, beyond := left & (reference.ranks() >= most))
        left &= ~beyond

    iou = _nms_iou(case, candidate)
    close = left & (_overlaps(reference) > iou + _IOU_SLACK)
    if min((close & _inside(case, reference)).sum(), lacking) > 20 + left.sum() * 0.02:
        text = f"The candidate's NMS suppresses from an IoU of about {iou:.2f}, which is stricter."
        yield _Cut(text, {"iou": iou}, close)
        left &= ~close

    again = left & _repeats_a_box(reference)
    if min(again.sum(), lacking) > 20 + left.sum() / 10 and _repeats_a_box(candidate).mean() < 0.01:
        text = "The candidate takes only the best class of an anchor, and the reference each."
        yield _Cut(text, {}, again)


def _overlaps(rows: CocoResults) -> Floats:
    """Each row's highest IoU with a better one of its image and class."""
    groups, ranks = rows.image.astype(np.int64) << 32 | rows.class_id, rows.ranks()
    row, other, iou = close_pairs(rows.xyxy, rows.xyxy, (groups, groups), 0.05)
    np.maximum.at(highest := np.zeros(len(rows)), row, iou * (ranks[other] < ranks[row]))
    return highest


def _inside(case: Case, rows: CocoResults) -> Bools:
    """Clipping comes after NMS, and can make boxes overlap more."""
    return np.asarray(~case.at_the_edge(rows.xyxy, rows.image).any(1))


def _nms_iou(case: Case, rows: CocoResults) -> float:
    overlaps = np.sort(_overlaps(rows)[_inside(case, rows)])
    return float(overlaps[int(len(overlaps) * 0.998)]) if len(overlaps) else 1


def _repeats_a_box(rows: CocoResults) -> Bools:
    order, again = rows.by_score(), np.ones(len(rows), bool)
    boxes = np.column_stack([rows.image, rows.xywh])[order]
    again[order[np.unique(boxes, axis=0, return_index=True)[1]]] = False
    return again
