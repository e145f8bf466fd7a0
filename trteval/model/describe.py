"""Choose an ONNX file's batch and input size, and describe it as a `Detector`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import onnx

from trteval.boxes import Floats
from trteval.data.images.input_format import STANDARD, InputFormat, image_shape
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.model.detector import Detector
from trteval.model.graph_nms import find_graph_nms
from trteval.model.head import Output
from trteval.model.head_layout import ORIENTED, Signature
from trteval.model.heads import find_head, settle
from trteval.model.input_probe import find_input_format
from trteval.model.inputs import channels_first, declared_shape, size_input_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.model.session import Session
from trteval.settings.data import AS_USUAL, ImageSize, Preprocessing, height_and_width
from trteval.settings.runtime import DEFAULT_SIDE

INPUT_TYPES = ("float32", "float16", "uint8")
OUTPUT_TYPES = ("float32", "float16")
_OTHER_TASKS = {
    "obb": ORIENTED,
    "classify": "this is a classifier. trteval scores detectors only",
}
_BLANK_OUTPUTS = WeakKeyDictionary[OnnxFile, dict[Size, dict[str, Floats]]]()


def refuse_other_tasks(path: Path, metadata: Mapping[str, object]) -> None:
    if cause := _OTHER_TASKS.get(str(metadata.get("task"))):
        raise InputError(f"{path}: {cause}.")


def fix_input(model: OnnxFile, batch: int | None, imgsz: ImageSize | None) -> tuple[int, Size]:
    """Fix the input's symbolic axes. An option that contradicts a fixed axis is an error."""
    _input_type(model)
    batch, size = choose_shape(model.path, declared_shape(model.input), batch, imgsz)
    is_symbolic = None in model.input_axes[2:]
    if is_symbolic and (size.width % model.stride or size.height % model.stride):
        raise InputError(f"{model.path}: --imgsz must be a multiple of its stride, {model.stride}.")
    return batch, size


def describe_onnx(
    model: OnnxFile,
    batch: int | None = None,
    imgsz: ImageSize | None = None,
    how: Preprocessing = AS_USUAL,
) -> Detector:
    batch, size = fix_input(model, batch, imgsz)
    refuse_other_tasks(model.path, model.metadata)
    graph = model.proto.graph
    nms = find_graph_nms(graph)
    shapes = [declared_shape(value) for value in graph.output]
    is_open = None in model.input_axes[2:] or any(not one or None in one[1:] for one in shapes)
    if is_open and not (nms and nms.is_plugin):  # only a run is sure to resolve symbolic outputs
        shapes = [list(np.shape(array)) for array in blank_outputs(model, size).values()]
    outputs = list(map(_output, graph.output, shapes))
    head = find_head(model.path, Signature(outputs, batch, size, model.names, nms))
    output = next(value for value in graph.output if value.name == head.output)
    detector = Detector(
        path=str(model.path.absolute()),
        sha256=model.sha256,
        precision=model.precision,
        input=model.input.name,
        input_type=_input_type(model),
        output_type=_type_among(OUTPUT_TYPES, model, output, "output"),
        batch=batch,
        size=size,
        head=head,
        names=model.names,
        other_outputs=head.others_among(outputs),
        channels_last=model.channels_last,
        size_input=size_input_of(graph),
    )
    names = [one.name for one in detector.outputs]
    settled = settle(detector, model, lambda: [blank_outputs(model, size)[n] for n in names])
    return settled.fed(_remembered(model) or find_input_format(model, settled.input_format), how)


def input_format_of(model: OnnxFile, imgsz: ImageSize | None, how: Preprocessing) -> InputFormat:
    """Say how a graph is fed, even if its outputs are not understood."""
    try:
        return describe_onnx(model, None, imgsz, how).input_format
    except InputError:
        return (_remembered(model) or find_input_format(model, STANDARD)).overridden(how)


def input_to_remember(
    model: OnnxFile, imgsz: ImageSize | None, how: Preprocessing
) -> InputFormat | None:
    """Give the input that a conversion of this model must record, since its graph hides it."""
    if not how.sets_the_input:
        return _remembered(model)
    found, wanted = (
        replace(input_format_of(model, imgsz, one), evidence="") for one in (AS_USUAL, how)
    )
    return wanted if _remembered(model) or wanted != found else None


def _remembered(model: OnnxFile) -> InputFormat | None:
    return model.provenance.input if model.provenance else None


def blank_input(model: OnnxFile, size: Size) -> Tensors:
    """Give the least batch of black images."""
    shape = image_shape(model.input_axes[0] or 1, size, model.channels_last)
    return {model.input.name: np.zeros(shape, _input_type(model))}


def blank_outputs(model: OnnxFile, size: Size) -> dict[str, Floats]:
    """Give all the outputs for `blank_input`. They are computed once, and must not be changed."""
    known = _BLANK_OUTPUTS.setdefault(model, {})
    if size not in known:
        arrays = Session(model.proto, model.path, arena=False).run(None, blank_input(model, size))
        names = (value.name for value in model.proto.graph.output)
        known[size] = dict(zip(names, arrays, strict=True))
    return known[size]


def _output(value: onnx.ValueInfoProto, shape: Sequence[int | None]) -> Output:
    sides = [side or -1 for side in shape]
    element = value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
    return Output(value.name, onnx.helper.tensor_dtype_to_np_dtype(element).name, tuple(sides))


def _input_type(model: OnnxFile) -> str:
    return _type_among(INPUT_TYPES, model, model.input, "input")


def _type_among(
    types: Sequence[str], model: OnnxFile, value: onnx.ValueInfoProto, role: str
) -> str:
    element = value.type.tensor_type.elem_type
    if not element or (name := onnx.helper.tensor_dtype_to_np_dtype(element).name) not in types:
        found = onnx.TensorProto.DataType.Name(element)
        raise InputError(f"{model.path}: its {role} is {found}. Export it with a float {role}.")
    return str(name)


def choose_shape(
    path: Path, declared: Sequence[int | None], batch: int | None, imgsz: ImageSize | None
) -> tuple[int, Size]:
    axes = channels_first(declared)
    if len(axes) != 4 or axes[1] not in (3, None):
        raise InputError(
            f"{path}: its input has the shape {[side or '?' for side in declared]}. "
            "Export it with an input of [batch, 3, height, width], or with the channels last."
        )
    fixed_batch, _, height, width = axes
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
