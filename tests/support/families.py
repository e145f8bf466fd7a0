"""DEIMv2 with the outputs of the other DETRs' exporters, and models with other kinds of input."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from trteval.data.classes import COCO_IDS
from trteval.data.images.input_format import IMAGENET
from trteval.model.edit import NodeWriter, drop_unused, rename, sort_nodes

_LOGITS, _BOXES = "/model/decoder/Gather_7_output_0", "/model/decoder/Gather_8_output_0"


def _floats(values):
    return np.array(values, np.float32)


def with_prefix(model, steps):
    """`steps` takes a writer and the new input, and gives what the model took before."""
    graph = model.graph
    name = graph.input[0].name
    for node in graph.node:
        rename(node.input, {name: "prepared"})
    steps(NodeWriter(graph, "prefix"), name)
    graph.node[-1].output[0] = "prepared"
    sort_nodes(graph)
    return model


def taking_imagenets_mean(model):
    mean, std = (_floats(one).reshape(3, 1, 1) for one in (IMAGENET.mean, IMAGENET.std))
    return with_prefix(model, lambda w, x: w.node("Add", w.node("Mul", x, std), mean))


def with_other_input(source, path, dtype, channels_last):
    model = onnx.load(source)

    def steps(writer, x):
        x = writer.node("Cast", x, to=onnx.TensorProto.FLOAT)
        x = writer.node("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
        return writer.node("Div", x, _floats(255)) if dtype == "uint8" else x

    image = with_prefix(model, steps).graph.input[0].type.tensor_type
    image.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    if channels_last:
        image.shape.dim.append(image.shape.dim.pop(1))
    onnx.save(model, path)
    return Path(path)


def as_exported_by(real, exporter, names=()):
    """Write DEIMv2 with that exporter's outputs and input. It finds what it found before."""
    model = onnx.load(real / "models/deimv2_atto.onnx")
    graph, writer = model.graph, NodeWriter(model.graph, "ending")
    scores = writer.node("Sigmoid", _LOGITS)
    with_unused = writer.node("Pad", _LOGITS, [0, 0, 0, 0, 0, 1], _floats(-30))
    by_id = [COCO_IDS.index(n) if n in COCO_IDS else 80 for n in range(91)]
    best = writer.node("ReduceMax", scores, axes=[2])
    index = writer.node("Cast", writer.node("ArgMax", scores, axis=2), to=onnx.TensorProto.FLOAT)
    no_object = writer.node(
        "Pad", writer.node("Add", _LOGITS, _floats(3)), [0] * 5 + [1], _floats(3)
    )
    outputs = {
        "transformers": {"logits": _LOGITS, "pred_boxes": _BOXES},
        "softmax": {"logits": no_object, "pred_boxes": _BOXES},
        "rf-detr": {"dets": _BOXES, "labels": writer.node("Gather", with_unused, by_id, axis=2)},
        "rf-detr, retrained": {"dets": _BOXES, "labels": with_unused},
        "ultralytics": {"output0": writer.node("Concat", _BOXES, scores, axis=2)},
        "ultralytics, best": {"output0": writer.node("Concat", _BOXES, best, index, axis=2)},
    }[exporter]
    del graph.output[:], graph.input[1]
    for name, tensor in outputs.items():
        graph.node.append(helper.make_node("Identity", [tensor], [f"{name}/new"]))
        graph.output.append(helper.make_tensor_value_info(f"{name}/new", 1, ["N", "queries", "n"]))
    drop_unused(graph)
    for node in graph.node:
        rename(node.output, {f"{name}/new": name for name in outputs})
    for value in graph.output:
        value.name = value.name.removesuffix("/new")
    if names:
        stated = {"means": IMAGENET.mean, "stds": IMAGENET.std, "num_classes": 90}
        stated["class_id_to_name"] = dict(zip(COCO_IDS, names, strict=True))
        helper.set_model_props(model, {"rfdetr_inference": json.dumps(stated)})
    if exporter.startswith(("rf-detr", "softmax")):
        taking_imagenets_mean(model)
    onnx.save(model, path := Path("exported.onnx"))
    return path
