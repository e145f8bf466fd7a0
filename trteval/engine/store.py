"""Build an engine into `engines/`, or find the one there that was made from the same recipe."""

import logging
import platform
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trteval.cuda.gpus import Gpu
from trteval.engine.builder import Job
from trteval.engine.calibration import CALIB, ImplicitCalibration, store_cache
from trteval.engine.layers import Layer, lowest_precision
from trteval.engine.manifest import (
    GpuKind,
    Manifest,
    Recipe,
    log_path,
    manifest_path,
    read_manifest,
)
from trteval.engine.supervisor import run_builder
from trteval.engine.versions import TensorRT
from trteval.errors import InputError
from trteval.files import (
    check_target,
    read_bytes,
    read_text,
    sha256_of,
    sha256_of_file,
    write_atomically,
)
from trteval.json_files import to_json, to_plain
from trteval.model.describe import fix_input
from trteval.model.graph import conv_precisions, float32_arithmetic, tail_arithmetic, uses_float16
from trteval.model.graph_nms import find_graph_nms
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, Stopwatch, now
from trteval.signals import uninterrupted

log = logging.getLogger(__name__)
ENGINES = Path("engines")


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """None leaves a choice to TensorRT or to the model.

    `fp16_flag` lets a weakly typed builder run an FP32 graph's body in FP16.
    """

    batch: int | None = None
    imgsz: int | None = None
    workspace_mib: int | None = None
    opt_level: int | None = None
    dla_core: int | None = None
    plugins: list[str] = field(default_factory=list)
    timing_cache: Path | None = None
    fp16_flag: bool = False
    calibration: ImplicitCalibration | None = None

    def __post_init__(self) -> None:
        if self.workspace_mib is not None and not 0 < self.workspace_mib < 2**30:
            raise InputError(f"--workspace is in MiB, and cannot be {self.workspace_mib}.")
        if self.opt_level not in (None, *range(6)):
            raise InputError(f"--opt-level must be from 0 to 5, not {self.opt_level}.")
        if self.dla_core is not None and self.dla_core < 0:
            raise InputError(f"--dla-core must be 0 or more, not {self.dla_core}.")


@dataclass(frozen=True)
class Engine:
    """An engine on disk: its `path`, its `manifest`, and whether it was `reused` or just built."""

    path: Path
    manifest: Manifest
    reused: bool

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {"file": str(self.path), "reused": self.reused, **to_plain(self.manifest)}


def obtain_engine(
    model: OnnxFile,
    options: BuildOptions,
    trt: TensorRT,
    gpu: Gpu | None,
    progress: Progress,
    *,
    out: Path | None = None,
    overwrite: bool = False,
    folder: Path = ENGINES,
) -> Engine:
    """`overwrite` builds afresh. Without it, an `out` that holds something else is an error."""
    recipe = _recipe(model, options, trt, gpu)
    path = out or folder / f"{_short_name(model)}-{recipe.precision}-{recipe.key}.engine"
    if not overwrite and (manifest := _reusable(path, recipe)):
        log.info("Reusing %s", path)
        return Engine(path, manifest, reused=True)
    if out:
        _check_free(out, model, overwrite)

    cache_path = options.timing_cache or folder / f"timing-{_device_key(recipe)}.cache"
    stored_cache = read_bytes(cache_path, "timing cache") if cache_path.exists() else b""
    watch = Stopwatch()
    job, ranges_path = _job(model, options, recipe), _calibration_cache(model, recipe)
    if job.calibration and job.calibration.images and ranges_path.exists():
        log.info("Reusing %s", ranges_path)
        ranges = read_text(ranges_path, "calibration cache")
        job = replace(job, calibration=replace(job.calibration, cache=ranges))
    built = run_builder(model, job, gpu, stored_cache, log_path(path), progress)
    if job.calibration and job.calibration.images and built.calibration_cache:
        store_cache(ranges_path, built.calibration_cache, job.calibration.provenance)
    if reason := built.outcome.load_failure:
        log.warning("%s built an engine that it cannot load on %s: %s", trt, gpu, reason)
    graph_layers = [Layer(name, "Conv", kind) for name, kind in conv_precisions(model.proto)]
    wanted = "int8" if job.calibration else lowest_precision(graph_layers)
    got = lowest_precision(built.outcome.layers)
    if wanted and got and wanted != got:
        raise InputError(
            f"{model.path}: it should run in {wanted.upper()}, but TensorRT chose {got.upper()} "
            "layers and none lower, so the engine would not be what it claims. This GPU may lack "
            f"fast {wanted.upper()}. The log is in {log_path(path)}."
        )
    manifest = Manifest(
        created=now(),
        sha256=sha256_of(built.plan),
        model=str(model.path.absolute()),
        recipe=recipe,
        build_s=watch.elapsed_ms / 1000,
        input=built.outcome.tensors[0],
        outputs=built.outcome.tensors[1:],
        names=model.names,
        layers_verified=got is not None,
        layers=built.outcome.layers if got else graph_layers,
        provenance=job.calibration.provenance if job.calibration else model.provenance,
        graph_nms=find_graph_nms(model.proto.graph),
    )
    with uninterrupted():  # and the manifest last: only it makes an engine reusable
        write_atomically(path, built.plan)
        write_atomically(manifest_path(path), to_json(manifest))
    if options.timing_cache and (built.outcome.timing_cache_refused or not trt.has_timing_cache):
        log.warning("%s cannot use the timing cache %s, which is left as it was.", trt, cache_path)
    elif built.timing_cache != stored_cache:
        write_atomically(cache_path, built.timing_cache)
    return Engine(path, manifest, reused=False)


def _recipe(model: OnnxFile, options: BuildOptions, trt: TensorRT, gpu: Gpu | None) -> Recipe:
    batch, size = fix_input(model, options.batch, options.imgsz)
    calibration = options.calibration
    if options.dla_core is not None and model.precision == "fp32" and not calibration:
        raise InputError(f"{model.path}: DLA runs only FP16 and INT8, and this graph is FP32.")
    return Recipe(
        model_sha256=model.sha256,
        precision="int8" if calibration else model.precision,
        batch=batch,
        size=size,
        workspace_mib=options.workspace_mib,
        opt_level=options.opt_level,
        dla_core=options.dla_core,
        plugins_sha256=[sha256_of_file(Path(plugin)) for plugin in options.plugins],
        runtime=trt.module,
        runtime_version=trt.version,
        platform=f"{platform.system()} {platform.machine()}",
        gpu=GpuKind.of(gpu) if gpu else None,
        fp16_flag=options.fp16_flag,
        calibrator=calibration.kind if calibration else None,
        calibration_sha256=calibration.sha256 if calibration else None,
    )


def _job(model: OnnxFile, options: BuildOptions, recipe: Recipe) -> Job:
    half = uses_float16(model.proto)
    keep_fp32 = float32_arithmetic(model.proto) if half else []
    return Job(
        module=recipe.runtime,
        shape=(recipe.batch, 3, recipe.size.height, recipe.size.width),
        flags=["FP16"] * (half or options.fp16_flag) + ["INT8"] * (recipe.precision == "int8"),
        keep_fp32=tail_arithmetic(model.proto) if options.fp16_flag else keep_fp32,
        workspace_mib=options.workspace_mib,
        opt_level=options.opt_level,
        dla_core=options.dla_core,
        plugins=options.plugins,
        capability=recipe.gpu.capability if recipe.gpu else None,
        calibration=options.calibration,
    )


def _short_name(model: OnnxFile) -> str:
    """Without what a conversion added to it."""
    return re.sub(r"-(fp32|fp16|int8)-[0-9a-f]{12}$", "", model.path.stem)[:80]


def _calibration_cache(model: OnnxFile, recipe: Recipe) -> Path:
    key = sha256_of(to_json([recipe.calibration_sha256, recipe.size, recipe.runtime_version]))
    return CALIB / f"{_short_name(model)}-{recipe.calibrator}-{key[:12]}.cache"


def _device_key(recipe: Recipe) -> str:
    return sha256_of(to_json([recipe.runtime, recipe.runtime_version, recipe.gpu]))[:12]


def _reusable(path: Path, recipe: Recipe) -> Manifest | None:
    try:
        manifest = read_manifest(path)
        whole = manifest.recipe == recipe and manifest.sha256 == sha256_of_file(path)
    except InputError:
        return None
    return manifest if whole else None


def _check_free(out: Path, model: OnnxFile, overwrite: bool) -> None:
    check_target(out, overwrite=True, inputs=[model.path, *model.weight_files])
    if not overwrite and (taken := [path for path in (out, manifest_path(out)) if path.exists()]):
        raise InputError(
            f"{taken[0]}: it exists, and was not built from this model with these options here. "
            "Choose another --out, or add --overwrite."
        )
