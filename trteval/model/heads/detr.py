"""The DETR family, which needs no NMS: RT-DETR, D-FINE, DEIM, RF-DETR and DETR itself.

Their boxes are shares of the input, which is stretched. The outputs have one of these forms:

- `xyxy`, `score` and `class_id`, chosen in the graph, which scales the boxes by a size input;
- `boxes` and `logits` for each query, or `boxes` and `softmax`, whose last logit means no object;
- one table of `queries`, with a score for each class, or of the `best` score and class.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import onnx

from trteval.boxes import Floats, centres_to_xyxy
from trteval.data.images.input_format import IMAGENET, STANDARD
from trteval.errors import InputError
from trteval.model.detector import DETR, Detector
from trteval.model.edit import NodeWriter
from trteval.model.head import TOP_K, GraphNms, Head
from trteval.model.head_layout import Arrays, Family, Signature
from trteval.model.heads.in_graph_nms import MOST_ROWS, InGraphNms
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.model.rfdetr import rfdetr_metadata
from trteval.model.selection import append_table
from trteval.model.topology import Topology

_COCO_SLOTS = 91  # a score for each of COCO's category ids
_KEPT = 300  # pairs of a query and a class, as the exporters that select them keep
_LEAST_PATCH = 8  # pixels
_MOST_SHARE = 2  # a box may reach beyond the input, but not this far


class DetrHead(InGraphNms):
    @classmethod
    def recognise(cls, model: Signature) -> Iterator[Head]:
        pair = [one for one in model.outputs if len(one.shape) == 3]
        if len(pair) != 2 or model.has_anchor_rows:
            return
        # With four classes both have one shape, and only the names tell them apart.
        boxes, logits = sorted(
            pair, key=lambda one: (one.shape[2] != 4, not re.search("box|det", one.name))
        )
        queries, classes = logits.shape[1:]
        has_more = any(len(one.shape) < 3 for one in model.outputs)
        if boxes.shape[1:] == (queries, 4) and 0 < queries <= MOST_ROWS and not has_more:
            yield Head(
                boxes.name,
                0,
                classes,
                objectness=False,
                graph_nms=GraphNms(TOP_K, max_det=max(queries, _KEPT)),
                outputs={"boxes": boxes, "logits": logits},
                spare_class=boxes.name == "dets",
            )

    @classmethod
    def take_over(
        cls, detector: Detector, file: OnnxFile | None, run_blank: Callable[[], Arrays]
    ) -> Head | None:
        head = detector.head
        is_nms_free = head.graph_nms and head.graph_nms.operator in (TOP_K, GraphNms().operator)
        if head.layout != "in_graph_nms" or not is_nms_free:
            return None
        first = detector.outputs[0]
        head = replace(head, graph_nms=GraphNms(TOP_K, max_det=first.shape[-2]))
        if detector.size_input:
            return head
        if file and not _has_a_decoder(Topology(file.proto.graph)):
            return None
        table = np.nan_to_num(run_blank()[0].astype(np.float32))
        if (
            not 0 < np.abs(table[..., :4]).max(initial=0) < _MOST_SHARE
            or "table" not in head.outputs
        ):
            return None
        if table.shape[-1] == 6 and not (table[..., 5] % 1).any():
            return replace(head, outputs={"best": first})
        return replace(head, classes=table.shape[-1] - 4, outputs={"queries": first}, unscored=None)

    @classmethod
    def family_of(cls, head: Head, file: OnnxFile | None) -> Family | None:
        graph = file and Topology(file.proto.graph)
        if head.layout != "detr" and not (head.graph_nms and graph and _has_a_decoder(graph)):
            return None
        # RT-DETR and its heirs take no mean, unless their backbone is a vision transformer.
        is_older = "softmax" in head.outputs or head.classes == _COCO_SLOTS
        takes_mean = is_older or head.spare_class or (graph and _embeds_patches(graph))
        usual = IMAGENET if takes_mean else STANDARD
        if file and (stated := rfdetr_metadata(file.path, file.metadata)):
            usual = replace(usual, mean=stated.means, std=stated.stds)
        return Family(DETR, replace(usual, resize="stretch"))

    def is_ambiguous(self, graph: onnx.GraphProto | None) -> bool:
        return "logits" in self.head.outputs

    def settled(self, blank: Arrays, graph: onnx.GraphProto | None) -> Head:
        """In a blank image, a softmax puts nearly all on "no object", and a sigmoid nothing."""
        boxes, logits = (array[0].astype(np.float32) for array in blank)
        if np.nanmax(np.abs(boxes)) >= _MOST_SHARE or np.nanmin(logits) >= 0:
            raise InputError(
                f"{self.detector.path}: its outputs, {', '.join(map(str, self.detector.outputs))}, "
                "are not a DETR's boxes from 0 to 1 and its logits. Use the family's own export."
            )
        if np.median(logits[:, -1]) < 0:
            return self.head
        outputs = dict(zip(("boxes", "softmax"), self.detector.outputs, strict=True))
        return replace(self.head, classes=self.head.classes - 1, outputs=outputs)

    @property
    def columns(self) -> str:
        outputs = self.head.outputs
        box = "centre x, centre y, width, height as shares of the input"
        if "boxes" in outputs:
            scores = "softmax, with no object last" if "softmax" in outputs else "sigmoid"
            return f"{box}; the scores are {self.detector.outputs[1].name}, after a {scores}"
        if "best" in outputs:
            return f"{box}, score, class"
        return f"{box}, {self.head.classes} classes" if "queries" in outputs else super().columns

    def rows(self, arrays: Arrays) -> Floats:
        roles = self.head.outputs
        if roles.keys().isdisjoint({"boxes", "queries", "best"}):
            return super().rows(arrays)
        table = arrays[0].astype(np.float32)
        if "best" in roles:
            query, score, class_id = np.indices(table.shape[:2])[1], table[..., 4], table[..., 5]
        else:
            scores = self._scores(arrays)
            flat = scores.reshape(len(scores), -1)
            best = np.argsort(-np.nan_to_num(flat, nan=np.inf), kind="stable")[
                :, : max(table.shape[1], _KEPT)
            ]
            query, class_id = np.divmod(best, scores.shape[2])
            score = np.take_along_axis(flat, best, 1)
        image = np.indices(query.shape)[0]
        xyxy = centres_to_xyxy(table[image, query, :4].reshape(-1, 4) * self._sides)
        return np.column_stack([image.ravel(), xyxy, class_id.ravel(), score.ravel()]).astype("f4")

    def head_for_harm(self, model: onnx.ModelProto, blank: Tensors) -> Head | None:
        roles = {role: output.name for role, output in self.head.outputs.items()}
        if roles.keys().isdisjoint({"boxes", "queries"}):
            return super().head_for_harm(model, blank)
        writer, classes = NodeWriter(model.graph, "queries"), self.head.classes
        if "queries" in roles:
            scores = writer.slice(roles["queries"], 2, 4, 4 + classes)
        elif "softmax" in roles:
            scores = writer.slice(writer.node("Softmax", roles["softmax"], axis=2), 2, 0, classes)
        else:
            scores = writer.node("Sigmoid", roles["logits"])
        boxes = writer.node("Mul", writer.slice(self.head.output, 2, 0, 4), self._sides)
        return append_table(writer, boxes, scores, self.detector.outputs[0].shape[1], classes)

    def steady_output(self, name: str, outputs: Tensors) -> Floats:
        """Rounding reorders the queries, so their masks are added up, each times its score."""
        values = super().steady_output(name, outputs)
        if "boxes" not in self.head.outputs or len(values) != self.detector.outputs[0].shape[1]:
            return values
        scores = self._scores([outputs[one.name] for one in self.detector.outputs])[0].max(1)
        return np.tensordot(np.square(scores), values.astype(np.float32), 1)

    @property
    def _sides(self) -> Floats:
        return np.array(self.detector.size * 2, np.float32)

    def _scores(self, arrays: Arrays) -> Floats:
        """Give each query's score for each class. After a softmax, only its best class counts."""
        if "queries" in self.head.outputs:
            return arrays[0][..., 4:].astype(np.float32)
        logits = arrays[1].astype(np.float32)
        with np.errstate(all="ignore"):
            if "logits" in self.head.outputs:
                return np.asarray(1 / (1 + np.exp(-logits)))
            odds = np.exp(logits - logits.max(2, keepdims=True))
            scores = odds[..., :-1] / odds.sum(2, keepdims=True)
            return np.where(scores < scores.max(2, keepdims=True), 0, scores)


LAYOUT = DetrHead


def _has_a_decoder(graph: Topology) -> bool:
    return any(at not in graph.body for at in graph.linear_layers)


def _embeds_patches(graph: Topology) -> bool:
    """Whether a convolution cuts the image into patches, as a vision transformer's first does."""
    weights = (graph.weights(graph.nodes[at]) for at in graph.convolutions)
    return any(w is not None and w.shape[1] == 3 and w.shape[-1] >= _LEAST_PATCH for w in weights)
