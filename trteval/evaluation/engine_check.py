"""Check an engine against the graph that it was built from. TensorRT can miscompile in silence.

The graph runs on the CPU in its own precision, so what FP16 or INT8 lose is on both sides.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnx

from trteval.backends.base import Backend
from trteval.backends.gpu import GpuBackend
from trteval.backends.recorded import RecordedBackend
from trteval.backends.runtime import Artifact
from trteval.boxes import Detections, Floats, Pixels
from trteval.errors import InputError, TrtevalError, first_sentence
from trteval.evaluation.distance import Outputs, are_finite, distance, in_halves
from trteval.model.describe import describe_onnx, fix_input
from trteval.model.detector import Detector, Precision, precision_rank
from trteval.model.head_layout import Selected, layout_of
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.parts import open_part
from trteval.nms.cpu import suppress
from trteval.preparation.models import load_graph
from trteval.quantization.prepare import for_one_image
from trteval.run.record import EngineCheck
from trteval.settings.data import Preprocessing
from trteval.settings.evaluation import EvalSettings
from trteval.settings.nms import NmsSettings
from trteval.system.text import count

IMAGES = 6
# The root mean square difference that is always allowed. benchmarks/engine_check.py shows why.
TOLERANCES: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.02, "int8": 0.02}
_CAPTURE_NMS = NmsSettings(conf=0.05, multi_label=False)
# A difference up to this many times the graph's own response to rounding is allowed too.
_MARGIN = 2
# That response is measured by changing each input value by up to this share.
_NOISE: dict[Precision, float] = {"fp32": 2.0**-20, "fp16": 2.0**-10, "int8": 2.0**-8}


def choose_images(paths: Sequence[Path], found: Sequence[Detections]) -> list[Path]:
    """Half where the engine found the most, and half from across the set, in case it is blind."""
    richest = np.argsort([-np.square(one.score).sum() for one in found], kind="stable")
    spread = np.linspace(0, len(paths) - 1, IMAGES // 2).astype(int)
    return [paths[n] for n in list(dict.fromkeys([*spread, *richest]))[:IMAGES]]


class OwnGraph(NamedTuple):
    """`origin` says how the graph is known to be the engine's, if it is."""

    file: OnnxFile
    origin: Literal["built", "named", "guessed"]


def find_graph(artifact: Artifact, detector: Detector, wanted: EvalSettings) -> OwnGraph | None:
    """Against another graph than its own, a sound engine would look faulty."""
    if isinstance(engine := artifact.model, OnnxFile):
        return OwnGraph(engine, "built")
    if wanted.onnx:
        graph, manifest = load_graph(wanted.onnx, "--onnx"), engine.manifest
        if manifest and manifest.recipe.model_sha256 != graph.sha256:
            converted = manifest.provenance and manifest.provenance.source_sha256 == graph.sha256
            raise InputError(
                f"--onnx {graph.path}: {engine.path} was built from another graph, "
                f"{manifest.model}{', which is a conversion of this one' if converted else ''}. "
                "Name that one, or leave --onnx out."
            )
        return OwnGraph(_if_alike(graph, detector), "built" if manifest else "named")
    if engine.manifest:
        return OwnGraph(found, "built") if (found := engine.source_graph()) else None
    with contextlib.suppress(InputError):
        guess = load_onnx(wanted.likely_onnx or engine.path.with_suffix(".onnx"))
        return OwnGraph(_if_alike(guess, detector), "guessed")
    return None


def _if_alike(graph: OnnxFile, detector: Detector) -> OnnxFile:
    fix_input(graph, None, None)
    if not detector.head.graph_nms:
        head = describe_onnx(graph, imgsz=detector.size[::-1]).head
        if (head.output, head.shape) != (detector.head.output, detector.head.shape):
            raise InputError(
                f"--onnx {graph.path}: the engine was not built from it. Its output is "
                f"{head.output} {head.shape}, and the engine's {detector.head.output} "
                f"{detector.head.shape}."
            )
    return graph


def check_engine(
    artifact: Artifact,
    backend: Backend,
    own: OwnGraph | None,
    paths: Sequence[Path],
    how: Preprocessing,
) -> EngineCheck | None:
    """None unless an engine ran."""
    if isinstance(backend, RecordedBackend) and backend.info.engine and own:
        return _check_capture(backend, own.file, paths, how)
    if not (artifact.engine and isinstance(backend, GpuBackend)):
        return None
    if not own:
        return _unchecked("its ONNX file is not at hand. Name it with --onnx")
    graph, detector = own.file, backend.detector
    if detector.precision == "int8" and graph.precision != "int8":
        return _unchecked(f"its INT8 is not in {graph.path.name}, so TensorRT calibrated it")
    # Other builders leave TF32 on, which rounds as FP16 does.
    best: Precision = "fp32" if own.origin == "built" else "fp16"
    precision = max(graph.precision, detector.precision or best, best, key=precision_rank)

    pixels, actual = _run_engine(backend, paths, how)
    try:
        result = compare_outputs(detector, precision, pixels, actual, open_graph(graph, detector))
    except TrtevalError as error:
        cause = first_sentence(error).removeprefix(f"{graph.path}: ")
        return _unchecked(f"its graph does not run on the CPU ({cause[:200]})")
    if result.status != "mismatch" or own.origin == "built":
        return result
    if own.origin == "guessed":
        return _unchecked(
            f"its outputs differ from those of {graph.path.name}, but nothing shows that it was "
            "built from that file. If it was, say so with --onnx"
        )
    if not detector.precision and precision != "int8":
        return _unchecked(
            "its outputs differ from the graph's by more than FP16 would, but it does not record "
            "its precision and may be INT8. Build it with --profilingVerbosity=detailed"
        )
    doubt = f"First make sure that it was built from {graph.path.name}, which --onnx names."
    return replace(result, detail=f"{result.detail} {doubt}")


def _check_capture(
    backend: RecordedBackend, graph: OnnxFile, paths: Sequence[Path], how: Preprocessing
) -> EngineCheck:
    """A capture has no raw outputs, so both sides go through NMS.

    The board's own JPEG decoder may round otherwise, so even FP32 gets FP16's tolerance.
    """
    detector = backend.detector
    run_graph, head = open_graph(graph, detector), layout_of(detector).table

    def detect(image: Pixels, noise: float) -> Selected:
        found, counts = suppress(np.asarray(run_graph(image, noise)), head, _CAPTURE_NMS)
        return Selected(found, counts.nonfinite)

    precision = max(graph.precision, "fp16", key=precision_rank)
    actual: Outputs = [*backend.detections(paths, _CAPTURE_NMS)]
    return compare_outputs(detector, precision, _inputs(detector, paths, how), actual, detect)


def compare_outputs(
    detector: Detector,
    precision: Precision,
    pixels: Sequence[Pixels],
    actual: Outputs,
    run_graph: Callable[[Pixels, float], Floats | Selected],
) -> EngineCheck:
    """`actual` goes through `pixels` over and over. `run_graph` also takes the noise to add."""

    def graph_outputs(noise: float) -> Outputs:
        outputs = [run_graph(image, noise) for image in pixels]
        return list(itertools.islice(itertools.cycle(outputs), len(actual)))

    expected = graph_outputs(0)
    if not are_finite(expected):
        return _unchecked("its graph gives NaN or infinity")
    difference = distance(detector, expected, actual) if are_finite(actual) else math.inf
    if difference is None:
        return _unchecked("neither it nor its graph finds anything in the images")
    tolerance = TOLERANCES[precision]
    if precision == "int8" or tolerance < difference < math.inf:
        response = distance(detector, expected, graph_outputs(_NOISE[precision]))
        tolerance = max(tolerance, _MARGIN * (response or 0))
    if precision != "fp32" and tolerance < difference:  # a decode tail in FP16 moves small boxes
        tolerance += _MARGIN * (distance(detector, expected, list(map(in_halves, expected))) or 0)

    images, finite = count(len(pixels), "image"), math.isfinite(difference)
    figures = f"{difference:.2g}, where {precision.upper()} rounding allows {tolerance:.2g}"
    if difference <= tolerance:
        detail = f"The engine matches its graph: on {images} their outputs differ by {figures}."
        return EngineCheck("match", detail, len(pixels), difference, tolerance)
    what = (
        f"their outputs differ by {figures}" if finite else "only the engine gives NaN or infinity"
    )
    detail = (
        f"The engine does not compute what its graph does: on {images} {what}. This is a fault of "
        "the engine, and not a loss from quantisation. Build it again with another --opt-level or "
        "TensorRT version."
    )
    return EngineCheck("mismatch", detail, len(pixels), difference if finite else None, tolerance)


def _inputs(detector: Detector, paths: Sequence[Path], how: Preprocessing) -> list[Pixels]:
    return [batch[0] for batch in detector.letterboxed(paths, how.exif)]


def _run_engine(
    backend: GpuBackend, paths: Sequence[Path], how: Preprocessing
) -> tuple[list[Pixels], Outputs]:
    """The images are repeated to fill every place of the last batch."""
    detector = backend.detector
    pixels = _inputs(detector, paths, how)
    outputs: Outputs = []
    while len(outputs) < len(pixels):
        places = range(len(outputs), len(outputs) + detector.batch)
        backend.submit(np.stack([pixels[n % len(pixels)] for n in places]), 0)
        backend.collect()
        arrays = [array.copy() for array in backend.last_outputs()]
        outputs.extend(layout_of(detector).decode(arrays, detector.batch))
    return pixels, outputs


def open_graph(graph: OnnxFile, detector: Detector) -> Callable[[Pixels, float], Floats | Selected]:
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


def _unchecked(cause: str) -> EngineCheck:
    return EngineCheck("unchecked", f"The engine was not checked against its graph: {cause}.")
