"""A float model made ready for INT8: its plain graph, and a copy of it that takes one image."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from trteval.data.classes import choose_classes
from trteval.errors import InputError
from trteval.model.describe import describe_onnx
from trteval.model.head import Head
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.progress import log
from trteval.quantization.branches import scored_convolutions
from trteval.quantization.cost import CostModel
from trteval.quantization.gains import Gains, with_gains
from trteval.quantization.layout import Layout
from trteval.quantization.prepare import as_plain_fp32, for_one_image
from trteval.settings.data import AS_USUAL, ImageSize, Preprocessing

PER_CHANNEL_OPSET = 13
_WALK_BYTES = 620 << 20


class FloatModel:
    """`layout` is what gets written, and `probe` what gets measured. Their nodes correspond.

    `is_scored` says which convolutions lead to boxes or scores. The others stay in float, since
    nothing measures their harm. Harm is measured on the `classes`, or on all if there are none.
    `described` is the model as it runs, and `detector` has the head that harm is measured on.
    """

    def __init__(
        self,
        model: OnnxFile,
        imgsz: ImageSize | None,
        how: Preprocessing = AS_USUAL,
        classes: Sequence[str] = (),
    ) -> None:
        plain = as_plain_fp32(model, PER_CHANNEL_OPSET)
        self.file, self.path, self.preprocessing = model, model.path, how
        self.described = describe_onnx(model, imgsz=imgsz, how=how)
        detector = self.described.in_fp32
        for warning in detector.input_format.warnings:
            log.warning("%s", warning)
        black = np.zeros((1, *detector.size[::-1], 3), np.uint8)
        self.blank: Tensors = {detector.input: np.zeros_like(detector.network_input(black))}
        single, head = self._with_table(plain)
        self.detector = replace(detector, head=head)
        names = detector.names or list(map(str, range(head.classes)))
        self.classes = choose_classes(classes, names, model.path)
        self.layout, self.probe = Layout(plain), Layout(single)
        self.is_scored = scored_convolutions(
            self.probe, head, bool(detector.unscored_parts), self.blank, model.path
        )
        self.costs = CostModel.of(single, self.blank, model.path)
        self._largest = 2 * int(max(self.costs.outputs.max(), self.blank[detector.input].size))

    def evened(self, gains: Gains | None) -> "FloatModel":
        """Give the same model with these gains before its convolutions."""
        if not gains:
            return self
        changed = copy.copy(self)
        changed.layout = Layout(with_gains(self.layout, gains))
        changed.probe = Layout(with_gains(self.probe, gains))
        changed.costs = replace(self.costs, places=changed.layout.topology.convolutions)
        return changed

    def inputs(self, paths: Sequence[Path], mirrors: bool = False) -> Iterator[Tensors]:
        """Through the very preprocessing that evaluation uses. `mirrors` adds each one's."""
        detector = self.detector
        for pixels in detector.letterboxed(paths, self.preprocessing.exif):
            yield {detector.input: detector.network_input(pixels)}
            if mirrors:
                yield {detector.input: detector.network_input(pixels[:, :, ::-1].copy())}

    def as_probe(self, converted: onnx.ModelProto) -> onnx.ModelProto:
        """Make a conversion of this model take one image, and give the table of `detector.head`."""
        return self._with_table(converted)[0]

    def _with_table(self, graph: onnx.ModelProto) -> tuple[onnx.ModelProto, Head]:
        single = for_one_image(graph, self.file.input_axes[0])
        if not (head := layout_of(self.described).head_for_harm(single, self.blank)):
            raise InputError(
                f"{self.path}: its boxes and scores before the selection were not found, so what "
                "INT8 does to them cannot be measured. Quantise a plain export, without NMS."
            )
        return single, head

    def affordable(self, most: int) -> int:
        """As many images as fit in memory, when they go through the layers together."""
        return int(np.clip(_WALK_BYTES // (3 * self._largest), 4, most))
