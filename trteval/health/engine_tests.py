"""The self-test's engines: the demo model in each precision, held to its graph on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from trteval.backends.base import Backend, device_name
from trteval.backends.runtime import Artifact, open_artifact
from trteval.backends.tensorrt.runtime import TensorRtRuntime
from trteval.backends.tensorrt.store import PrecisionError
from trteval.backends.tensorrt.versions import TensorRT, import_tensorrt
from trteval.cuda.gpus import Gpu
from trteval.data.paths import find_images
from trteval.errors import DeviceError
from trteval.evaluation.engine_check import IMAGES, check_built
from trteval.evaluation.loop import detect
from trteval.health.checks import Check
from trteval.health.kernel_tests import as_bytes
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.provenance import Provenance
from trteval.preparation.prepare import prepare
from trteval.progress import Progress, Stopwatch, within
from trteval.quantization.float_model import FloatModel
from trteval.quantization.int8 import write_qdq
from trteval.quantization.ranges import measure_limits
from trteval.quantization.to_float import convert_float, over_fp16, with_provenance
from trteval.settings.runtime import BuildSettings, RunSettings
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

_BATCH, _PICTURES = 4, 10  # so that the last batch is half full
_NAMES = {"fp32": "Engine", "fp16": "Engine, FP16", "int8": "Engine, INT8"}


def check_engines(gpu: Gpu, workdir: Path, progress: Progress) -> Iterator[Check]:
    trt, model = import_tensorrt(), load_onnx(MODEL_PATH)
    pictures = find_images(write_dataset(workdir / "pictures", _PICTURES).parent)
    quick = BuildSettings(opt_level=0 if trt.has_optimization_level else None)
    settings = RunSettings(
        backend="tensorrt", device=device_name(gpu), batch=_BATCH, build=quick, workdir=workdir
    )
    for precision, name in _NAMES.items():
        inner = within(progress, precision.upper())
        graph = (
            _int8(model, trt, pictures, inner)
            if precision == "int8"
            else convert_float(model, precision)
        )
        try:
            artifact = prepare(graph, settings, inner)
            inner("Testing the engine", 0, 0)
            yield _against_its_graph(name, artifact, settings, pictures[:IMAGES])
            if precision == "fp32":
                yield from _runner_checks(artifact, settings, pictures)
        except PrecisionError:
            yield Check(name, "note", f"TensorRT builds no {precision.upper()} layers for this GPU")


def _int8(model: OnnxFile, trt: TensorRT, pictures: Sequence[Path], progress: Progress) -> OnnxFile:
    """With INT8 and float layers, over the base that `eval` would choose. It is not fitted."""
    source = FloatModel(model, None)
    limits, _ = measure_limits(source, "minmax", pictures[:2], progress)
    graph = write_qdq(source.layout, [conv.at for conv in source.layout.convs[1:-1]], limits)
    if TensorRtRuntime(trt).int8_base == "fp16":
        graph, _ = over_fp16(graph, {}, model.path)
    return with_provenance(graph, model, Provenance(source_sha256=model.sha256))


def _against_its_graph(
    name: str, artifact: Artifact, settings: RunSettings, pictures: Sequence[Path]
) -> Check:
    found = check_built(artifact, settings, pictures)
    assert artifact.built
    if found.status == "unchecked":
        raise DeviceError(f"the self-test cannot run. {found.detail}")
    detail = " ".join(filter(None, [found.detail, artifact.built.manifest.retried]))
    return Check(name, "ok" if found.status == "match" else "failed", detail)


def _runner_checks(
    artifact: Artifact, settings: RunSettings, pictures: list[Path]
) -> Iterator[Check]:
    """One engine gives the same bytes for an image in the same place of a batch."""
    with closing(open_artifact(artifact, replace(settings, cuda_graph=False))) as backend:
        direct = _found(backend, pictures)
    with closing(open_artifact(artifact, settings)) as backend:
        replayed, info = _found(backend, pictures), backend.info
        filled = _found(backend, pictures + pictures[: -len(pictures) % _BATCH])
    with closing(open_artifact(artifact, replace(settings, nms_device="cpu"))) as backend:
        on_cpu = _found(backend, pictures)
    if info.cuda_graph:
        yield _same("CUDA graphs", replayed, direct, "direct calls")
    else:
        yield Check("CUDA graphs", "note", f"not used, with {info.driver} and this engine")
    yield _same("Short last batch", replayed, filled[: len(pictures)], "a full batch")
    yield _same("Engine with NMS", replayed, on_cpu, "NMS on the CPU")


def _found(backend: Backend, pictures: Sequence[Path]) -> list[object]:
    return [as_bytes([one.on_canvas]) for one in detect(backend, pictures, 2, Stopwatch())]


def _same(name: str, actual: list[object], expected: list[object], other: str) -> Check:
    if wrong := sum(a != b for a, b in zip(actual, expected, strict=True)):
        return Check(name, "failed", f"differs from {other} on {wrong} of {len(actual)} images")
    return Check(name, "ok", f"the same detections as with {other}")
