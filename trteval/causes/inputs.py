"""Run the reference model under the usual input mistakes, to see which gives the candidate."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trteval.backends.onnxruntime.backend import OrtBackend
from trteval.boxes import Floats
from trteval.causes.case import Cause, strongest_partners
from trteval.data.classes import ClassMap
from trteval.data.predictions.results import CocoResults
from trteval.evaluation.loop import detect, in_images
from trteval.model.describe import describe_onnx
from trteval.model.edit import copy_of, rename, set_nodes
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, Stopwatch
from trteval.settings.data import RESIZES, ImageSize, Preprocessing
from trteval.settings.nms import NmsSettings
from trteval.system.children import usable_cores

SAMPLE = 16
_BEST = 10  # detections of each image are compared
_ALIKE = 0.01  # a distance that FP16's rounding stays within
_NEARER = 0.6  # a mistake must leave at most this share of the distance
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_NORMALISATIONS = {  # a gain and an offset, on the right input
    "pixels 255 times too large": (255, 0),
    "pixels divided by 255 once too often": (1 / 255, 0),
    "pixels from -1 to 1": (2, -1),
    "ImageNet's mean and deviation": (1 / _DEVIATION, -_MEAN / _DEVIATION),
    "ImageNet's mean taken off": (1, -_MEAN),
}


class _Mistake(NamedTuple):
    name: str
    words: str
    model: OnnxFile
    how: Preprocessing


@dataclass(frozen=True)
class Rerun:
    """The reference's model and settings, and a sample of its images. It runs on the CPU."""

    model: OnnxFile
    imgsz: ImageSize | None
    how: Preprocessing
    nms: NmsSettings
    classes: ClassMap
    paths: Sequence[Path]
    may_be_int8: bool  # the candidate, whose input then saturates at the calibrated range

    def detections(self, model: OnnxFile, how: Preprocessing) -> CocoResults:
        detector = describe_onnx(self.model, None, self.imgsz, how)
        with closing(OrtBackend(model, detector, [self.nms], 0, for_latency=False)) as backend:
            found = detect(backend, self.paths, usable_cores(), Stopwatch(), how)
            return CocoResults.rounded(self.classes.apply(in_images(list(found), 0)))

    def mistakes(self) -> Iterator[_Mistake]:
        detector = describe_onnx(self.model, None, self.imgsz, self.how)
        how, wanted = self.how, detector.input_format
        other = "bgr" if wanted.channels == "rgb" else "rgb"
        words = f"{other.upper()} in place of {wanted.channels.upper()}"
        yield _Mistake("channel-order", words, self.model, replace(how, channels=other))
        normalisations = {} if detector.input_type == "uint8" else _NORMALISATIONS
        for words, (gain, offset) in normalisations.items():
            yield _Mistake("normalisation", words, normalised(self.model, gain, offset), how)
            if self.may_be_int8 and np.max(gain) > 2:
                clipped = normalised(self.model, gain, offset, wanted.maximum)
                yield _Mistake("normalisation", f"{words}, clipped as INT8 does", clipped, how)
        for resize in (one for one in RESIZES if one != wanted.resize):
            words = f"the {resize} resize ({RESIZES[resize]})"
            yield _Mistake("resize", words, self.model, replace(how, resize=resize))


def find_input_mistake(
    rerun: Rerun, plain: CocoResults, candidate: CocoResults, progress: Progress
) -> tuple[Cause, CocoResults] | None:
    """All rows are of the sample. Also gives the detections that reproduce the candidate's."""
    if not len(candidate) or (before := distance(plain, candidate)) < _ALIKE:
        return None
    mistakes, tried = list(rerun.mistakes()), []
    for number, mistake in enumerate(mistakes):
        progress("Trying input mistakes", number, len(mistakes))
        rows = rerun.detections(mistake.model, mistake.how)
        tried.append((distance(rows, candidate), mistake, rows))
    after, mistake, rows = min(tried, key=lambda one: one[0])
    if after > before * _NEARER:
        return None
    evidence = (
        f"Given {mistake.words}, the reference's model reproduces the candidate on "
        f"{len(rerun.paths)} images: their detections differ by {after:.0%}, and otherwise by "
        f"{before:.0%}."
    )
    wanted = describe_onnx(rerun.model, None, rerun.imgsz, rerun.how).input_format
    fix = {
        "channel-order": f"Give the model {wanted.channels.upper()}. OpenCV decodes to BGR.",
        "normalisation": f"Give the model {wanted}."
        if wanted.is_normalised
        else f"Give the model pixels from 0 to {wanted.maximum}, and no mean.",
        "resize": f"Resize as the reference did ({RESIZES[wanted.resize]}), or evaluate the "
        f"reference with --resize {mistake.how.resize}.",
    }[mistake.name]
    return Cause(mistake.name, evidence, fix, None, {"before": before, "after": after}), rows


def distance(ours: CocoResults, theirs: CocoResults) -> float:
    """From 0 to 1, in score and place. Only scores that `theirs` could hold are compared."""
    apart = total = 0.0
    for one, other in ((ours[ours.score >= theirs.score.min(initial=1)], theirs), (theirs, ours)):
        one, other = one.best_of_each_image(_BEST), other.best_of_each_image(3 * _BEST)
        row, partner, iou = strongest_partners(one, other, 0.66, same_class=True)
        ours_, theirs_ = one.score[row], other.score[partner]
        shared = np.minimum(ours_, theirs_) / np.maximum(ours_, theirs_) * iou
        apart, total = apart + one.score.sum() - (ours_ * shared).sum(), total + one.score.sum()
    return float(apart / total) if total else 0


def normalised(
    model: OnnxFile, gain: float | Floats, offset: float | Floats, limit: float = 1e4
) -> OnnxFile:
    graph, name = (proto := copy_of(model.proto)).graph, model.input.name
    dtype = helper.tensor_dtype_to_np_dtype(model.input.type.tensor_type.elem_type)
    for node in graph.node:
        rename(node.input, {name: f"{name}/Max"})
    steps: list[onnx.NodeProto] = []
    for operator, value in {"Mul": gain, "Add": offset, "Min": limit, "Max": -limit}.items():
        source = steps[-1].output[0] if steps else name
        constant = np.reshape(value, -1 if model.channels_last else (-1, 1, 1)).astype(dtype)
        graph.initializer.append(numpy_helper.from_array(constant, f"{name}/{operator}/by"))
        steps.append(
            helper.make_node(operator, [source, graph.initializer[-1].name], [f"{name}/{operator}"])
        )
    set_nodes(graph, [*steps, *graph.node])
    return replace(model, proto=proto)
