"""Measure a model's latency by stage, and its throughput, at the deployed thresholds."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from trteval.backends.base import Backend
from trteval.backends.layer_times import LayerTime, reformat_share
from trteval.backends.runtime import Artifact, ModelFile, open_artifact
from trteval.boxes import Pixels
from trteval.latency.monitor import Monitor
from trteval.latency.sensors import open_sensors
from trteval.latency.timing import Frame, Timer, load_images, mean_stages, percentiles, summarise
from trteval.model.head_layout import layout_of
from trteval.preparation.models import warn_of_faults
from trteval.preparation.prepare import prepare
from trteval.progress import Progress, log, now, within
from trteval.run.bench import (
    BatchTiming,
    Bench,
    Pacing,
    Window,
    add_bench,
    load_benches,
    require_related,
    require_same_model,
)
from trteval.run.folder import BENCH, Run
from trteval.settings.evaluation import BenchSettings, Timing
from trteval.settings.runtime import RunSettings
from trteval.system.files import check_target

_WINDOWS = 10


def benchmark(
    model_file: ModelFile,
    paths: Sequence[Path],
    request: BenchSettings,
    stored: Run | None,
    progress: Progress,
) -> Bench:
    """Time a model on these images. The result is added to the `stored` run of the same file."""
    how = request.run.preprocessing
    if stored:
        load_benches(stored)
        check_target(stored.folder / BENCH, overwrite=True)
        require_related(stored, model_file.path, model_file.sha256)
    warn_of_faults(model_file)
    images = load_images(paths, how.exif)
    artifact = prepare(model_file, request.run, progress)
    result = _measure(artifact, request.run, images, request.timing, stored, progress)
    for warning in result.warnings:
        log.warning("%s", warning)
    for batch in request.other_batches:
        inner, settings = within(progress, f"Batch {batch}"), replace(request.run, batch=batch)
        brief = Timing(request.timing.frames, request.timing.warmup)
        artifact = prepare(model_file, settings, progress)
        with closing(open_artifact(artifact, settings, for_latency=True)) as backend:
            timer = Timer(backend, images)
            timer.warm_up(brief, inner)
            latency = summarise(timer.latency(brief, inner))
            row = BatchTiming(backend.detector.batch, latency, timer.throughput(brief, inner))
        result = replace(result, by_batch=[*result.by_batch, row])
    if stored:
        add_bench(stored, result)
    return result


def _measure(
    artifact: Artifact,
    settings: RunSettings,
    images: list[Pixels],
    plan: Timing,
    stored: Run | None,
    progress: Progress,
) -> Bench:
    gpu = None if settings.device == "cpu" else artifact.runtime.gpu
    with ExitStack() as stack:
        sensors = stack.enter_context(closing(open_sensors(gpu)))
        monitor = Monitor(sensors)
        backend = stack.enter_context(closing(open_artifact(artifact, settings, for_latency=True)))
        detector, on_gpu = backend.detector, backend.info.device != "cpu"
        _, deployed = layout_of(detector).nms_settings(settings.thresholds)
        deployed = replace(deployed, conf=settings.thresholds.timed.conf)
        for warning in detector.input_format.warnings:
            log.warning("%s", warning)
        if stored:
            require_same_model(stored, detector, backend.info)
        if gpu and not on_gpu:
            monitor = Monitor(sensors := open_sensors(None))
        timer = Timer(backend, images)
        timer.warm_up(plan, progress)
        with monitor.watching():
            timed = timer.latency(plan, progress)
        throughput = timer.throughput(plan, progress)
        layers = _time_layers(backend, progress) if plan.layers else []

    latency, windows = summarise(timed), _windows(timed, monitor) if plan.duration else []
    return Bench(
        created=now(),
        model=backend.detector,
        backend=backend.info,
        board=sensors.board,
        deployed=deployed,
        images=len(images),
        frames=len(timed),
        latency_ms=latency,
        inference_ms=percentiles([frame.stage_ms["inference"] for frame in timed]),
        stages_ms=mean_stages(timed),
        first_frame_ms=backend.first_batch_ms,
        throughput=throughput,
        by_batch=[BatchTiming(backend.detector.batch, latency, throughput)],
        pacing=Pacing(plan.fps, sum(frame.dropped for frame in timed)) if plan.fps else None,
        windows=windows,
        drift=windows[-1].latency_ms.p50 / windows[0].latency_ms.p50 - 1 if windows[1:] else None,
        sensors=monitor.between(),
        process_memory_mib=(monitor.process_bytes - sum(i.nbytes for i in images)) / 2**20,
        gpu_memory_mib=monitor.device_mib if on_gpu else None,
        layers=layers,
        reformat_share=reformat_share(layers),
    )


def _time_layers(backend: Backend, progress: Progress) -> list[LayerTime]:
    progress("Timing each layer", 0, 0)
    if not (layers := backend.time_layers()):
        log.warning(
            "--layers: %s gives no time for each layer. Use TensorRT, or the CPU.", backend.info
        )
    return layers


def _windows(frames: list[Frame], monitor: Monitor) -> list[Window]:
    origin = frames[0].at
    width = (frames[-1].at + frames[-1].latency_ms / 1000 - origin) / _WINDOWS
    return [
        Window(
            number * width,
            summarise(list(group)),
            monitor.between(origin + number * width, origin + (number + 1) * width),
        )
        for number, group in itertools.groupby(frames, lambda f: int((f.at - origin) / width))
    ]
