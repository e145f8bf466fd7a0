"""`trteval sweep`."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.folder import locked
from trteval.acceptance.measurements import Machine
from trteval.acceptance.measurer import Measurer
from trteval.acceptance.record import PLAN, REPORT
from trteval.acceptance.sweep import Point, Sweep
from trteval.acceptance.worker import Worker
from trteval.data.images.cache import ImageCache
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.metrics.caps import with_room_for_labels
from trteval.progress import Progress, silent
from trteval.reports.overview.entries import Entry, run_entry
from trteval.reports.overview.judging import judge_entries
from trteval.reports.overview.overview import SweepReport
from trteval.run.destination import RUNS
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import ImageSize
from trteval.settings.option import resolve, several
from trteval.settings.sweep import SweepSettings
from trteval.settings.verdict import VerdictSettings
from trteval.system.files import PathLike
from trteval.verdict.judge import Criteria
from trteval.verdict.limits import Limits
from trteval.workflows.arguments import FOR_A_TEST, eval_settings, sampling_settings
from trteval.workflows.keywords import SweepOptions
from trteval.workflows.report import check_report, write_report
from trteval.workflows.verb import verb


@verb
def sweep(
    models: Sequence[PathLike] | PathLike,
    data: PathLike,
    *,
    imgsz: Sequence[ImageSize | str] | int | str = (),
    budget_ms: float | None = None,
    title: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[SweepOptions],
) -> SweepReport:
    """Evaluate and time each model at each precision and size, and chart latency against mAP.

    The arguments are the options of `trteval sweep`. Each item of `imgsz` is one size. A point
    that cannot run gets a row with the verdict "error". Raises `TrtevalError` when none can.

    >>> sweep(["yolov5n.onnx", "yolo26n.onnx"], "data.yaml", calib="images/train").rows
    """
    evaluation = eval_settings({**options, **FOR_A_TEST}, conversion=ConversionSettings())
    int8 = resolve(
        ConversionSettings, options, precision="int8", sampling=sampling_settings(options)
    )
    settings = resolve(SweepSettings, {**options, "imgsz": imgsz}, evaluation=evaluation, int8=int8)
    if not (paths := list(map(Path, several(models)))):
        raise InputError("A sweep needs at least one model.")
    folder = Path(out or RUNS / "sweep")
    if os.path.isfile(folder) or (folder / PLAN).exists():
        raise InputError(f"{folder}: this is a file, or an acceptance test. Choose another --out.")
    progress("Loading", 0, 0)
    dataset = load_dataset(Path(data), replace(evaluation.data, need_labels=True))
    evaluation = replace(evaluation, run=with_room_for_labels(evaluation.run, dataset))
    with locked(folder), closing(Worker()) as worker, ImageCache.temporary() as images:
        check_report(folder / REPORT, budget_ms, overwrite)
        measurer = Measurer(
            folder=folder,
            dataset=dataset,
            evaluation=evaluation,
            worker=worker,
            images=images,
            progress=progress,
        )
        job = Sweep(replace(settings, evaluation=evaluation), measurer, overwrite)
        points = list(job.measure(paths))
        worker.close()
        if not (job.machine and any(point.run for point in points)):
            causes = dict.fromkeys(str(point.error) for point in points)
            raise InputError("\n".join(["No model could be measured.", *causes]))
        entries = [_entry(point, job.machine) for point in points]
        entries = judge_entries(entries, None, Criteria(Limits(), VerdictSettings()), progress)
        page = write_report(folder / REPORT, entries, [], title, budget_ms, None, progress)
    return SweepReport(page.path, page.rows, page.choices, page.regressions)


def _entry(point: Point, machine: Machine) -> Entry:
    if point.run:
        entry = run_entry(point.run)
        return entry if point.model.startswith(entry.model) else replace(entry, model=point.model)
    return Entry(
        folder="",
        model=point.model,
        precision=point.precision,
        backend=machine.runtime,
        simulated=False,
        board=machine.board,
        verdict="error",
        reasons=[str(point.error)],
        name=point.name,
    )
