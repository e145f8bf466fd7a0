"""DeepStream-Yolo's exports, which give each anchor's box, best score and class.

Its versions differ in their columns and in the form of a box, so the values for a blank image tell.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from trteval.boxes import Floats, Ints
from trteval.errors import InputError
from trteval.model.edit import needed_nodes
from trteval.model.graph_nms import find_graph_nms
from trteval.model.head import BestClass, Columns, Head, Output
from trteval.model.head_layout import Arrays, DeepStreamParser, HeadLayout, Signature
from trteval.model.heads import find_head
from trteval.model.parts import Tensors, open_part
from trteval.model.topology import Topology
from trteval.settings.nms import NmsSettings, Thresholds


class DeepStreamHead(HeadLayout):
    """This recognises the three outputs. One output looks like YOLOv5's until it has been run."""

    read_on_gpu = True
    deepstream_parser = DeepStreamParser(
        "NvDsInferParseYolo",
        "libnvdsinfer_custom_impl_Yolo.so",
        "Build the parser from the DeepStream-Yolo version that exported this model.",
    )

    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        if len(model.outputs) != 3 or model.surely_has_nms:
            return
        outputs = sorted(model.outputs, key=lambda one: (one.shape[2:] != (4,), one.name))
        boxes, *columns = (replace(one, shape=(model.batch, *one.shape[1:])) for one in outputs)
        rows = boxes.shape[:2]
        is_split = boxes.shape[2:] == (4,) and all(c.shape in (rows, (*rows, 1)) for c in columns)
        if is_split and rows[1] in model.anchor_counts:
            roles = dict(zip(("boxes", "first", "second"), (boxes, *columns), strict=True))
            yield Head(boxes.name, rows[1], 0, objectness=False, outputs=roles)

    @property
    def columns(self) -> str:
        best, outputs = self.head.best_class, self.head.outputs
        assert best
        box = "x1, y1, x2, y2" if best.corners else "centre x, centre y, width, height"
        if "table" in outputs:
            return f"{box} in pixels, score, class" + (", objectness" if best.factor else "")
        score, index = (outputs[role].name for role, _ in (best.score, best.index))
        return f"{box} in pixels; the score is in {score}, and the class in {index}"

    def decode(self, arrays: Arrays, images: int) -> Floats:
        best, by_role = self.head.best_class, self._by_role(arrays, images)
        assert best
        boxes = next(iter(by_role.values()))[..., :4]
        score, index = (by_role[role][..., column] for role, column in (best.score, best.index))
        with np.errstate(all="ignore"):
            if best.factor:
                score = score * by_role[best.factor[0]][..., best.factor[1]]
            if best.corners:
                near, far = boxes[..., :2], boxes[..., 2:]
                boxes = np.concatenate([(near + far) * np.float32(0.5), far - near], 2)
        return np.dstack([boxes, score, index])

    @property
    def table(self) -> Head:
        outputs = {"table": Output(self.head.output, "float32", (1, self.head.anchors, 6))}
        best = BestClass(corners=False, score=("table", 4), index=("table", 5))
        return replace(self.head, outputs=outputs, best_class=best)

    @property
    def table_type(self) -> str:
        return "float32"

    def nms_settings(self, thresholds: Thresholds) -> tuple[NmsSettings, NmsSettings]:
        return replace(thresholds.scored, multi_label=False), thresholds.deployed

    def steady_part(self) -> tuple[Head, slice]:
        """Leave the class out, since rounding may swap two classes of nearly the same score."""
        return replace(self.table, best_class=None, classes=1), slice(5)

    def head_for_harm(self, model: onnx.ModelProto, blank: Tensors) -> Head:
        """Take the last join of the grids, which still has every class's score."""
        nodes, path = model.graph.node, Path(self.detector.path)
        before = needed_nodes(nodes, [_picked_from(model.graph) or ""])
        joins = [nodes[at].output[0] for at in before if nodes[at].op_type == "Concat"]
        arrays = open_part(model, blank, joins[-1:] or [self.head.output], path)(blank)
        outputs = [Output(name, "float32", one.shape) for name, one in arrays.items()]
        return find_head(path, Signature(outputs, 1, self.detector.size, None, None))

    def columns_for_a_board(self) -> Columns:
        best, roles = self.head.best_class, list(self.head.outputs)
        assert best

        def place(role: str, column: int) -> tuple[int, int]:
            return roles.index(role), column

        return Columns(
            transposed=False,
            corners=best.corners,
            objectness=best.factor and place(*best.factor),
            scores=place(*best.score),
            score_count=1,
            index=place(*best.index),
        )

    def from_a_board(
        self, boxes: Floats, box: Ints, class_id: Ints, score: Floats
    ) -> tuple[Floats, Head]:
        return np.column_stack([boxes[box], score, class_id]).astype(np.float32), self.table

    def is_ambiguous(self, graph: onnx.GraphProto | None) -> bool:
        return not self.head.best_class

    def settled(self, blank: Arrays, graph: onnx.GraphProto | None) -> Head:
        by_role = {role: array[0] for role, array in self._by_role(blank, 1).items()}
        boxes = next(iter(by_role.values()))[:, :4]
        places = [
            (role, column)
            for role, array in by_role.items()
            for column in range(4 if array.shape[1] >= 4 else 0, array.shape[1])
        ]
        whole = [at for at in places if not np.nan_to_num(by_role[at[0]][:, at[1]] % 1).any()]
        if "table" in by_role:
            whole = [at for at in whole if at[1] == 5 and len(places) <= 3]
        elif whole[1:]:  # a coarse INT8 gives a blank image no score at all
            whole = [at for at in whole if re.search("class|label", self.head.outputs[at[0]].name)]
        if len(whole) != 1 or self.head.transposed:
            raise InputError(
                f"{self.detector.path}: it picks each anchor's best class, but its outputs, "
                f"{', '.join(map(str, self.detector.outputs))}, are not DeepStream-Yolo's box, "
                "score and class. Use YOLOv5's own export of the weights."
            )
        score, *factor = (at for at in places if at not in whole)
        corners = bool(np.mean((boxes[:, 2:] >= boxes[:, :2]).all(1)) > 0.99)
        return replace(
            self.head,
            layout="deepstream",
            classes=len(self.detector.names or ()),
            objectness=False,
            best_class=BestClass(corners, score, whole[0], *factor),
        )

    def check_blank(self, arrays: Arrays) -> None:
        if (farthest := np.nanmax(self.decode(arrays, 1)[..., :2])) < max(self.detector.size) / 6:
            raise InputError(
                f"{self.detector.path}: its boxes are not in pixels: no centre is past "
                f"{farthest:.3g}. Export it again, with its decoding."
            )

    def _by_role(self, arrays: Arrays, images: int) -> dict[str, Floats]:
        return {
            role: np.atleast_3d(array[:images]).astype(np.float32, copy=False)
            for role, array in zip(self.head.outputs, arrays, strict=True)
        }


LAYOUT = DeepStreamHead


def may_fit(head: Head, graph: onnx.GraphProto | None) -> bool:
    """Whether a single output that looks like YOLOv5's could be this layout instead."""
    return head.channels in (6, 7) and (graph is None or bool(_picked_from(graph)))


def fits(table: Floats, graph: onnx.GraphProto | None) -> bool:
    """Whether it is this layout. The graph shows that, or else the table of a blank image does."""
    if graph is not None:
        return bool(_picked_from(graph))
    has_every_box = table[:, :4].any(1).all()
    if table.shape[1] not in (6, 7) or not has_every_box:
        return False
    score, index = table[:, 4], table[:, 5]
    return bool(not (index % 1).any() and (index != 1).any() and (score % 1).any())


def _picked_from(graph: onnx.GraphProto) -> str | None:
    """Find the tensor from which a graph with no NMS picks each anchor's best class, if it does."""
    topology = Topology(graph)
    tail = (node for at, node in enumerate(topology.nodes) if at not in topology.body)
    picked = next((node.input[0] for node in tail if node.op_type == "ArgMax"), None)
    return None if find_graph_nms(graph) else picked
