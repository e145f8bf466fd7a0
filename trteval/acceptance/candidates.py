"""What an acceptance test compares: its reference, and the candidates that are made or given."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trteval.acceptance.record import JUNIT, LADDER, PLAN, RECORD, REFERENCE, REPORT
from trteval.data.dataset import Dataset
from trteval.engine.file import EngineFile
from trteval.errors import InputError
from trteval.run.deployed import deployed_at
from trteval.run.folder import Run, load_data
from trteval.run.record import Settings
from trteval.runtime.conversion import uses_calibrator
from trteval.runtime.models import ModelFile, load_model, warn_of_faults
from trteval.runtime.prepare import check_request
from trteval.settings.conversion import ConversionSettings
from trteval.settings.runtime import RunSettings
from trteval.settings.verdict import AcceptSettings
from trteval.system.files import sha256_of_file
from trteval.system.text import file_name
from trteval.verdict.comparable import changed_images, label_differences, setting_differences
from trteval.verdict.comparison import describe_side
from trteval.verdict.limits import Limits
from trteval.verdict.pair import shared_images


@dataclass(frozen=True)
class CandidateSpec:
    """A file, and the settings that make the candidate from it. `faults` are its graph's.

    A `foreign` engine has no manifest to name its graph.
    """

    name: str
    folder: str
    path: Path
    sha256: str
    settings: RunSettings
    faults: list[str] = field(default_factory=list)
    foreign: bool = False


def reference_spec(model: ModelFile, run: RunSettings) -> CandidateSpec:
    """It runs on the GPU, since the DLA has no FP32."""
    if isinstance(model, EngineFile) or model.precision == "int8":
        raise InputError(
            f"{model.path}: no FP32 reference can be made from it. Give the FP32 ONNX file as "
            "MODEL and this one with --candidate, or name a run of it with --reference."
        )
    exact = replace(run, conversion=ConversionSettings(precision="fp32"), dla_core=None)
    check_request(model, exact)
    return CandidateSpec("fp32 reference", REFERENCE, model.path, model.sha256, exact)


def list_candidates(model: ModelFile, settings: AcceptSettings) -> list[CandidateSpec]:
    """A MODEL that cannot be converted is itself tested."""
    run, int8, precisions = settings.evaluation.run, settings.int8, settings.precisions
    files = list(settings.candidates)
    if not precisions and (isinstance(model, EngineFile) or model.precision == "int8"):
        check_request(model, run.for_prepared_file() if files else run)
        files.insert(0, Path(os.path.abspath(model.path)))
    elif not (precisions or files):
        precisions = ("fp16", "int8") if int8.calib else ("fp16",)
    if settings.optimize:
        if not int8.calib or uses_calibrator(int8):
            raise InputError(
                "--optimize tries recipes of trteval's own INT8. It needs --calib with images or "
                "ranges, and no --calibrator."
            )
        precisions = tuple(dict.fromkeys([*precisions, "fp16", "int8"]))
    if "int8" not in precisions:
        replace(int8, precision=None)  # refuses --calib and --calibrator, as `eval` does
    found = []
    for precision in precisions:
        wanted = int8 if precision == "int8" else ConversionSettings(precision=precision)
        check_request(model, own := replace(run, conversion=wanted))
        found.append(CandidateSpec(precision, precision, model.path, model.sha256, own))
    for file in dict.fromkeys(files):
        found.append(_given(file, run, [one.folder for one in found]))
    if settings.evaluation.onnx and (engines := sum(one.foreign for one in found)) != 1:
        raise InputError(
            "--onnx names the graph of one engine that trteval did not build, and the candidates "
            f"have {engines} such. Test each by itself, or leave --onnx out."
        )
    return found


def _given(file: Path, run: RunSettings, folders: list[str]) -> CandidateSpec:
    path, sha256, faults, foreign = file, sha256_of_file(file), [], False
    with suppress(InputError):  # it is recorded as this candidate's error when its turn comes
        loaded = load_model(file, run)
        path, sha256, faults = loaded.path, loaded.sha256, warn_of_faults(loaded)
        if isinstance(loaded, EngineFile):
            run, foreign = run.for_prepared_file(), not loaded.manifest
    taken = {REFERENCE, RECORD, PLAN, JUNIT, REPORT, LADDER, *map(str.lower, folders)}
    name, folder, number = file.name, file_name(file.stem), 1
    while folder.lower() in taken:
        number += 1
        name, folder = f"{file.name} ({number})", f"{file_name(file.stem)}-{number}"
    return CandidateSpec(name, folder, path, sha256, run, faults, foreign)


def check_reference(
    reference: Run,
    file: ModelFile,
    dataset: Dataset,
    sha256s: list[str | None],
    test: AcceptSettings,
    limits: Limits,
) -> list[str]:
    """A run of another export of the same weights is fair, and only gets the warning returned."""
    run, record, data = test.evaluation.run, reference.record, load_data(reference)
    if test.verdict.pairing.common_images:
        theirs, ours = shared_images(data.dataset, dataset)
        data, dataset = data.of_images(theirs), dataset.of_images(ours)
        sha256s = [sha256s[n] for n in ours]
    how = run.preprocessing
    nms, deployed = run.thresholds.scored, run.thresholds.deployed
    if model := record.model:
        nms, deployed = run.thresholds.applied_to(
            model.path, model.head.graph_nms, model.head.best_class
        )
    settings = Settings([], resize=how.resize, exif=how.exif, nms=nms, deployed=deployed)
    found = [*setting_differences(record.settings, settings)]
    own = replace(settings, class_conf=run.thresholds.class_conf)
    theirs_at, ours_at = limits.pinned(record.settings.operating_point), own.operating_point
    same = {
        "--deploy-conf": theirs_at.conf == ours_at.conf,
        "--deploy-iou": theirs_at.iou == ours_at.iou,
        "--class-conf": theirs_at.class_conf == ours_at.class_conf,
    }
    if not all(agrees or flag in run.thresholds.given for flag, agrees in same.items()):
        found.append(
            f"deployed: {record.settings.deployment}, against the default {own.deployment}"
        )
    deployed_at(reference, data, theirs_at)
    found += [*label_differences(data.dataset, dataset)] or changed_images(data, sha256s)
    if record.settings.rect:
        found.append("--rect: only the reference has it")
    if found:
        lead = f"{reference.folder} is not comparable with this test:"
        raise InputError("\n".join([lead, *found, "Use the same data and settings for both."]))
    if model and model.precision not in (None, "fp32"):
        raise InputError(
            f"{reference.folder}: this run is {str(model.precision).upper()}, and would hide "
            "what that loses. Make the reference with eval --precision fp32."
        )

    if isinstance(file, EngineFile):
        return []
    source = file.provenance.source_sha256 if file.provenance else file.sha256
    name = describe_side(reference).name
    warning = f"The reference is a run of another file than {file.path.name}: {name}."
    return [] if source == record.source_sha256 else [warning]
