"""Choose an ONNX file's batch and input size, and describe it as a `Detector`."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.graph_nms import find_graph_nms
from trteval.model.head import Output
from trteval.model.head_layout import Signature
from trteval.model.heads import find_head, settle
from trteval.model.input_probe import find_input_format
from trteval.model.onnx_file import OnnxFile, declared_shape
from trteval.model.session import Session
from trteval.settings.data import AS_YOLOV5, ImageSize, Preprocessing, height_and_width
from trteval.settings.runtime import DEFAULT_SIDE

_FLOAT_TYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.FLOAT16: "float16",
}


_OTHER_TASKS = {
    "obb": "this model gives oriented boxes. trteval scores upright ones only",
    "classify": "this is a classifier. trteval scores detectors only",
}


def refuse_other_tasks(model: OnnxFile) -> None:
    if cause := _OTHER_TASKS.get(model.metadata.get("task", "")):
        raise InputError(f"{model.path}: {cause}.")


def fix_input(model: OnnxFile, batch: int | None, imgsz: ImageSize | None) -> tuple[int, Size]:
    """Fix the input's symbolic axes. An option that contradicts a fixed axis is an error."""
    declared = declared_shape(model.input)
    _float_type(model, model.input, "input")
    batch, size = choose_shape(model.path, declared, batch, imgsz)
    if None in declared[2:] and (size.width % model.stride or size.height % model.stride):
        raise InputError(f"{model.path}: --imgsz must be a multiple of its stride, {model.stride}.")
    return batch, size


def describe_onnx(
    model: OnnxFile,
    batch: int | None = None,
    imgsz: ImageSize | None = None,
    how: Preprocessing = AS_YOLOV5,
) -> Detector:
    batch, size = fix_input(model, batch, imgsz)
    declared = declared_shape(model.input)
    input_type = _float_type(model, model.input, "input")
    refuse_other_tasks(model)
    nms, values = find_graph_nms(model.proto.graph), model.proto.graph.output
    if nms and nms.is_plugin:
        raise InputError(
            f"{model.path}: its NMS is the plugin {nms.operator}, which only TensorRT runs. "
            "Evaluate it there, as it is, or export it without NMS."
        )
    run_blank = functools.cache(functools.partial(blank_outputs, model, size))
    shapes = [declared_shape(value) for value in values]
    if None in declared[2:] or any(not shape or None in shape[1:] for shape in shapes):
        # Only a run is sure to resolve symbolic outputs.
        shapes = [list(np.shape(array)) for array in run_blank().values()]
    outputs = list(map(_output, values, shapes))
    head = find_head(model.path, Signature(outputs, batch, size, model.names, nms))
    output = next(value for value in model.proto.graph.output if value.name == head.output)
    detector = Detector(
        path=str(model.path.absolute()),
        sha256=model.sha256,
        precision=model.precision,
        input=model.input.name,
        input_type=input_type,
        output_type=_float_type(model, output, "output"),
        batch=batch,
        size=size,
        head=head,
        names=model.names,
        input_format=find_input_format(model).overridden(how),
        other_outputs=head.others_among(outputs),
    )
    return settle(
        detector, model.proto.graph, lambda: [run_blank()[one.name] for one in detector.outputs]
    )


def blank_outputs(model: OnnxFile, size: Size) -> dict[str, Floats]:
    """All of them, for a black image."""
    shape = (declared_shape(model.input)[0] or 1, 3, size.height, size.width)
    blank = np.zeros(shape, _float_type(model, model.input, "input"))
    arrays = Session(model.proto, model.path).run(None, {model.input.name: blank})
    return dict(zip((value.name for value in model.proto.graph.output), arrays, strict=True))


def _output(value: onnx.ValueInfoProto, shape: Sequence[int | None]) -> Output:
    sides = [side or -1 for side in shape]
    element = value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
    return Output(value.name, onnx.helper.tensor_dtype_to_np_dtype(element).name, tuple(sides))


def _float_type(model: OnnxFile, value: onnx.ValueInfoProto, role: str) -> str:
    element = value.type.tensor_type.elem_type
    if element not in _FLOAT_TYPES:
        found = onnx.TensorProto.DataType.Name(element)
        raise InputError(f"{model.path}: its {role} is {found}. Export it with a float {role}.")
    return _FLOAT_TYPES[element]


def choose_shape(
    path: Path, declared: Sequence[int | None], batch: int | None, imgsz: ImageSize | None
) -> tuple[int, Size]:
    if len(declared) != 4 or declared[1] not in (3, None):
        raise InputError(
            f"{path}: its input has the shape {[side or '?' for side in declared]}. "
            "Export it with an input of [batch, 3, height, width]."
        )
    fixed_batch, _, height, width = declared
    if batch and fixed_batch and batch != fixed_batch:
        raise InputError(
            f"{path}: its batch size is fixed at {fixed_batch}, so --batch {batch} cannot apply. "
            "Leave the option out, or export the model with a dynamic batch."
        )
    rows, columns = height_and_width(imgsz or DEFAULT_SIDE)
    size = Size(width or columns, height or rows)
    if imgsz and imgsz not in (max(size), size[::-1]):
        asked = imgsz if isinstance(imgsz, int) else f"{rows}x{columns} (height first)"
        raise InputError(
            f"{path}: its input is fixed at {size}, so --imgsz {asked} cannot apply. "
            "Leave the option out, or export the model at that size."
        )
    return fixed_batch or batch or 1, size
