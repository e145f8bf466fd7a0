"""Tell the builder how to build a graph, and build it again in another way where that can help."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import onnx

from trteval.backends.tensorrt.builder import BuildError, Built, Job
from trteval.backends.tensorrt.calibration import ImplicitCalibration
from trteval.backends.tensorrt.manifest import Recipe
from trteval.backends.tensorrt.supervisor import run_builder
from trteval.backends.tensorrt.versions import TensorRT
from trteval.cuda.gpus import Gpu
from trteval.data.images.input_format import image_shape
from trteval.errors import TrtevalError
from trteval.model.edit import copy_of, widen
from trteval.model.graph import drop_idle_casts, float32_arithmetic, tail_arithmetic, tensor_types
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Q
from trteval.progress import Progress, log
from trteval.settings.runtime import RunSettings
from trteval.system.files import read_bytes, writing

# Operators whose output's shape depends on the values of their input.
_OPEN_ENDED = ("NonMaxSuppression", "NonZero", "Loop", "If", "Compress", "Unique")


@dataclass(frozen=True)
class Buildable:
    """A graph and how TensorRT lowers its precision, where the graph alone does not say.

    `fp16_flag` lets a weakly typed builder run an FP32 graph's body in FP16.
    """

    model: OnnxFile
    fp16_flag: bool = False
    calibration: ImplicitCalibration | None = None


class Build(NamedTuple):
    plan: bytes
    built: Built
    retried: str | None = None


def precision_flags(source: Buildable) -> tuple[list[str], list[str]]:
    """For a weakly typed builder: its flags, and the tensors that it must keep in FP32."""
    graph = source.model.proto
    half = onnx.TensorProto.FLOAT16 in tensor_types(graph).values()
    int8 = bool(source.calibration) or source.model.precision == "int8"
    flags = {"FP16": half or source.fp16_flag, "INT8": int8}
    keep_fp32 = float32_arithmetic(graph) if half else []
    return list(filter(flags.get, flags)), tail_arithmetic(graph) if source.fp16_flag else keep_fp32


def make_job(source: Buildable, settings: RunSettings, recipe: Recipe, timing_cache: Path) -> Job:
    graph, (flags, keep_fp32) = source.model.proto, precision_flags(source)
    return Job(
        module=recipe.runtime,
        image=source.model.input.name,
        shape=image_shape(recipe.batch, recipe.size, source.model.channels_last),
        flags=flags,
        keep_fp32=keep_fp32,
        needs_flags=settings.dla_core is not None or source.calibration is not None,
        fixed_shapes=not any(node.op_type in _OPEN_ENDED for node in graph.graph.node),
        build=settings.build,
        dla_core=settings.dla_core,
        plugins=settings.plugins,
        capability=recipe.gpu.capability if recipe.gpu else None,
        calibration=source.calibration,
        timing_cache=read_bytes(timing_cache, "timing cache") if timing_cache.exists() else b"",
    )


def run_job(
    model: OnnxFile, job: Job, trt: TensorRT, gpu: Gpu | None, build_log: Path, progress: Progress
) -> Build:
    """On an Orin, TensorRT can fail to build Q/DQ whose scales are FP16. Those are then widened."""
    try:
        return Build(*run_builder(model, job, gpu, build_log, progress))
    except BuildError as error:
        if not _has_fp16_scales(model.proto):
            raise
        reason = " ".join(str(error.__cause__).splitlines()[1:2])[:200]
    with writing(first_log := build_log.with_suffix(".first.log")):
        build_log.replace(first_log)
    rest = (
        "TensorRT's FP16 and INT8 flags"
        if trt.has_precision_flags
        else "FP32 float layers, which are slower"
    )
    retried = (
        f"{trt} could not build this INT8 with its FP16 scales, so it was built with FP32 scales "
        f"and {rest}. It said: {reason}"
    )
    log.info("%s could not build it with FP16 scales. Trying FP32 scales.", trt)
    wide = copy_of(model.proto)
    widen(wide.graph)
    drop_idle_casts(wide)
    job = replace(job, needs_flags=True, keep_fp32=tail_arithmetic(wide))
    try:
        return Build(
            *run_builder(replace(model, proto=wide), job, gpu, build_log, progress), retried
        )
    except TrtevalError as error:
        first = f"That was a second try, with FP32 scales. The first one's log is in {first_log}."
        raise type(error)(f"{error}\n{first}") from error


def _has_fp16_scales(model: onnx.ModelProto) -> bool:
    types = tensor_types(model)
    scales = (node.input[1] for node in model.graph.node if node.op_type == Q)
    return any(types.get(name) == onnx.TensorProto.FLOAT16 for name in scales)
