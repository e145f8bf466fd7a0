"""A detector of nine convolutions with every structure that quantisation must handle."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support.datasets import write
from trteval.data.paths import find_images
from trteval.model.session import Session
from trteval.synthetic.dataset import write_dataset

CONVS = {  # outputs, inputs, kernel
    "stem": (8, 3, 8),
    "branch1": (8, 8, 1),
    "branch2": (8, 8, 3),
    "down": (8, 8, 3),
    "side": (8, 8, 1),
    "merge": (8, 16, 1),
    "deep": (8, 8, 3),
    "head16": (21, 8, 1),
    "head32": (21, 8, 1),
}


def tiny_model(path="tiny.onnx", batch=1, opset=12, change=lambda weights: None):
    """64x64 and two classes. No node has a name. `change` may edit the weights by name."""

    def conv(name, source, options="", silu=True):
        text = f"{name}_raw = Conv<{options}>({source}, {name}_w, {name}_b) ".replace("<>", "")
        gate = f"{name}_gate = Sigmoid({name}_raw) {name} = Mul({name}_raw, {name}_gate) "
        return text + gate * silu

    def decode(name):
        return f"""{name}_cells = Reshape({name}_raw, cells_shape)
            {name}_rows = Transpose<perm=[0,1,3,2]>({name}_cells)
            {name} = Reshape({name}_rows, rows_shape) """

    halving, lead = "strides=[2,2], pads=[1,1,1,1]", batch or 0
    cells = {"head16": 16, "head32": 4}
    body = (
        conv("stem", "image", "strides=[8,8]")
        + conv("branch1", "stem")
        + conv("branch2", "branch1", "pads=[2,2,2,2], dilations=[2,2]")
        + "residual = Add(stem, branch2) "
        + conv("down", "residual", halving)
        + conv("deep", "down", halving + ", group=2")
        + conv("side", "deep")
        + 'up = Resize<mode="nearest">(side, roi, twice) '
        + "pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(down) "
        + "joined = Concat<axis=1>(up, pooled) "
        + conv("merge", "joined")
        + conv("head16", "merge", silu=False)
        + conv("head32", "deep", silu=False)
        + "".join(map(decode, cells))
        + """logits = Concat<axis=1>(head16, head32)  unit = Sigmoid(logits)
            raw_boxes = Slice(unit, zero, four, two)  scores = Slice(unit, four, seven, two)
            boxes = Mul(raw_boxes, side_px)  output = Concat<axis=2>(boxes, scores)"""
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 7, opset_import: ["": {opset}]>
        tiny (float[{batch or "N"}, 3, 64, 64] image) => (float[{batch or "N"}, 60, 7] output)
        <int64[4] cells_shape = {{{lead}, 3, 7, -1}}, int64[3] rows_shape = {{{lead}, -1, 7}},
         int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] four = {{4}}, int64[1] seven = {{7}},
         float[4] twice = {{1, 1, 2, 2}}, float side_px = {{64}}> {{ {body} }}"""
    )
    random, weights = np.random.default_rng(0), {"roi": np.zeros(0)}
    for name, (outputs, inputs, kernel) in CONVS.items():
        shape = (outputs, inputs // (2 if name == "deep" else 1), kernel, kernel)
        weights[f"{name}_w"] = random.normal(size=shape) * 1.8 / np.prod(shape[1:]) ** 0.5
        weights[f"{name}_b"] = random.normal(size=outputs) / 4
    change(weights)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype("f4"), name))
    onnx.save(model, path)
    return path


def pictures(folder, count=8):
    write_dataset(folder, count).unlink()
    return find_images(folder)


def listed(path, images):
    return write(path, "\n".join(map(str, images)))


def run(model, image=None):
    """The first output of a file or a graph, on `image` or on seeded noise."""
    proto = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    source = proto.graph.input[0]
    shape = [side.dim_value or 1 for side in source.type.tensor_type.shape.dim]
    if image is None:
        image = np.random.default_rng(1).random(shape[1:])
    dtype = onnx.helper.tensor_dtype_to_np_dtype(source.type.tensor_type.elem_type)
    inputs = {source.name: np.broadcast_to(image, shape).astype(dtype)}
    return Session(proto, "model").run([proto.graph.output[0].name], inputs)[0]
