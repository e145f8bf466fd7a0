"""Compare the outputs that are not scored, such as masks and landmarks, with the reference's.

No label says how good they are. So this fails only a clear departure, which rounding does not give.
"""

from collections.abc import Iterator

import numpy as np

from trteval.boxes import Floats
from trteval.model.detector import Detector
from trteval.run.folder import Run
from trteval.run.unscored import UNSCORED, Sample, read_samples
from trteval.system.text import count
from trteval.verdict.checks import Check
from trteval.verdict.kinship import is_a_conversion
from trteval.verdict.pair import RunPair

_KEY = "unscored"
_MOST_DIFFERENCE = 0.3  # of the spread of the reference's values
_LANDMARK_SPREAD = 0.25  # of a box's size
_CONFIDENT = 0.25
Pairs = list[tuple[Sample, Sample]]


def check_unscored(pair: RunPair) -> Iterator[Check]:
    """Give no check where there are no such outputs, or where the runs are of different models."""
    ours, theirs = (run.record.model for run in pair.runs)
    if not (ours and theirs and ours.unscored_parts and is_a_conversion(pair)):
        return
    what = " and ".join(ours.unscored_parts)
    lacks_columns = ours.head.unscored and not theirs.head.unscored
    lacks_some = lacks_columns or len(theirs.other_outputs) < len(ours.other_outputs)
    # An earlier run has no sample, and does not list the other outputs.
    if lacks_some and (UNSCORED in pair.runs[1].record.files or not theirs.head.unscored):
        yield Check(_KEY, "fail", f"The candidate lacks some of the reference's {what}.")
    elif not (found := dict(_differences(pairs := _paired(*pair.runs), ours))):
        yield Check(
            _KEY,
            "unmeasured",
            f"The runs have no sample of the {what} in common, so those were not compared. "
            "Evaluate both again, on the same images.",
        )
    elif found[part := max(found, key=found.__getitem__)] == np.inf:
        yield Check(_KEY, "fail", f"The {part} hold NaN or infinity, or have another shape.")
    else:
        yield Check(
            _KEY,
            "pass" if found[part] <= _MOST_DIFFERENCE else "fail",
            f"The {part}, which are not scored, differ from the reference's by {found[part]:.0%} "
            f"of their spread on {count(len(pairs), 'image')}. They may differ by "
            f"{_MOST_DIFFERENCE:.0%}.",
        )


def _paired(reference: Run, candidate: Run) -> Pairs:
    """Pair the samples of the same images, each cut to the confident anchors that both have."""
    if not all(UNSCORED in run.record.files for run in (reference, candidate)):
        return []
    before, after = (read_samples(run.folder / UNSCORED) for run in (reference, candidate))
    pairs = []
    for one, other in ((before[key], after[key]) for key in before if key in after):
        _, ours, theirs = np.intersect1d(one.anchors, other.anchors, return_indices=True)
        kept = one.scores[ours] >= min(_CONFIDENT, one.scores.max(initial=0) / 2)
        pairs.append((one.of_anchors(ours[kept]), other.of_anchors(theirs[kept])))
    return pairs


def _differences(pairs: Pairs, model: Detector) -> Iterator[tuple[str, float]]:
    """Give each part's root mean square difference, as a share of the spread of its values."""
    if not pairs:
        return
    parts = iter(model.unscored_parts)
    if unscored := model.head.unscored:
        part = next(parts)
        ours, theirs = (np.concatenate([pair[n].columns for pair in pairs]) for n in (0, 1))
        if len(ours):
            sizes = np.concatenate([one.sizes for one, _ in pairs])[:, None]
            in_pixels = (np.abs(ours) > 2).any(0) & (unscored.what == "landmarks")
            spread = _LANDMARK_SPREAD * np.maximum(sizes, 1)
            others = 1 if unscored.what == "landmarks" else ours.std()
            yield part, _difference(ours, theirs, np.where(in_pixels, spread, others))
    # Exporters rename outputs, so those without the same name are paired in their order.
    names, their_names = model.other_outputs, list(pairs[0][1].outputs)
    paired = names if set(names) <= set(their_names) else their_names[: len(names)]
    for part, name, their_name in zip(parts, names, paired, strict=True):
        ours = np.concatenate([one.outputs[name] for one, _ in pairs])
        theirs = np.concatenate([other.outputs[their_name] for _, other in pairs])
        yield part, _difference(ours, theirs, ours.std())


def _difference(ours: Floats, theirs: Floats, spread: Floats | float) -> float:
    if ours.shape != theirs.shape or not np.isfinite(theirs).all():
        return np.inf
    return float(np.sqrt(np.mean(np.square((theirs - ours) / np.maximum(spread, 1e-6)))))
