"""A float model made ready for INT8: its plain graph, and a copy of it that takes one image."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.errors import InputError
from trteval.model.describe import describe_onnx
from trteval.model.edit import needed_nodes
from trteval.model.graph_nms import best_class_input
from trteval.model.head import Head, Output
from trteval.model.head_layout import Signature, layout_of
from trteval.model.heads import find_head
from trteval.model.onnx_file import OnnxFile, declared_shape
from trteval.model.parts import Tensors, open_part
from trteval.progress import log
from trteval.quantization.cost import CostModel
from trteval.quantization.layout import Layout
from trteval.quantization.prepare import as_plain_fp32, for_one_image
from trteval.settings.data import AS_YOLOV5, ImageSize, Preprocessing

PER_CHANNEL_OPSET = 13
_WALK_BYTES = 620 << 20


class FloatModel:
    """`layout` is what gets written, and `probe` what gets measured. Their nodes correspond."""

    def __init__(
        self, model: OnnxFile, imgsz: ImageSize | None, how: Preprocessing = AS_YOLOV5
    ) -> None:
        plain = as_plain_fp32(model, PER_CHANNEL_OPSET)
        self.file, self.path, self.preprocessing = model, model.path, how
        self.detector = detector = describe_onnx(model, imgsz=imgsz, how=how)
        for warning in detector.input_format.warnings:
            log.warning("%s", warning)
        if not layout_of(detector).read_on_gpu:
            raise InputError(
                f"{model.path}: its output is not one row for each anchor, so what INT8 does to "
                "them cannot be measured. Quantise a plain export, without NMS."
            )
        single = for_one_image(plain, declared_shape(model.input)[0])
        self.blank: Tensors = {detector.input: np.zeros((1, *detector.input_shape[1:]), "f4")}
        self.layout, self.probe = Layout(plain), Layout(single)
        if detector.head.best_class:
            self.detector = replace(detector, head=self._head_before_the_pick())
        self.costs = CostModel.of(single, self.blank, model.path)
        self._largest = 2 * int(max(self.costs.outputs.max(), self.blank[detector.input].size))

    def _head_before_the_pick(self) -> Head:
        """Harm needs every class's score, which the last join of the grids still has."""
        model, nodes, detector = self.probe.model, self.probe.topology.nodes, self.detector
        before = needed_nodes(nodes, [best_class_input(model.graph) or ""])
        joins = [nodes[at].output[0] for at in before if nodes[at].op_type == "Concat"]
        arrays = open_part(model, self.blank, joins[-1:] or [detector.head.output], self.path)(
            self.blank
        )
        outputs = [Output(name, "float32", one.shape) for name, one in arrays.items()]
        return find_head(self.path, Signature(outputs, 1, detector.size, None, None))

    def inputs(self, paths: Sequence[Path]) -> Iterator[Tensors]:
        """Through the very preprocessing that evaluation uses."""
        detector = self.detector
        with closing(load_batches(paths, detector.size, 1, 2, self.preprocessing)) as batches:
            for batch in batches:
                yield {detector.input: to_network_input(batch.pixels, wanted=detector.input_format)}

    def affordable(self, most: int) -> int:
        """As many images as fit in memory, when they go through the layers together."""
        return int(np.clip(_WALK_BYTES // (3 * self._largest), 4, most))
