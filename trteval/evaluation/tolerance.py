"""Decide whether an engine's outputs differ from its graph's by more than rounding explains."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
import onnx

from trteval.boxes import Floats, Pixels
from trteval.errors import InputError
from trteval.evaluation.distance import Outputs, are_finite, distance, in_halves, noise_ratio
from trteval.model.detector import Detector, Precision
from trteval.model.head_layout import Selected, layout_of
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import open_part
from trteval.model.rounding import with_bias_noise, without_rounding
from trteval.quantization.prepare import for_one_image
from trteval.run.record import EngineCheck
from trteval.system.text import count

RunGraph: TypeAlias = Callable[[Pixels, float], Floats | Selected]  # also takes the noise to add

# The root mean square difference that is always allowed. benchmarks/engine_check.py shows why.
TOLERANCES: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.02, "int8": 0.02}
# A difference up to this many times the graph's own response to rounding is allowed too.
_MARGIN = 2
# That response is measured by changing each input value by up to this share.
_NOISE: dict[Precision, float] = {"fp32": 2.0**-20, "fp16": 2.0**-10, "int8": 2.0**-8}
# A sound INT8 engine is about as far from the unrounded graph as its graph is, and not this much.
_MOST_RATIO = 1.4
# Sums in FP16 may act as if each bias were off by this share. Some models respond strongly to that,
# so these multiples of their response are allowed too: in the difference, and in that ratio.
_BIAS_NOISE, _BIAS_DRAWS = 2.0**-8, 2
_BIAS_MARGIN, _RATIO_MARGIN = 1.5, 1.15


def compare_outputs(
    detector: Detector,
    precision: Precision,
    pixels: Sequence[Pixels],
    actual: Outputs,
    run_graph: RunGraph,
    graph: OnnxFile | None = None,
) -> EngineCheck:
    """`actual` goes through `pixels` over and over. With the `graph`, INT8 is held closer."""

    def graph_outputs(noise: float, run: RunGraph) -> Outputs:
        outputs = [run(image, noise) for image in pixels]
        return list(itertools.islice(itertools.cycle(outputs), len(actual)))

    expected = graph_outputs(0, run_graph)
    if not are_finite(expected):
        return unchecked("its graph gives NaN or infinity")
    difference = distance(detector, expected, actual) if are_finite(actual) else math.inf
    if difference is None:
        return unchecked("neither it nor its graph finds anything in the images")
    int8 = (
        _Int8Graph(graph, detector, graph_outputs) if graph and graph.precision == "int8" else None
    )
    tolerance = TOLERANCES[precision]
    if int8 and tolerance < difference < math.inf:  # which is usually enough, and is needed below
        tolerance = max(tolerance, _MARGIN * (distance(detector, int8.unrounded, expected) or 0))
    if tolerance < difference < math.inf:
        response = distance(detector, expected, graph_outputs(_NOISE[precision], run_graph))
        tolerance = max(tolerance, _MARGIN * (response or 0))
    if int8 and tolerance < difference < math.inf:
        responses = (distance(detector, expected, one) or 0 for one in int8.with_other_biases)
        tolerance = max(tolerance, _BIAS_MARGIN * max(responses))
    if precision != "fp32" and tolerance < difference:  # a decode tail in FP16 moves small boxes
        tolerance += _MARGIN * (distance(detector, expected, list(map(in_halves, expected))) or 0)

    images, finite = count(len(pixels), "image"), math.isfinite(difference)
    figures = f"{difference:.2g}, where {precision.upper()} rounding allows {tolerance:.2g}"
    excess = None
    if int8 and not detector.head.graph_nms and TOLERANCES["fp32"] < difference <= tolerance:
        excess = int8.excess_noise(expected, actual)
    if difference <= tolerance and not excess:
        detail = f"The engine matches its graph: on {images} their outputs differ by {figures}."
        detail += " Only the boxes and scores were compared." if detector.unscored_parts else ""
        return EngineCheck("match", detail, len(pixels), difference, tolerance)
    what = (
        f"their outputs differ by {figures}" if finite else "only the engine gives NaN or infinity"
    )
    if excess:
        what = (
            f"some of its outputs have {excess:.1f} times the error that INT8 rounding gives them"
        )
    detail = (
        f"The engine does not compute what its graph does: on {images} {what}. This is a fault of "
        "the engine, and not a loss from quantisation. `trteval explain` looks for the layer. "
        "Another --opt-level or TensorRT version may build it right."
    )
    return EngineCheck("mismatch", detail, len(pixels), difference if finite else None, tolerance)


@dataclass
class _Int8Graph:
    """Runs changed copies of the graph, which show how much noise a sound engine can have."""

    file: OnnxFile
    detector: Detector
    outputs: Callable[[float, RunGraph], Outputs]

    @cached_property
    def unrounded(self) -> Outputs:
        return self._run(without_rounding(self.file.proto))

    @cached_property
    def with_other_biases(self) -> list[Outputs]:
        seeds = range(_BIAS_DRAWS)
        return [self._run(with_bias_noise(self.file.proto, _BIAS_NOISE, seed)) for seed in seeds]

    def excess_noise(self, expected: Outputs, actual: Outputs) -> float | None:
        """Say how many times the graph's own noise the engine has, if that is too much."""
        ratio_of = partial(noise_ratio, self.detector, self.unrounded, expected)
        if (ratio := ratio_of(actual)) <= _MOST_RATIO:
            return None
        return ratio if ratio > _RATIO_MARGIN * max(map(ratio_of, self.with_other_biases)) else None

    def _run(self, changed: onnx.ModelProto) -> Outputs:
        return self.outputs(0, open_graph(replace(self.file, proto=changed), self.detector))


def open_graph(graph: OnnxFile, detector: Detector) -> RunGraph:
    """A table is computed for one image alone, since a large batch may not fit the CPU's memory."""
    layout, batch = layout_of(detector), graph.input_axes[0] or 1
    proto = graph.proto
    if layout.read_on_gpu:
        proto, batch = for_one_image(proto, batch), 1
    dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.input.type.tensor_type.elem_type)
    name, names = graph.input.name, [output.name for output in detector.outputs]
    if missing := set(names) - {output.name for output in proto.graph.output}:
        raise InputError(f"{graph.path}: it has no output {min(missing)}")
    blank = np.zeros((batch, *detector.input_shape[1:]), dtype)
    part, random = open_part(proto, {name: blank}, names, graph.path), np.random.default_rng(0)

    def run(pixels: Pixels, noise: float) -> Floats | Selected:
        image = detector.in_fp32.network_input(pixels[None])
        if dtype != np.uint8:
            image = image * (1 + noise * random.uniform(-1, 1, image.shape))
        elif noise:  # a whole level, in so few pixels that it comes to as much
            image = image ^ (random.random(image.shape) < (64 * noise) ** 2)
        arrays = list(part({name: np.broadcast_to(image.astype(dtype), blank.shape)}).values())
        return next(iter(layout.decode(arrays, 1)))

    return run


def unchecked(cause: str) -> EngineCheck:
    return EngineCheck("unchecked", f"The engine was not checked against its graph: {cause}.")
