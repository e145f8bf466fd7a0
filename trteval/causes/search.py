"""Look for each kind of cause in turn, and rank those found by what undoing them gains."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trteval.boxes import Ints
from trteval.causes.case import Case, Cause, Finding
from trteval.causes.geometry import find_moved_boxes
from trteval.causes.scoring import find_class_order, find_score_shift
from trteval.causes.selection import find_duplicates, find_missing_images, find_threshold
from trteval.data.dataset import Dataset, Labels
from trteval.data.predictions.results import CocoResults
from trteval.metrics.weighted import coco_ap
from trteval.progress import Progress

# Each sees the candidate with the earlier findings undone. Boxes may have been moved in two ways.
_REPAIRS = (find_moved_boxes, find_moved_boxes, find_class_order, find_duplicates)
_OTHERS = (find_score_shift, find_missing_images, find_threshold)


class InputCheck(NamedTuple):
    """From the candidate's detections on `images`, `find` gives an input mistake and its own."""

    images: Ints
    find: Callable[[CocoResults, Progress], tuple[Cause, CocoResults] | None]


def find_causes(case: Case, progress: Progress, inputs: InputCheck | None = None) -> list[Cause]:
    """The most likely first."""
    progress("Looking for causes", 0, 0)
    findings, repaired = _findings(case)
    first = []
    if inputs:
        images = inputs.images
        if found := inputs.find(repaired.of_images(images), progress):
            # A wrong input also lowers scores and loses objects, which are then no causes.
            sample = case.dataset.of_images(images), found[1], case.candidate.of_images(images)
            left = {
                one.cause.name for one in _findings(Case(*sample, case.canvas, case.nms_iou))[0]
            }
            findings, first = [one for one in findings if one.cause.name in left], [found[0]]
    if not (findings or first):
        return []
    labelled = bool(case.dataset.label_counts().any())
    dataset = case.dataset if labelled else _labelled_by_the_reference(case)
    best = coco_ap(dataset, _undone(case.candidate, findings))
    without = ([other for other in findings if other is not one] for one in findings)
    gains = [best - coco_ap(dataset, _undone(case.candidate, others)) for others in without]
    ranked = sorted(
        zip((one.cause for one in findings), gains, strict=True),
        key=lambda pair: (pair[0].name == "score-shift", -pair[1]),
    )
    ranked[:0] = [(cause, coco_ap(dataset, case.reference) - best) for cause in first]
    return [replace(cause, recovered=gain if labelled else None) for cause, gain in ranked]


def _findings(case: Case) -> tuple[list[Finding], CocoResults]:
    """Also the candidate's own detections, with the boxes and classes put right."""
    findings: list[Finding] = []
    given = case.candidate
    case = replace(case, was_clipped=np.asarray(case.at_the_edge(given.xyxy, given.image).any(1)))
    for number, search in enumerate(_REPAIRS):
        if (findings or number != 1) and (found := search(case)):
            findings.append(found)
            case = replace(case, candidate=found.undo(case.candidate))
    repaired = case.candidate
    for search in _OTHERS:
        if found := search(case):
            findings.append(found)
            case = replace(case, candidate=found.undo(case.candidate))
    return findings, repaired


def _undone(rows: CocoResults, findings: Sequence[Finding]) -> CocoResults:
    for finding in findings:
        rows = finding.undo(rows)
    return rows


def _labelled_by_the_reference(case: Case) -> Dataset:
    rows, samples = case.confident, case.dataset.samples
    labels = (
        Labels.plain(rows.xywh[part], rows.class_id[part]) for part in rows.slices(len(samples))
    )
    pairs = zip(samples, labels, strict=True)
    return replace(case.dataset, samples=[replace(sample, labels=own) for sample, own in pairs])
