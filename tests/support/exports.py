"""The demo model, with the endings that other exporters give a detector."""

import onnx

from trteval.synthetic import MODEL_PATH

_CONSTANTS = """int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3},
    int64[1] i4 = {4}, int64[1] i5 = {5}, int64[1] end = {99}, int64[2] pair = {0, 2},
    float half = {0.5}, float side = {256}, float[1] iou = {0.65}"""
_PARTS = """centres = Slice(raw, i0, i2, i2)  sizes = Slice(raw, i2, i4, i2)
    objectness = Slice(raw, i4, i5, i2)  classes = Slice(raw, i5, end, i2)
    halves = Mul(sizes, half)  near = Sub(centres, halves)  far = Add(centres, halves)
    corners = Concat<axis=2>(near, far)  products = Mul(objectness, classes)"""
_SELECT = """by_class = Transpose<perm=[0,2,1]>(products)
    chosen = NonMaxSuppression(corners, by_class, most, iou, conf)
    places = Gather<axis=1>(chosen, pair)  boxes = GatherND(corners, places)
    scores = GatherND(by_class, chosen)  score = Reshape(scores, column)
    kind = Gather<axis=1>(chosen, i1)  class = Cast<to=1>(kind)
    which = Gather<axis=1>(chosen, i0)  image = Cast<to=1>(which)"""
_BEST = """best = ReduceMax<axes=[2]>(products)  index = ArgMax<axis=2>(products)
    class = Cast<to=1>(index)"""

WITH_NMS = {  # the outputs, and how they are made
    "seven columns": ("float[n, 7] y", "y = Concat<axis=1>(image, boxes, class, score)"),
    "six columns": ("float[n, 6] y", "y = Concat<axis=1>(boxes, score, class)"),
    "three outputs": (
        "float[n] scores, int32[n, 1] labels, float[n, 4] boxes",
        "labels = Cast<to=6>(kind)",
    ),
}
DEEPSTREAM = {
    "six columns": ("float[1, 4032, 6] y", "y = Concat<axis=2>(corners, best, class)"),
    "six columns, centres": (
        "float[1, 4032, 6] y",
        "y = Concat<axis=2>(centres, sizes, best, class)",
    ),
    "seven columns": (
        "float[1, 4032, 7] y",
        "top = ReduceMax<axes=[2]>(classes) "
        "y = Concat<axis=2>(centres, sizes, top, class, objectness)",
    ),
    "three outputs": (
        "float[1, 4032, 1] class, float[1, 4032, 4] boxes, float[1, 4032, 1] best",
        "boxes = Concat<axis=2>(centres, sizes)",
    ),
    "three outputs, whole classes": (
        "float[1, 4032, 4] corners, float[1, 4032, 1] best, int32[1, 4032, 1] labels",
        "labels = Cast<to=6>(index)",
    ),
}
_RANDOM = """wave = Sin(corners)  eight = Concat<axis=2>(wave, wave)
    coefficients = Concat<axis=2>(eight, eight, eight, eight)"""
WITH_MORE = {  # the outputs, how they are made, and what is not scored
    "masks": (
        "float[1, 4032, 43] y, float[1, 32, 64, 64] prototypes",
        f"{_RANDOM}  y = Concat<axis=2>(raw, coefficients)  shape = Constant<value=int64[4] "
        "{1, 32, 64, 64}>()  prototypes = Expand(half, shape)",
    ),
    "masks, without prototypes": (
        "float[1, 4032, 43] y",
        f"{_RANDOM}  y = Concat<axis=2>(raw, coefficients)",
    ),
    "landmarks before the classes": (
        "float[1, 4032, 15] y",
        "y = Concat<axis=2>(centres, sizes, objectness, corners, classes)",
    ),
    "landmarks with confidences": (
        "float[1, 4032, 17] y",
        "y = Concat<axis=2>(raw, near, objectness, far, objectness)",
    ),
}


def with_ending(path, outputs, body, constants="", batch=1, names=True):
    model = onnx.load(MODEL_PATH)
    graph = model.graph
    text = f"""ending () => ({outputs}) <{_CONSTANTS}{constants}>
        {{ raw = Identity({graph.output[0].name})  {_PARTS}  {body} }}"""
    ending = onnx.parser.parse_graph(text)
    graph.node.extend(ending.node)
    graph.initializer.extend(ending.initializer)
    del graph.output[:]
    graph.output.extend(ending.output)
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    if not names:
        del model.metadata_props[:]
    onnx.save(model, path)
    return path


def with_nms(path, form, conf=0.001, most=300, **options):
    """`form` is a key of WITH_NMS, or such a pair. `most` is for each class."""
    outputs, body = WITH_NMS.get(form, form)
    constants = (
        f", int64[2] column = {{-1, 1}}, float[1] conf = {{{conf}}}, int64[1] most = {{{most}}}"
    )
    return with_ending(path, outputs, f"{_SELECT}  {body}", constants, **options)


def as_deepstream(path, form):
    outputs, body = DEEPSTREAM[form]
    return with_ending(path, outputs, f"{_BEST}  {body}", names=False)
