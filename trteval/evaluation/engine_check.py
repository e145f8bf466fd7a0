"""Check an engine against the graph that it was built from. TensorRT can miscompile in silence.

The graph runs on the CPU in its own precision, so what FP16 or INT8 lose is on both sides.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from trteval.backends.base import Backend
from trteval.backends.gpu import GpuBackend
from trteval.backends.recorded import RecordedBackend
from trteval.backends.runtime import Artifact, open_artifact
from trteval.boxes import Floats, Pixels
from trteval.errors import InputError, TrtevalError, first_sentence
from trteval.evaluation.distance import Outputs
from trteval.evaluation.tolerance import compare_outputs, open_graph, unchecked
from trteval.model.describe import describe_onnx, fix_input
from trteval.model.detector import Detector, Precision, precision_rank
from trteval.model.head_layout import Selected, layout_of
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.nms.cpu import suppress
from trteval.preparation.models import load_graph
from trteval.run.record import EngineCheck, SourceFile
from trteval.settings.data import Preprocessing
from trteval.settings.evaluation import EvalSettings
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import RunSettings

IMAGES = 6
_CAPTURE_NMS = NmsSettings(conf=0.05, multi_label=False)


def choose_images(scores: Sequence[Floats]) -> list[int]:
    """Half from across the set, in case the engine is blind, and half where it found the most."""
    richest = np.argsort([-np.square(one).sum() for one in scores], kind="stable")
    spread = np.linspace(0, len(scores) - 1, IMAGES // 2).astype(int)
    return list(dict.fromkeys(np.r_[spread, richest].tolist()))[:IMAGES]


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


def check_built(artifact: Artifact, settings: RunSettings, paths: Sequence[Path]) -> EngineCheck:
    """Check the engine that was just built from a graph."""
    assert isinstance(artifact.model, OnnxFile)
    own = OwnGraph(artifact.model, "built")
    with contextlib.closing(open_artifact(artifact, settings)) as backend:
        found = check_engine(artifact, backend, own, paths, settings.preprocessing)
    return found or unchecked("no engine ran")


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
        return unchecked("its ONNX file is not at hand. Name it with --onnx")
    graph, detector = own.file, backend.detector
    if detector.precision == "int8" and graph.precision != "int8":
        return unchecked(f"its INT8 is not in {graph.path.name}, so TensorRT calibrated it")
    # Other builders leave TF32 on, which rounds as FP16 does.
    best: Precision = "fp32" if own.origin == "built" else "fp16"
    precision = max(graph.precision, detector.precision or best, best, key=precision_rank)

    pixels, actual = _run_engine(backend, paths, how)
    try:
        run_graph = open_graph(graph, detector)
        result = compare_outputs(detector, precision, pixels, actual, run_graph, graph)
    except TrtevalError as error:
        cause = first_sentence(error).removeprefix(f"{graph.path}: ")
        return unchecked(f"its graph does not run on the CPU ({cause[:200]})")
    result = replace(result, graph=SourceFile(str(graph.path.absolute()), graph.sha256))
    if result.status != "mismatch" or own.origin == "built":
        return result
    if own.origin == "guessed":
        return unchecked(
            f"its outputs differ from those of {graph.path.name}, but nothing shows that it was "
            "built from that file. If it was, say so with --onnx"
        )
    if not detector.precision and precision != "int8":
        return unchecked(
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
