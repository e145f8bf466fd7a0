"""`trteval accept`: from a model and a dataset to a verdict, a report and the file to ship."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgspec
from typing_extensions import Unpack

import trteval
from trteval.engine.file import EngineFile
from trteval.errors import InputError, TrtevalError, require_choice
from trteval.files import PathLike, sha256_of, sha256_of_file, write_atomically
from trteval.json_files import to_json
from trteval.latency.timing import Plan
from trteval.progress import Progress, now, silent
from trteval.reports.junit import acceptance_junit
from trteval.reports.page.entries import accepted_entries
from trteval.reports.page.html import to_html
from trteval.run.folder import Run, load_run
from trteval.run.record import Settings
from trteval.verdict.acceptance import JUNIT, RECORD, REFERENCE, REPORT, Acceptance, combine
from trteval.verdict.checks import SPEED_LIMITS
from trteval.verdict.recommend import by_precision, recommend, speed_up
from trteval.workflows import arguments
from trteval.workflows.arguments import AcceptArguments
from trteval.workflows.gate import contenders
from trteval.workflows.gate.contenders import Contender
from trteval.workflows.gate.folder import claim
from trteval.workflows.gate.isolation import run_step
from trteval.workflows.gate.steps import Job, Machine
from trteval.workflows.gate.trial import Trial
from trteval.workflows.models import check_classes, load_model
from trteval.workflows.precision import Tuning
from trteval.workflows.runtime_options import runtime_options

log = logging.getLogger(__name__)
_PATHS = ("images", "names", "timing_cache", "calib")
_SIMULATED_TIMING = {"frames": 30, "warmup": 3}


def accept(
    model: PathLike,
    data: PathLike,
    *,
    precision: str | Sequence[str] = (),
    candidates: Sequence[PathLike] = (),
    reference: Run | PathLike | None = None,
    tune_data: PathLike | None = None,
    require: str = "all",
    batch: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    workdir: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[AcceptArguments],
) -> Acceptance:
    """Make, evaluate, time and judge each candidate against the FP32 model.

    The arguments are the options of `trteval accept`; `workdir` is where `engines/` and `calib/`
    are, if not here. A candidate that cannot run gets the verdict "error". Raises `TrtevalError`
    when the test cannot start.

    >>> result = accept("yolov5s.onnx", "data.yaml", calib="images/train")
    >>> result.verdict, result.recommended
    """
    arguments.known(options, AcceptArguments)
    require_choice("--require", require, ("all", "any"))
    given, resampling = arguments.verdict_rules(options)
    job, int8 = _shared_job(data, batch, options, needs_p99=given.max_p99_ms is not None)

    timed = [key for key in given.keys if key in SPEED_LIMITS]
    if timed and job.options["backend"] == "onnxruntime":
        log.warning(
            "A simulated FP16 or INT8 cannot meet %s, so it will be inconclusive at best.",
            ", ".join(timed),
        )

    progress("Loading", 0, 0)
    source = load_model(Path(model))
    field = contenders.list_contenders(source, arguments.words(precision), candidates, int8)
    dataset = arguments.dataset(data, options, need_labels=False)
    limits, limits_note = contenders.with_defaults(given, dataset.labelled)
    resampling.groups([sample.file for sample in dataset.samples])
    check_classes(dataset, source, arguments.names(options), options.get("class_map") or {})
    if tune_data is not None:
        job = replace(
            job, tuning=_tuning(Path(tune_data), Path(data), field, limits.max_drop, options)
        )
    sha256s = [sha256_of_file(sample.path) if sample.path else None for sample in dataset.samples]
    stored = None if reference is None else load_run(reference)
    if stored:
        contenders.check_reference(stored, dataset, sha256s, _settings(options, stored))
    elif isinstance(source, EngineFile) or source.precision == "int8":
        raise InputError(
            f"{source.path}: no FP32 reference can be made from it. Give the FP32 ONNX file as "
            "MODEL and this one with --candidate, or name a run of it with --reference."
        )
    cwd = None if workdir is None else Path(workdir)
    machine = msgspec.convert(run_step("probe", job, progress, cwd), Machine)

    inputs = [
        *(trteval.__version__, machine, job, field, source.sha256, stored and stored.record.files),
        [dataset.labels_sha256(), *sha256s],
        contenders.calibration_content(Path(int8["calib"])) if "calib" in int8 else None,
        job.tuning and job.tuning.load().labels_sha256(),
        arguments.names(options),
    ]
    target = None if out is None else Path(out)
    used = [source.path, *(Path(one.path) for one in field), *([stored.folder] if stored else [])]
    folders = [REFERENCE, *(one.folder for one in field)]
    folder = claim(target, sha256_of(to_json(inputs)), folders, overwrite, used)

    trial = Trial(folder, job, limits, resampling, progress, cwd)
    exact = Contender(
        "fp32 reference",
        REFERENCE,
        str(source.path.absolute()),
        source.sha256,
        {"precision": "fp32"},
    )
    try:
        baseline = trial.take_reference(stored) if stored else trial.measure(exact)[0]
    except TrtevalError as error:
        judged = [trial.broken(one, f"The reference could not run: {error}") for one in field]
    else:
        warnings = contenders.reference_warnings(stored, source) if stored else []
        judged = [trial.judge(one, baseline, warnings) for one in field]
    if rounds := trial.race(judged):
        base = next(one.name for one in by_precision(judged) if one.name in rounds)
        gains = {name: speed_up(rounds[base], ms) for name, ms in rounds.items() if name != base}
        judged = [replace(one, speed_up=gains.get(one.name)) for one in judged]
    recommended, recommendation = recommend(judged, rounds)
    result = Acceptance(
        folder=str(folder),
        created=now(),
        verdict=combine([one.verdict for one in judged], require),
        require=require,
        recommended=recommended,
        recommendation=recommendation,
        backend=machine.runtime + ", simulated" * any(one.simulated for one in judged),
        board=machine.board,
        model=source.path.name,
        limits=limits,
        limits_note=limits_note,
        rule=str(resampling),
        candidates=judged,
    )
    write_atomically(folder / JUNIT, acceptance_junit(result))
    progress("Writing the report", 0, 0)
    write_atomically(folder / REPORT, to_html(accepted_entries(result)).encode())
    write_atomically(folder / RECORD, result.to_stored())
    return result


def _shared_job(
    data: PathLike, batch: int | None, options: AcceptArguments, needs_p99: bool
) -> tuple[Job, dict[str, Any]]:
    """Also gives the options that only INT8 takes. Paths become absolute."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given |= {name: os.path.abspath(given[name]) for name in _PATHS if name in given}
    given["plugins"] = [os.path.abspath(plugin) for plugin in given.get("plugins", ())]
    if given.get("backend", "auto") == "auto":
        given["backend"] = "tensorrt"
    if given["backend"] == "tensorrt" and given.get("device") == "cpu":
        raise InputError("--device cpu can only simulate. Ask for that with --backend onnxruntime.")
    shared = arguments.only(given, *arguments.DetectionArguments.__annotations__)
    runtime_options(cast(AcceptArguments, shared), batch)
    arguments.deployed_settings(options, arguments.nms_settings(options))
    arguments.scoring(cast(arguments.ScoringArguments, shared))
    timing = arguments.only(given, "frames", "warmup", "fps", "duration")
    Plan(*map(timing.get, ("frames", "warmup", "fps", "duration")))
    if given["backend"] == "onnxruntime" and not (timing or needs_p99):
        timing = _SIMULATED_TIMING
    job = Job(models=[], data=os.path.abspath(data), batch=batch, options=shared, timing=timing)
    return job, arguments.only(given, "calib", "calibrator")


def _settings(options: AcceptArguments, reference: Run) -> Settings:
    """Those that the candidates will run with."""
    nms, how = arguments.nms_settings(options), arguments.preprocessing(options)
    deployed = arguments.deployed_settings(options, nms)
    if model := reference.record.model:
        nms, deployed = (arguments.as_applied(one, model, options) for one in (nms, deployed))
    return Settings([], resize=how.resize, exif=how.exif, nms=nms, deployed=deployed)


def _tuning(
    path: Path, data: Path, field: list[Contender], max_drop: float | None, options: AcceptArguments
) -> Tuning:
    if max_drop is None or options.get("calibrator") or "int8" not in (one.name for one in field):
        raise InputError(
            "--tune-data is for the search of trteval's own INT8. It needs --calib, no "
            "--calibrator, and labels or --max-drop."
        )
    if path.resolve() == data.resolve():
        raise InputError("--tune-data is the set that is signed off on. Tune on other images.")
    class_map, exif = dict(options.get("class_map") or {}), arguments.preprocessing(options).exif
    return Tuning(str(path.absolute()), max_drop, class_map, arguments.names(options), exif)
