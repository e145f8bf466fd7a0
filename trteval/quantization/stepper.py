"""Walk a set of images through a graph, one layer at a time."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.model.parts import Tensors, open_part
from trteval.quantization.fp16_ranges import FP16_MAX


class Stepper:
    """Holds, for each image, just the tensors that later nodes still read, in FP16 where they fit.

    The model's initializers may be changed until the walk has passed their nodes.
    """

    def __init__(self, model: onnx.ModelProto, images: Iterable[Tensors], path: Path) -> None:
        self._model, self._path, self._done = model, path, 0
        self.images = list(map(_narrowed, images))

    def advance_to(self, position: int) -> None:
        """Run the nodes before `position`."""
        nodes = self._model.graph.node
        later = {name for node in nodes[position:] for name in node.input}
        later.update(value.name for value in self._model.graph.output)
        passed = (node for node in nodes[self._done : position] if node.op_type != "Constant")
        if made := [name for node in passed for name in node.output if name in later]:
            read = {name for node in nodes[self._done : position] for name in node.input}
            run = open_part(self._model, _widened(self.images[0], read), made, self._path)
            for index, tensors in enumerate(self.images):
                new = _narrowed(run(_widened(tensors, read)))
                self.images[index] = {n: tensors[n] for n in tensors if n in later} | new
        self._done = position


def _narrowed(tensors: Tensors) -> Tensors:
    def fits(array: Floats) -> bool:
        is_large = array.dtype == np.float32 and array.ndim > 2 and array.size > 0
        return bool(is_large and max(array.max(), -array.min()) < FP16_MAX)

    return {name: one.astype(np.float16) if fits(one) else one for name, one in tensors.items()}


def _widened(tensors: Tensors, names: Collection[str]) -> Tensors:
    wanted = ((name, one) for name, one in tensors.items() if name in names)
    return {
        name: one.astype(np.float32) if one.dtype == np.float16 else one for name, one in wanted
    }
