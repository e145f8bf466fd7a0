"""Build an engine into `engines/`, or find the one there that was made from the same recipe."""

import platform
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.calibration import store_cache
from trteval.backends.tensorrt.jobs import Buildable, make_job, run_job
from trteval.backends.tensorrt.layers import BuildPlan, Layer, lowest_precision, require_dla
from trteval.backends.tensorrt.manifest import (
    GpuKind,
    Manifest,
    Recipe,
    log_path,
    manifest_path,
    read_manifest,
)
from trteval.backends.tensorrt.versions import TensorRT
from trteval.cuda.gpus import Gpu
from trteval.errors import InputError
from trteval.model.describe import fix_input, input_format_of, input_to_remember
from trteval.model.graph import conv_precisions
from trteval.model.graph_nms import find_graph_nms
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress, Stopwatch, log, now
from trteval.settings.runtime import RunSettings
from trteval.system.files import read_text, sha256_of, sha256_of_file, write_atomically
from trteval.system.json_files import to_json, to_plain
from trteval.system.results import Result
from trteval.system.signals import uninterrupted


class PrecisionError(InputError):
    """TensorRT gave no layer the precision that was asked for."""


@dataclass(frozen=True)
class EngineTarget:
    """`overwrite` builds afresh. Without it, an `out` that holds something else is an error."""

    out: Path | None = None
    overwrite: bool = False


@dataclass(frozen=True, repr=False)
class Engine(Result):
    """An engine on disk: its `path`, its `manifest`, and whether it was `reused` or just built."""

    path: Path
    manifest: Manifest
    reused: bool

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {"file": str(self.path), "reused": self.reused, **to_plain(self.manifest)}


def obtain_engine(
    source: Buildable,
    settings: RunSettings,
    trt: TensorRT,
    gpu: Gpu | None,
    target: EngineTarget,
    progress: Progress,
) -> Engine:
    model = source.model
    folder = settings.engines_folder
    how = settings.preprocessing
    recipe = recipe_of(source, settings, trt, gpu)
    path = target.out or folder / f"{_short_name(model)}-{recipe.precision}-{recipe.key}.engine"
    if not target.overwrite and (manifest := _reusable(path, recipe)):
        log.info("Reusing %s", path)
        if (
            given := input_to_remember(model, settings.imgsz, how)
        ) and given != manifest.input_format:
            manifest = replace(manifest, input_format=given)
            write_atomically(manifest_path(path), to_json(manifest))
        return Engine(path, manifest, reused=True)
    taken = [file for file in (path, manifest_path(path)) if file.exists()]
    if target.out and taken and not target.overwrite:
        raise InputError(
            f"{taken[0]}: it exists, and was not built from this model with these options here. "
            "Choose another --out, or add --overwrite."
        )

    own_cache, watch = settings.build.timing_cache, Stopwatch()
    cache_path = timing_cache_path(recipe, settings)
    job = make_job(source, settings, recipe, cache_path)
    ranges_path = settings.calib_folder / _calibration_cache_name(model, recipe)
    if job.calibration and job.calibration.images and ranges_path.exists():
        log.info("Reusing %s", ranges_path)
        ranges = read_text(ranges_path, "calibration cache")
        job = replace(job, calibration=replace(job.calibration, cache=ranges))
    plan, built, retried = run_job(model, job, trt, gpu, log_path(path), progress)
    if job.calibration and job.calibration.images and built.calibration_cache:
        store_cache(ranges_path, built.calibration_cache, job.calibration.provenance)
    if built.load_failure:
        log.warning(
            "%s built an engine that it cannot load on %s: %s", trt, gpu, built.load_failure
        )
    graph_layers = [Layer(name, "Conv", kind) for name, kind in conv_precisions(model.proto)]
    wanted = "int8" if job.calibration else lowest_precision(graph_layers)
    got = lowest_precision(built.layers)
    if wanted and got and wanted != got:
        raise PrecisionError(
            f"{model.path}: it should run in {wanted.upper()}, but TensorRT chose {got.upper()} "
            "layers and none lower, so the engine would not be what it claims. This GPU may lack "
            f"fast {wanted.upper()}. The log is in {log_path(path)}."
        )
    if built.layers:
        require_dla(model.path, built.layers, settings.dla_core)
    manifest = Manifest(
        created=now(),
        sha256=sha256_of(plan),
        model=str(model.path.absolute()),
        recipe=recipe,
        build_s=watch.elapsed_ms / 1000,
        input=built.tensors[0],
        outputs=built.tensors[1:],
        names=model.names,
        layers_verified=got is not None,
        layers=built.layers if got else graph_layers,
        plan=BuildPlan.of(built.layers or built.logged_layers),
        retried=retried,
        provenance=job.calibration.provenance if job.calibration else model.provenance,
        graph_nms=find_graph_nms(model.proto.graph),
        input_format=input_to_remember(model, settings.imgsz, how)
        or input_format_of(model, settings.imgsz, how),
    )
    with uninterrupted():  # the manifest goes last, since it makes the engine reusable
        write_atomically(path, plan)
        write_atomically(manifest_path(path), to_json(manifest))
    if own_cache and (built.timing_cache_refused or not trt.has_timing_cache):
        log.warning("%s cannot use the timing cache %s, which is left as it was.", trt, cache_path)
    elif built.timing_cache != job.timing_cache:
        write_atomically(cache_path, built.timing_cache)
    return Engine(path, manifest, reused=False)


def recipe_of(source: Buildable, settings: RunSettings, trt: TensorRT, gpu: Gpu | None) -> Recipe:
    model, calibration = source.model, source.calibration
    batch, size = fix_input(model, settings.batch, settings.imgsz)
    return Recipe(
        model_sha256=model.sha256,
        precision="int8" if calibration else model.precision,
        batch=batch,
        size=size,
        workspace_mib=settings.build.workspace,
        opt_level=settings.build.opt_level,
        dla_core=settings.dla_core,
        plugins_sha256=list(map(sha256_of_file, settings.plugins)),
        runtime=trt.module,
        runtime_version=trt.version,
        platform=f"{platform.system()} {platform.machine()}",
        gpu=GpuKind.of(gpu) if gpu else None,
        fp16_flag=source.fp16_flag,
        calibrator=calibration.kind if calibration else None,
        calibration_sha256=calibration.sha256 if calibration else None,
    )


def timing_cache_path(recipe: Recipe, settings: RunSettings) -> Path:
    device = sha256_of(to_json([recipe.runtime, recipe.runtime_version, recipe.gpu]))[:12]
    return settings.build.timing_cache or settings.engines_folder / f"timing-{device}.cache"


def _short_name(model: OnnxFile) -> str:
    """Without what a conversion added to it."""
    return re.sub(r"-(fp32|fp16|int8)-[0-9a-f]{12}$", "", model.path.stem)[:80]


def _calibration_cache_name(model: OnnxFile, recipe: Recipe) -> str:
    key = sha256_of(to_json([recipe.calibration_sha256, recipe.size, recipe.runtime_version]))
    return f"{_short_name(model)}-{recipe.calibrator}-{key[:12]}.cache"


def _reusable(path: Path, recipe: Recipe) -> Manifest | None:
    try:
        manifest = read_manifest(path)
        whole = manifest.recipe == recipe and manifest.sha256 == sha256_of_file(path)
    except InputError:
        return None
    return manifest if whole else None
