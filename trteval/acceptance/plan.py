"""Check all that `accept` was given, and settle what it will do, before any work starts."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import trteval
from trteval.acceptance.candidates import CandidateSpec, list_candidates, reference_spec
from trteval.acceptance.reference import check_reference, reference_warnings
from trteval.acceptance.steps import Machine, probe
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.evaluation.classes import check_classes
from trteval.evaluation.tuning import tuning_on
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress
from trteval.quantization.calibration import calibration_hashes
from trteval.quantization.search import Tuning
from trteval.run.folder import Run
from trteval.runtime.conversion import uses_calibrator
from trteval.runtime.models import ModelFile, load_model
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import Timing
from trteval.settings.verdict import AcceptSettings
from trteval.system.children import call_in_child
from trteval.system.files import sha256_of, sha256_of_file
from trteval.system.json_files import to_json
from trteval.verdict.bootstrap import image_groups
from trteval.verdict.checks import SPEED_LIMITS
from trteval.verdict.limits import Limits, choose_limits

log = logging.getLogger(__name__)
_DEFAULT_DROP = 1.0
# With room to spare for the default INT8 of YOLOv5n, which gives 3.8, 3.6, 0.1 and 3.6.
_DEFAULT_AGREEMENT: dict[str, Any] = {
    "max_lost": 10,
    "max_new": 10,
    "max_reclassified": 3,
    "max_box_drift": 8,
}
_SIMULATED_TIMING = Timing(frames=30, warmup=3)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`key` hashes all that the measurements depend on. `warnings` concern every candidate."""

    model: Path
    data: Path
    settings: AcceptSettings
    reference: Run | CandidateSpec
    candidates: list[CandidateSpec]
    tuning: Tuning | None
    limits: Limits
    limits_note: str
    machine: Machine
    key: str
    warnings: list[str]


def plan_test(
    path: Path, data: Path, settings: AcceptSettings, stored: Run | None, progress: Progress
) -> Plan:
    given = choose_limits(settings.verdict)
    settings = _with_backend(settings, given)
    run, reading = settings.evaluation.run, settings.evaluation.data
    progress("Loading", 0, 0)
    model = load_model(path)
    candidates, reference = list_candidates(model, settings), stored or reference_spec(model, run)
    dataset = load_dataset(data, reading)
    limits, limits_note = _with_defaults(given, dataset.labelled)
    image_groups([sample.file for sample in dataset.samples], settings.verdict.resampling.group_by)
    check_classes(dataset, model, reading)
    tuning = _tuning(model, data, settings, candidates, limits) if settings.tune_data else None
    sha256s = [sha256_of_file(sample.path) if sample.path else None for sample in dataset.samples]
    if stored:
        check_reference(stored, dataset, sha256s, run)
    machine = call_in_child(partial(probe, path, run), progress)
    inputs = [
        *(trteval.__version__, machine, settings.evaluation, settings.timing, candidates),
        *(model.sha256, stored and stored.record.files, dataset.labels_sha256(), sha256s),
        settings.int8.calib and calibration_hashes(settings.int8.calib),
        tuning and (tuning.data, tuning.labels_sha256, tuning.max_drop),
    ]
    return Plan(
        model=path,
        data=data,
        settings=settings,
        reference=reference,
        candidates=candidates,
        tuning=tuning,
        limits=limits,
        limits_note=limits_note,
        machine=machine,
        key=sha256_of(to_json(inputs)),
        warnings=reference_warnings(stored, model) if stored else [],
    )


def _with_backend(settings: AcceptSettings, limits: Limits) -> AcceptSettings:
    """`accept` never falls back, so `auto` means TensorRT. A simulation is timed only briefly."""
    run = settings.evaluation.run
    if run.backend != "onnxruntime":
        if run.device == "cpu":
            raise InputError("--device cpu can only simulate. Add --backend onnxruntime for that.")
        run = replace(run, backend="tensorrt")
        return replace(settings, evaluation=replace(settings.evaluation, run=run))
    if timed := [key for key in limits.keys if key in SPEED_LIMITS]:
        log.warning(
            "A simulated FP16 or INT8 cannot meet %s, so it will be inconclusive at best.",
            ", ".join(timed),
        )
    is_brief = settings.timing == Timing() and limits.max_p99_ms is None
    return replace(settings, timing=_SIMULATED_TIMING) if is_brief else settings


def _with_defaults(limits: Limits, labelled: bool) -> tuple[Limits, str]:
    """Accuracy always gets a limit. Also returns a sentence that says which."""
    if labelled:
        origin = "as given" if limits.max_drop is not None else "the default"
        drop = _DEFAULT_DROP if limits.max_drop is None else limits.max_drop
        note = f"COCO AP may drop by {drop:g} {'point' if drop == 1 else 'points'}, {origin}."
        if others := [key for key in limits.keys if key != "max_drop"]:
            note += f" The other limits are {', '.join(others)}."
        return replace(limits, max_drop=drop), note
    if any(getattr(limits, key) is not None for key in (*_DEFAULT_AGREEMENT, "max_score_drift")):
        return limits, "There are no labels, so the given limits on agreement apply."
    listed = ", ".join(f"{key} {limit}" for key, limit in _DEFAULT_AGREEMENT.items())
    note = f"There are no labels, so the default limits on agreement apply: {listed}."
    return replace(limits, **_DEFAULT_AGREEMENT), note


def _tuning(
    model: ModelFile,
    data: Path,
    settings: AcceptSettings,
    candidates: list[CandidateSpec],
    limits: Limits,
) -> Tuning:
    makes_int8 = any(one.settings.conversion.calib for one in candidates)
    if limits.max_drop is None or uses_calibrator(settings.int8) or not makes_int8:
        raise InputError(
            "--tune-data is for the search of trteval's own INT8. It needs --calib, no "
            "--calibrator, and labels or --max-drop."
        )
    assert settings.tune_data and isinstance(model, OnnxFile)
    if settings.tune_data.resolve() == data.resolve():
        raise InputError("--tune-data is the set that is signed off on. Tune on other images.")
    test, imgsz = settings.evaluation.data, settings.evaluation.run.imgsz
    reading = DataSettings(
        names=test.names, class_map=test.class_map, preprocessing=test.preprocessing
    )
    return tuning_on(settings.tune_data, limits.max_drop, model, reading, imgsz)
