"""Withhold a pass where the comparison cannot show a loss, so that a pass would mean nothing."""

from collections.abc import Iterator

import numpy as np

from trteval.errors import examples
from trteval.estimates import interval
from trteval.run.record import RunRecord
from trteval.settings.nms import IN_GRAPH, NmsSettings
from trteval.system.text import count
from trteval.verdict.checks import Check
from trteval.verdict.comparable import are_swapped
from trteval.verdict.figures import Figures
from trteval.verdict.kinship import is_a_conversion
from trteval.verdict.limits import Limits
from trteval.verdict.pair import RunPair

_USUAL_DROP = 1  # points, where there is no max_drop
_TIMES_MAX_DROP, _LEAST_AP, _ENOUGH_AP = 5, 1, 10
_LARGE_GAIN, _SURE_GAIN, _GAIN_WITHOUT_INTERVAL = 2, 1, 3  # points
_MANY_LABELS = 0.3  # of all, in classes that the reference does not find
_GAP_SHARE = 0.1  # of max_drop, by which views may differ without it mattering


def check_doubts(pair: RunPair, figures: Figures, limits: Limits) -> Iterator[Check]:
    """List the reasons for giving no pass. More views of the same images settle none of them."""
    reference, candidate = (run.record for run in pair.runs)
    yield from _doubts(
        "reference",
        _useless_reference(figures, limits),
        _useless_classes(figures, limits),
        _nothing_deployed(figures, limits),
        _suspect_gain(pair, figures),
        _handicapped_reference(reference, candidate),
        _cut_at_max_det(pair),
    )
    yield from check_sample(figures, limits)
    yield from _doubts("calibration", _calibrated_on_the_test(candidate))


def check_sample(figures: Figures, limits: Limits) -> Iterator[Check]:
    """List the reasons why these images, or their views, give no sound interval."""
    yield from _doubts("views", _views_disagree(figures, limits))
    yield from _doubts("scenes", _too_few_scenes(figures))


def _doubts(key: str, *reasons: str | None) -> Iterator[Check]:
    return (Check(key, "inconclusive", one, too_few_images=True) for one in reasons if one)


def _max_drop(limits: Limits) -> float:
    return _USUAL_DROP if limits.max_drop is None else limits.max_drop


def _useless_reference(figures: Figures, limits: Limits) -> str | None:
    """A floor needs no reference, and a max_drop of 100 asks for no limit on AP."""
    ap = figures.delta.ap
    drop = _max_drop(limits)
    has_floor = any(row.is_floor_in_per_cent for row in limits.in_force.values())
    if not ap or drop == 100 or (has_floor and limits.max_drop is None):
        return None
    needed = max(min(_TIMES_MAX_DROP * drop, _ENOUGH_AP), drop, _LEAST_AP)
    if ap.reference * 100 > needed:
        return None
    return (
        f"The reference's COCO AP is only {ap.reference * 100:.1f}, so a limit of {drop:g} on its "
        f"drop says little; that needs an AP over {needed:g}. Check that the labels, their classes "
        "and the input fit the model."
    )


def _useless_classes(figures: Figures, limits: Limits) -> str | None:
    """Notice classes that the reference does not find, if they are common or have a limit."""
    classes = figures.delta.per_class
    named = limits.max_class_drop if isinstance(limits.max_class_drop, dict) else {}
    unfound = [one for one in classes if one.ap.reference * 100 < _LEAST_AP]
    if sum(one.labels for one in unfound) < _MANY_LABELS * sum(one.labels for one in classes):
        unfound = [one for one in unfound if one.name in named]
    if not unfound or _max_drop(limits) == 100 or _useless_reference(figures, limits):
        return None
    commonest_first = sorted(unfound, key=lambda one: -one.labels)
    return (
        f"The reference has almost no AP on {examples((one.name for one in commonest_first), 3)}, "
        f"with {count(sum(one.labels for one in unfound), 'label')}, so no loss could show there. "
        "Check those labels, or choose the other classes with --classes."
    )


def _nothing_deployed(figures: Figures, limits: Limits) -> str | None:
    reference = figures.deployed[0]
    if not reference or reference.true_positives or _max_drop(limits) == 100:
        return None
    return (
        "The reference finds no labelled object at its deployed confidence, so no loss could show "
        "there. Give --deploy-conf the application's."
    )


def _suspect_gain(pair: RunPair, figures: Figures) -> str | None:
    ap = figures.delta.ap
    if not ap or figures.all_classes.invalid_interval_reason:
        return None
    surely = _SURE_GAIN if figures.resampling.confidence else _GAIN_WITHOUT_INTERVAL
    is_large = ap.value * 100 > _LARGE_GAIN and ap.low * 100 > surely
    if not (is_large and is_a_conversion(pair)):
        return None
    return (
        f"COCO AP rose by {interval(ap)} points. A conversion cannot gain that much, so the "
        "reference is probably wrong, and could hide a loss. Make it from this candidate's own "
        "FP32 model, with the same input."
    )


def _handicapped_reference(reference: RunRecord, candidate: RunRecord) -> str | None:
    if are_swapped(reference, candidate):
        return (
            "The reference has a lower precision than the candidate, so a loss would show as a "
            "gain. Give the reference first."
        )
    if candidate.settings.rect and not reference.settings.rect:
        return "Only the candidate has --rect, whose gain could hide a loss. Give it to both."
    if nonfinite := reference.counts.nonfinite_anchors:
        return (
            f"The reference gives NaN or infinity at {count(nonfinite, 'anchor')}, so it could "
            "hide a loss. Make it in FP32."
        )
    return None


def _cut_at_max_det(pair: RunPair) -> str | None:
    """Notice objects that the default cap hides. A lower cap is the application's own choice."""
    nms = pair.runs[0].record.settings.nms
    if not nms or nms.method == IN_GRAPH or nms.max_det < NmsSettings().max_det:
        return None
    data = pair.untouched[0]
    is_full = np.bincount(data.deployed.image, minlength=len(data.images)) >= nms.max_det
    if data.dataset.labelled:
        is_full &= [len(sample.labels) > nms.max_det for sample in data.dataset.samples]
    if not is_full.any():
        return None
    return (
        f"The reference stopped at {nms.max_det:,} deployed detections on "
        f"{count(int(is_full.sum()), 'image')}, so the loss of further objects cannot show. "
        "Evaluate both with a higher --max-det."
    )


def do_views_disagree(low: float, high: float, max_drop: float) -> bool:
    """Whether the interval of the gap between untouched and shifted views is clear of zero."""
    return max(low, -high) * 100 > _GAP_SHARE * max_drop


def _views_disagree(figures: Figures, limits: Limits) -> str | None:
    gap, untouched = figures.view_gap, figures.untouched
    if not (gap and untouched) or figures.all_classes.invalid_interval_reason:
        return None
    if not do_views_disagree(gap.low, gap.high, _max_drop(limits)):
        return None
    return (
        f"COCO AP changed by {interval(untouched)} on the untouched images, which disagrees with "
        f"their shifted views by {interval(gap)}. So the loss is not rounding noise, and views "
        "cannot stand for the images. Judge it with --views 1."
    )


def _too_few_scenes(figures: Figures) -> str | None:
    agreement = figures.agreement
    changes = agreement.lost, agreement.new, agreement.box_drift, figures.delta.ap
    if not figures.too_few_scenes or not any(one and abs(one.value) > 1e-9 for one in changes):
        return None
    return (
        f"The images look like frames of only {count(figures.too_few_scenes, 'scene')}, which is "
        "too few for an interval. Add other scenes, or say which images belong together with "
        "--group-by; '.*' says that all are independent."
    )


def _calibrated_on_the_test(candidate: RunRecord) -> str | None:
    if not (candidate.conversion and (overlap := candidate.conversion.calibration_overlap)):
        return None
    return (
        f"The candidate was calibrated on {overlap:,} of these images, so it may do better on "
        "them than on others. Calibrate it on other images, or test it on others."
    )
