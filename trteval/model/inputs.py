"""A graph's inputs: the image and, in a DETR, the size that its boxes are scaled to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import onnx

from trteval.errors import InputError
from trteval.model.edit import NodeWriter, copy_of, set_nodes

Declared: TypeAlias = Sequence[int | None]  # None stands for a symbolic axis


def declared_shape(value: onnx.ValueInfoProto) -> list[int | None]:
    return [
        dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim
    ]


def inputs_of(graph: onnx.GraphProto) -> dict[str, onnx.ValueInfoProto]:
    """Leave out the weights, which old exporters list as inputs."""
    constants = {tensor.name for tensor in graph.initializer}
    return {value.name: value for value in graph.input if value.name not in constants}


def find_size_input(shapes: Mapping[str, Declared]) -> str | None:
    """Find the input, such as `orig_target_sizes`, that takes each image's width and height."""
    sizes = [name for name, shape in shapes.items() if "size" in name.lower() and len(shape) == 2]
    is_beside_one_image = len(sizes) == 1 and len(shapes) == 2
    return sizes[0] if is_beside_one_image and shapes[sizes[0]][1] in (2, None) else None


def find_image_input(path: Path, shapes: Mapping[str, Declared]) -> str:
    images = [name for name in shapes if name != find_size_input(shapes)]
    if len(images) != 1:
        raise InputError(
            f"{path}: it has {len(shapes)} inputs, {list(shapes)}. Export the detector with the "
            "image as its only input, or with `orig_target_sizes` beside it."
        )
    return images[0]


def size_input_of(graph: onnx.GraphProto) -> str | None:
    return find_size_input({name: declared_shape(one) for name, one in inputs_of(graph).items()})


def has_channels_last(shape: Declared) -> bool:
    return len(shape) == 4 and shape[3] == 3 and shape[1] != 3


def channels_first(shape: Declared) -> list[int | None]:
    """Give an image input's axes in the order batch, channels, height and width."""
    return [shape[0], 3, shape[1], shape[2]] if has_channels_last(shape) else list(shape)


def with_one_input(model: onnx.ModelProto) -> onnx.ModelProto:
    """Have the graph take its size input from its image, so that its boxes are in that image."""
    if not (name := size_input_of(model.graph)):
        return model
    single = copy_of(model)
    graph = single.graph
    inputs = inputs_of(graph)
    size = inputs.pop(name)
    [image] = inputs.values()
    network = list(graph.node)
    writer = NodeWriter(graph, name)
    shape = writer.node("Shape", image.name)
    sides = writer.node(
        "Gather", shape, [2, 1] if has_channels_last(declared_shape(image)) else [3, 2]
    )
    rows = writer.node("Concat", writer.node("Gather", shape, [0]), [2], axis=0)
    writer.node("Cast", writer.node("Expand", sides, rows), to=size.type.tensor_type.elem_type)
    graph.node[-1].output[0] = name
    set_nodes(graph, [*graph.node[len(network) :], *network])
    graph.input.remove(size)
    return single
