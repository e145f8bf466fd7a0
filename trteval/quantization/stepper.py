"""Walk a set of images through a graph, one layer at a time."""

from collections.abc import Iterable
from pathlib import Path

import onnx

from trteval.model.parts import Tensors, open_part


class Stepper:
    """Holds, for each image, just the tensors that later nodes still read.

    The model's initializers may be changed until the walk has passed their nodes.
    """

    def __init__(self, model: onnx.ModelProto, images: Iterable[Tensors], path: Path) -> None:
        self._model, self._path, self._done = model, path, 0
        self.images = list(images)

    def advance_to(self, position: int) -> None:
        """Run the nodes before `position`."""
        nodes = self._model.graph.node
        later = {name for node in nodes[position:] for name in node.input}
        later.update(value.name for value in self._model.graph.output)
        passed = (node for node in nodes[self._done : position] if node.op_type != "Constant")
        if made := [name for node in passed for name in node.output if name in later]:
            run = open_part(self._model, self.images[0], made, self._path)
            for index, tensors in enumerate(self.images):
                self.images[index] = {n: tensors[n] for n in tensors if n in later} | run(tensors)
        self._done = position
