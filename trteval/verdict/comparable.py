"""Refuse two runs whose difference could come from anything but the model."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from trteval.data.dataset import Dataset
from trteval.errors import InputError, examples
from trteval.model.head import GraphNms
from trteval.run.folder import Run, RunData
from trteval.run.record import Settings
from trteval.settings.nms import FULL_CURVE_CONF

_SWAPPED = {("int8", "fp32"), ("int8", "fp16"), ("fp16", "fp32")}


def require_comparable(
    runs: tuple[Run, Run], data: tuple[RunData, RunData], any_settings: bool
) -> list[str]:
    """Raises InputError, or returns warnings about the differences that are allowed."""
    first, second = (run.record for run in runs)
    found = list(label_differences(data[0].dataset, data[1].dataset))
    if found and first.data.path != second.data.path:
        found.append(f"datasets: {first.data.path} against {second.data.path}")
    hashes = [image.sha256 for image in data[1].images]
    changed = [] if found else changed_images(data[0], hashes)
    if not first.labelled:
        found += changed
    settings = [*setting_differences(first.settings, second.settings), *_cut_short(runs, data)]
    own = [one.model.head.graph_nms for one in (first, second) if one.model]
    fixed = [str(nms) for nms in own if nms not in (None, GraphNms())]
    if fixed[1:] and fixed[0] != fixed[1]:
        settings.append(f"NMS: {fixed[0]}, against {fixed[1]}")
    (changed if any_settings else found).extend(settings)
    named = first.labelled or all(one.model and one.model.names for one in (first, second))
    names = [one.dataset.names for one in data]
    if len(names[0]) != len(names[1]) or (named and names[0] != names[1]):
        odd = sorted(set(names[0]) ^ set(names[1]))
        found.append(f"classes: only one has {examples(odd, 3)}" if odd else "classes: their order")
    if found:
        raise InputError(
            "\n".join([f"{runs[0].folder} and {runs[1].folder} are not comparable:", *found])
            + "\nEvaluate both on the same data, with the same settings."
            + (" `trteval explain` says what the difference costs." if found == settings else "")
        )
    notes = [f"The runs differ in their {difference}." for difference in changed]
    if first.model and second.model and (first.model.precision, second.model.precision) in _SWAPPED:
        notes.append("The reference has the lower precision. It comes first: are the two swapped?")
    if first.settings.rect != second.settings.rect:
        notes.append("Only one run has --rect, so the change includes what the square input costs.")
    for role, record in (("reference", first), ("candidate", second)):
        notes += [f"The {role}: {warning}" for warning in record.warnings]
    if not (first.model and second.model):
        notes.append(
            "A run was scored from a file, so its confidence, NMS and resize are unknown and not "
            "checked. If it has faint detections, both sides' deployed ones are filtered from the "
            "scored ones."
        )
        for evaluated in (one for one in (first, second) if one.settings.nms):
            notes[-1] += f" {_how_to_match(evaluated.settings)}"
    return notes


def _cut_short(runs: tuple[Run, Run], data: tuple[RunData, RunData]) -> Iterator[str]:
    """A predictions file does not state its confidence threshold, so infer a high one."""
    for run, own, other in zip(runs, data, data[::-1], strict=True):
        lowest, scores = own.results.score.min(initial=np.inf), other.results.score
        cut = not run.record.model and FULL_CURVE_CONF < lowest < np.inf
        # Agreement needs only what the application keeps.
        if (
            not run.record.labelled
            and lowest < min(one.record.settings.deployed.conf for one in runs) + 0.05
        ):
            continue
        if cut and (below := int((scores < lowest).sum())) > len(scores) / 2:
            yield (
                f"conf: {run.folder} has no score below {lowest:.3g}, where the other has "
                f"{below:,} of its {len(scores):,} detections"
            )


def _how_to_match(settings: Settings) -> str:
    nms = settings.nms
    assert nms
    classes = "every class above that" if nms.multi_label else "only the best class"
    return (
        f"The other took confidence {nms.conf:g}, {classes} from each anchor, NMS IoU {nms.iou:g}, "
        f"at most {nms.max_det} and the {settings.resize} resize, and clipped its boxes to the "
        "image. Where the file's program did otherwise, that shows as a change in AP."
    )


def setting_differences(first: Settings, second: Settings) -> Iterator[str]:
    """A setting that one of them does not record is not compared, nor are deployed thresholds."""
    one, other = first.nms, second.nms
    for name, value in dataclasses.asdict(one).items() if one and other else ():
        if value != getattr(other, name):
            yield f"{name}: {value} against {getattr(other, name)}"
    if one and other and one.multi_label != other.multi_label:
        yield "--single-label takes one class an anchor, as DeepStream-Yolo's exports always do"
    for name in ("resize", "exif") if first.nms and second.nms else ():
        if getattr(first, name) != getattr(second, name):
            yield f"{name}: {getattr(first, name)} against {getattr(second, name)}"


def label_differences(one: Dataset, other: Dataset) -> Iterator[str]:
    ids = [{str(sample.id) for sample in dataset.samples} for dataset in (one, other)]
    if one.labelled != other.labelled:
        yield "labels: only one has any"
    elif ids[0] != ids[1]:
        odd = examples(sorted(ids[0] ^ ids[1]), 3)
        yield f"images: {len(ids[0]):,} against {len(ids[1]):,}; only one has the ids {odd}"
        if ids[0] & ids[1]:
            yield f"--common-images judges them on the {len(ids[0] & ids[1]):,} that they share"
    elif odd_labels := [
        a.file
        for a, b, own, others in zip(
            one.samples, other.samples, one.label_bytes(), other.label_bytes(), strict=True
        )
        if (str(a.id), a.size, own) != (str(b.id), b.size, others)
    ]:
        yield f"labels or sizes: those of {len(odd_labels):,} images, {examples(odd_labels, 3)}"


def changed_images(run: RunData, sha256s: Sequence[str | None]) -> list[str]:
    """The images whose content differs, in words. Images that were never read are skipped."""
    files = [
        sample.file
        for sample, image, other in zip(run.dataset.samples, run.images, sha256s, strict=True)
        if image.sha256 and other and image.sha256 != other
    ]
    return [f"images: the content of {len(files):,}, {examples(files, 3)}"] if files else []
