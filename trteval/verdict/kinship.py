"""Tell whether a candidate is a conversion of its reference's model, or another model."""

import numpy as np

from trteval.model.detector import precision_rank
from trteval.verdict.agreement import pair_up
from trteval.verdict.pair import RunPair

_SAME_SCORE = 0.005  # the median difference, which no two trainings come near


def is_a_conversion(pair: RunPair) -> bool:
    """Go by what the files record, or else by their precisions and their scores."""
    reference, candidate = (run.record for run in pair.runs)
    sizes = None, candidate.imgsz, candidate.settings.imgsz
    if not candidate.model or reference.imgsz not in sizes:
        return False
    if candidate.source_sha256 == reference.source_sha256:
        return True
    is_lower = precision_rank(candidate.precision) > precision_rank(reference.precision or "fp32")
    is_of_another_file = candidate.conversion and reference.model
    return (is_lower and not is_of_another_file) or _score_alike(pair)


def _score_alike(pair: RunPair) -> bool:
    before, after = (data.deployed for data in pair.untouched)
    old, new, _ = pair_up(before, after)
    return bool(len(old) and np.median(np.abs(before.score[old] - after.score[new])) < _SAME_SCORE)
