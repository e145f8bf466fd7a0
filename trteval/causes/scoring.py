"""Find what changed in the classes and the scores of the objects that both runs have."""

from dataclasses import replace

import numpy as np

from trteval.causes.case import Case, Cause, Finding, is_beyond_chance, strongest_partners
from trteval.system.text import count

_SAME_BOX = 0.6
_CLEAR = 0.4  # rounding swaps only close scores, so the old class must fall below this of the new
_FEWEST_IMAGES = 3
_LEAST_SHIFT = 0.02


def find_class_order(case: Case) -> Finding | None:
    objects, found, names = case.objects, case.candidate, case.dataset.names
    row, other, _ = strongest_partners(objects, found, _SAME_BOX, same_class=False)
    kept, same, _ = strongest_partners(objects, found, _SAME_BOX, same_class=True)
    own_score = np.zeros(len(objects))
    own_score[kept] = found.score[same]
    # A faint detection of another class on a lost object is chance.
    faint = found.score[other] < _CLEAR * objects.score[row]
    row, other = row[~faint], other[~faint]
    if len(row) < len(objects) / 2:
        return None
    was, now = objects.class_id[row], found.class_id[other]
    is_clear = (own_score[row] < _CLEAR * found.score[other]) | (was == now)
    seen = np.unique(np.column_stack([now, was, objects.image[row]])[is_clear], axis=0)
    pairs, images = np.unique(seen[:, :2], axis=0, return_counts=True)
    support = dict(zip(map(tuple, pairs.tolist()), images.tolist(), strict=True))
    totals = np.bincount(seen[:, 0], minlength=len(names))
    # Each of the candidate's classes that nearly always lies on one other class, the surest first.
    moved = [
        (new, old)
        for (new, old), number in sorted(support.items(), key=lambda item: -item[1])
        if new != old and number > totals[new] * 0.6
    ]
    proof = (support[new, old] + support.get((old, new), 0) for new, old in moved)
    if max(proof, default=0) < _FEWEST_IMAGES and len(moved) < max(
        len(support) / 2, _FEWEST_IMAGES
    ):
        return None

    table, changed = np.arange(len(names), dtype=np.int32), was != now
    steps = np.bincount((now - was) % len(names))
    shown = ", ".join(f"{names[old]!r} comes as {names[new]!r}" for new, old in moved[:3])
    evidence = f"{changed.sum():,} of {count(len(row), 'object')} have another class: {shown}."
    if (step := int(steps.argmax())) and steps[step] > len(row) * 0.8 and len(names) > 2:
        table, step = np.roll(table, step), step - len(names) * (step > len(names) / 2)
        evidence += f" The class numbers are off by {step:+}."
    else:
        table[[new for new, _ in moved]] = [old for _, old in moved]
    fix = (
        "Give the application the model's own list of classes, in its order and counted from 0. "
        "If only the file is numbered otherwise, score it with --names or --class-ids."
    )
    cause = Cause("class-order", evidence, fix, values={"share": float(changed.mean())})
    return Finding(cause, lambda rows: replace(rows, class_id=table[rows.class_id]))


def find_score_shift(case: Case) -> Finding | None:
    """Undoing it keeps the order of the detections, and so their AP."""
    row, other, _ = strongest_partners(case.objects, case.candidate, 0.5, same_class=True)
    before, after = case.objects.score[row], case.candidate.score[other]
    if not is_beyond_chance(np.sign(after - before), case.objects.image[row]):
        return None
    if abs(shift := float(np.median(after - before))) < _LEAST_SHIFT:
        return None
    evidence = (
        f"On the {count(len(row), 'object')} that both runs find, the median score is "
        f"{np.median(after):.2f} in place of {np.median(before):.2f}. A shift of all scores leaves "
        "AP as it is, and changes what a fixed confidence keeps."
    )
    fix = (
        "Check the model's input, and that a score is objectness times class probability, with no "
        "second sigmoid. If the shift comes from INT8, `trteval thresholds CANDIDATE --match "
        "REFERENCE` gives the confidence to deploy."
    )
    return Finding(Cause("score-shift", evidence, fix, values={"by": shift}), lambda rows: rows)
