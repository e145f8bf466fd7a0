"""A float model made ready for INT8: its plain graph, and a copy of it that takes one image."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.data.classes import choose_classes
from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.errors import InputError
from trteval.model.describe import describe_onnx
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import OnnxFile, declared_shape
from trteval.model.parts import Tensors
from trteval.progress import log
from trteval.quantization.branches import scored_convolutions
from trteval.quantization.cost import CostModel
from trteval.quantization.layout import Layout
from trteval.quantization.prepare import as_plain_fp32, for_one_image
from trteval.settings.data import AS_YOLOV5, ImageSize, Preprocessing

PER_CHANNEL_OPSET = 13
_WALK_BYTES = 620 << 20


class FloatModel:
    """`layout` is what gets written, and `probe` what gets measured. Their nodes correspond.

    `is_scored` says which convolutions lead to boxes or scores. The others stay in float, since
    nothing measures their harm. Harm is measured on the `classes`, or on all if there are none.
    """

    def __init__(
        self,
        model: OnnxFile,
        imgsz: ImageSize | None,
        how: Preprocessing = AS_YOLOV5,
        classes: Sequence[str] = (),
    ) -> None:
        plain = as_plain_fp32(model, PER_CHANNEL_OPSET)
        self.file, self.path, self.preprocessing = model, model.path, how
        detector = describe_onnx(model, imgsz=imgsz, how=how)
        for warning in detector.input_format.warnings:
            log.warning("%s", warning)
        single = for_one_image(plain, declared_shape(model.input)[0])
        self.blank: Tensors = {detector.input: np.zeros((1, *detector.input_shape[1:]), "f4")}
        if not (head := layout_of(detector).head_for_harm(single, self.blank)):
            raise InputError(
                f"{model.path}: its output is not one row for each anchor, so what INT8 does to "
                "them cannot be measured. Quantise a plain export, without NMS."
            )
        self.detector = replace(detector, head=head)
        names = detector.names or list(map(str, range(head.classes)))
        self.classes = choose_classes(classes, names, model.path)
        self.layout, self.probe = Layout(plain), Layout(single)
        self.is_scored = scored_convolutions(self.probe, head, self.blank, model.path)
        self.costs = CostModel.of(single, self.blank, model.path)
        self._largest = 2 * int(max(self.costs.outputs.max(), self.blank[detector.input].size))

    def inputs(self, paths: Sequence[Path]) -> Iterator[Tensors]:
        """Through the very preprocessing that evaluation uses."""
        detector = self.detector
        with closing(load_batches(paths, detector.size, 1, 2, self.preprocessing)) as batches:
            for batch in batches:
                yield {detector.input: to_network_input(batch.pixels, wanted=detector.input_format)}

    def affordable(self, most: int) -> int:
        """As many images as fit in memory, when they go through the layers together."""
        return int(np.clip(_WALK_BYTES // (3 * self._largest), 4, most))
