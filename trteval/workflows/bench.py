"""`trteval bench`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.evaluation.fitting import with_some_images
from trteval.latency.benchmark import benchmark
from trteval.preparation.models import load_model
from trteval.progress import Progress, silent
from trteval.run.bench import Bench
from trteval.run.folder import Run, load_run
from trteval.settings.data import Preprocessing
from trteval.settings.evaluation import BenchSettings, Timing
from trteval.settings.nms import Thresholds
from trteval.settings.option import given_flags, resolve
from trteval.settings.runtime import RunSettings
from trteval.system.files import PathLike
from trteval.workflows.arguments import data_settings, run_settings
from trteval.workflows.keywords import BenchOptions
from trteval.workflows.verb import verb


@verb
def bench(
    model: PathLike,
    data: PathLike,
    *,
    batch: int | Sequence[int] = (),
    run: Run | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[BenchOptions],
) -> Bench:
    """Time an ONNX file or an engine on real images, which need no labels.

    The arguments are the options of `trteval bench`; `duration` is in seconds. The first `batch` is
    timed in full. Raises `TrtevalError` when it cannot run.

    >>> bench("yolov5s.engine", "images/val").latency_ms.p99
    """
    timing, stored = resolve(Timing, options), None if run is None else load_run(run)
    sizes = dict.fromkeys([batch] if isinstance(batch, int) else batch)
    each = [run_settings({**options, "batch": size}) for size in sizes] or [run_settings(options)]
    settings = _as_in_run(each[0], stored, options) if stored else each[0]
    reading = data_settings(
        options, need_labels=False, use_labels=False, preprocessing=settings.preprocessing
    )
    progress("Loading", 0, 0)
    model_file = load_model(Path(model), settings)
    dataset = load_dataset(Path(data), reading)
    settings = replace(settings, conversion=with_some_images(settings.conversion, dataset))
    request = BenchSettings(reading, settings, timing, tuple(sizes)[1:])
    return benchmark(model_file, dataset.paths, request, stored, progress)


def _as_in_run(asked: RunSettings, run: Run, options: BenchOptions) -> RunSettings:
    """A timing that is stored in a run takes that run's size, preprocessing and NMS."""
    made, nms = run.record.settings, asked.thresholds.deployed
    for flag, (then, now) in {
        "--deploy-conf": (made.deployed.conf, nms.conf),
        "--deploy-iou": (made.deployed.iou, nms.iou),
        "--nms": (made.deployed.method, nms.method),
        "--class-agnostic": (made.deployed.class_agnostic, nms.class_agnostic),
        "--resize": (made.resize, asked.preprocessing.resize),
    }.items():
        if then not in (None, now) and flag in given_flags(RunSettings, options):
            raise InputError(
                f"{run.folder}: it was made with {flag} {then}, and a timing beside it must use "
                f"the same. Leave {flag} out."
            )
    own = {
        "deploy_conf": made.deployed.conf,
        "deploy_iou": made.deployed.iou,
        "class_conf": made.class_conf,
    }
    if made.rect:
        raise InputError(
            f"{run.folder}: it was made with --rect, which is not timed. Leave --run out."
        )
    how = Preprocessing(made.resize, made.exif)
    if model := run.record.model:
        how = model.input_format.as_given(how)
    return replace(
        asked,
        imgsz=asked.imgsz or run.record.imgsz,
        preprocessing=resolve(Preprocessing, {**vars(how), **options}),
        thresholds=resolve(Thresholds, own, scored=made.deployed, given=asked.thresholds.given),
    )
