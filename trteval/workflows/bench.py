"""`trteval bench`: latency by stage and throughput, at the deployed thresholds."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from trteval.backends.base import Backend
from trteval.boxes import Pixels
from trteval.data.letterbox import AS_YOLOV5
from trteval.errors import DeviceError, InputError
from trteval.files import PathLike, check_target
from trteval.latency.monitor import Monitor
from trteval.latency.sensors import open_sensors
from trteval.latency.timing import Frame, Plan, Timer, load_images, mean_stages, summarise
from trteval.nms.contract import NmsSettings
from trteval.progress import Progress, now, silent, within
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
from trteval.run.folder import BENCH, Run, load_run
from trteval.workflows.arguments import (
    BenchArguments,
    as_applied,
    dataset,
    deployed_settings,
    known,
    nms_settings,
    preprocessing,
)
from trteval.workflows.models import load_model, warn_of_faults
from trteval.workflows.runtime import open_backend
from trteval.workflows.runtime_options import RuntimeOptions, runtime_options

_WINDOWS = 10


def bench(
    model: PathLike,
    data: PathLike,
    *,
    batch: int | Sequence[int] = (),
    frames: int | None = None,
    warmup: int | None = None,
    fps: float | None = None,
    duration: float | None = None,
    run: Run | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[BenchArguments],
) -> Bench:
    """Time an ONNX file or an engine on real images, which need no labels.

    The arguments are the options of `trteval bench`; `duration` is in seconds. The first `batch` is
    timed in full. Raises `TrtevalError` when it cannot run.

    >>> bench("yolov5s.engine", "images/val").latency_ms.p99
    """
    known(options, BenchArguments)
    plan = Plan(frames, warmup, fps, duration)
    batches: list[int | None] = list(dict.fromkeys([batch] if isinstance(batch, int) else batch))
    stored = None if run is None else load_run(run)
    deployed = _profile(options, stored)
    if stored:
        load_benches(stored)
        check_target(stored.folder / BENCH, overwrite=True)
        options.setdefault("imgsz", stored.record.settings.imgsz)
        options.setdefault("resize", stored.record.settings.resize or AS_YOLOV5.resize)
        options.setdefault("exif", stored.record.settings.exif)
    first, *others = (
        runtime_options(options, size, for_latency=True) for size in batches or [None]
    )

    progress("Loading", 0, 0)
    model_file = load_model(Path(model))
    if stored:
        require_related(stored, model_file.path, model_file.sha256)
    warn_of_faults(model_file)
    how = preprocessing(options)
    images = load_images(dataset(data, options, need_labels=False).paths, how.exif)

    def start(runtime: RuntimeOptions) -> Backend:
        return open_backend(model_file, runtime, [deployed], progress)

    result = _measure(start, first, images, plan, deployed, stored, progress)
    result = replace(result, deployed=as_applied(deployed, result.model, options))
    for runtime in others:
        inner, brief = within(progress, f"Batch {runtime.build.batch}"), Plan(frames, warmup)
        with closing(start(runtime)) as backend:
            timer = Timer(backend, images, how.resize)
            timer.warm_up(brief, inner)
            latency = summarise(timer.latency(brief, inner))
            row = BatchTiming(backend.detector.batch, latency, timer.throughput(brief, inner))
        result = replace(result, by_batch=[*result.by_batch, row])
    if stored:
        add_bench(stored, result)
    return result


def _profile(options: BenchArguments, stored: Run | None) -> NmsSettings:
    if stored is None:
        return deployed_settings(options, nms_settings(options))
    profile = stored.record.settings.deployed
    asked = {**options, "nms": nms_settings(options).method} if "nms" in options else options
    for key, value in {
        "deploy_conf": profile.conf,
        "deploy_iou": profile.iou,
        "nms": profile.method,
        "class_agnostic": profile.class_agnostic,
        "resize": stored.record.settings.resize,
    }.items():
        if value is not None and asked.get(key, value) != value:
            option = f"--{key.replace('_', '-')}"
            raise InputError(
                f"{stored.folder}: it was made with {option} {value}, and a timing beside it must "
                f"use the same. Leave {option} out."
            )
    return profile


def _measure(
    start: Callable[[RuntimeOptions], Backend],
    runtime: RuntimeOptions,
    images: list[Pixels],
    plan: Plan,
    deployed: NmsSettings,
    stored: Run | None,
    progress: Progress,
) -> Bench:
    try:
        gpu = None if runtime.device == "cpu" else runtime.find_gpu()
    except DeviceError:  # opening the backend says why, if it matters
        gpu = None
    with ExitStack() as stack:
        sensors = stack.enter_context(closing(open_sensors(gpu)))
        monitor = Monitor(sensors)
        backend = stack.enter_context(closing(start(runtime)))
        if stored:
            require_same_model(stored, backend.detector, backend.info)
        on_gpu = backend.info.device != "cpu"
        if gpu and not on_gpu:
            monitor = Monitor(sensors := open_sensors(None))
        timer = Timer(backend, images, runtime.precision.preprocessing.resize)
        timer.warm_up(plan, progress)
        with monitor.watching():
            timed = timer.latency(plan, progress)
        throughput = timer.throughput(plan, progress)

    latency, windows = summarise(timed), _windows(timed, monitor) if plan.duration_s else []
    return Bench(
        created=now(),
        model=backend.detector,
        backend=backend.info,
        board=sensors.board,
        deployed=deployed,
        images=len(images),
        frames=len(timed),
        latency_ms=latency,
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
    )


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
