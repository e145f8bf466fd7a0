"""What an acceptance test compares: its reference, and the candidates that are made or given."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trteval.acceptance.record import (
    BASELINE,
    CONFIG,
    HISTORY,
    LADDER,
    PLAN,
    REFERENCE,
    RESULT_FILES,
)
from trteval.backends.runtime import ModelFile
from trteval.backends.tensorrt.calibration import uses_calibrator
from trteval.backends.tensorrt.file import EngineFile
from trteval.data.images.input_format import STANDARD
from trteval.errors import InputError
from trteval.evaluation.tuning import tuning_on
from trteval.model.onnx_file import OnnxFile
from trteval.preparation.models import describe_if_possible, load_model, warn_of_faults
from trteval.preparation.prepare import check_request, require_measurable
from trteval.quantization.search import Tuning
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import DataSettings
from trteval.settings.runtime import RunSettings
from trteval.settings.verdict import AcceptSettings
from trteval.system.files import sha256_of_file
from trteval.system.text import file_name


@dataclass(frozen=True)
class CandidateSpec:
    """A file, and the settings that make the candidate from it. `faults` are its graph's.

    A `foreign` engine has no manifest to name its graph, which may be `likely_onnx`. A model that
    `stands_alone` is judged against no other, so it need not take another's input.
    """

    name: str
    folder: str
    path: Path
    sha256: str
    settings: RunSettings
    faults: list[str] = field(default_factory=list)
    foreign: bool = False
    likely_onnx: Path | None = None
    stands_alone: bool = False


def reference_spec(model: ModelFile, run: RunSettings) -> CandidateSpec:
    """Plan the FP32 reference. It runs on the GPU, since the DLA has no FP32."""
    if isinstance(model, EngineFile) or model.precision == "int8":
        raise InputError(
            f"{model.path}: no FP32 reference can be made from it. Give the FP32 ONNX file as "
            "MODEL and this one with --candidate, or name a run of it with --reference."
        )
    exact = replace(run, conversion=ConversionSettings(precision="fp32"), dla_core=None)
    check_request(model, exact)
    return CandidateSpec(
        "fp32 reference", REFERENCE, model.path, model.sha256, exact, stands_alone=True
    )


def list_candidates(model: ModelFile, settings: AcceptSettings) -> list[CandidateSpec]:
    """Plan the candidates. A MODEL that cannot be converted is itself tested."""
    run = settings.evaluation.run
    int8 = settings.int8
    precisions = settings.precisions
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
        int8.refuse_without_int8(precisions)
    found = []
    for precision in precisions:
        check_request(model, own := replace(run, conversion=int8.in_precision(precision)))
        require_measurable(model, own)
        found.append(CandidateSpec(precision, precision, model.path, model.sha256, own))
    for file in dict.fromkeys(files):
        found.append(_given(file, model, run, [one.folder for one in found]))
    if settings.evaluation.onnx and (engines := sum(one.foreign for one in found)) != 1:
        raise InputError(
            "--onnx names the graph of one engine that trteval did not build, and the candidates "
            f"have {engines} such. Test each by itself, or leave --onnx out."
        )
    return found


def _given(file: Path, model: ModelFile, run: RunSettings, folders: list[str]) -> CandidateSpec:
    path, sha256, faults, foreign = file, sha256_of_file(file), [], False
    with suppress(InputError):  # it is recorded as this candidate's error when its turn comes
        loaded = model if file == model.path.absolute() else load_model(file, run)
        path, sha256, faults = loaded.path.absolute(), loaded.sha256, warn_of_faults(loaded)
        if isinstance(loaded, EngineFile):
            run, foreign = run.for_prepared_file(), not loaded.manifest
        if foreign and (like := describe_if_possible(model, run)) and like.input_format != STANDARD:
            # Nothing shows how it is fed, so it gets the input of the model that it stands in for.
            run = replace(run, preprocessing=like.input_format.as_given(run.preprocessing))
    taken = {REFERENCE, BASELINE, HISTORY, CONFIG, PLAN, LADDER, *RESULT_FILES}
    taken.update(map(str.lower, folders))
    name, folder, number = file.name, file_name(file.stem), 1
    while folder.lower() in taken:
        number += 1
        name, folder = f"{file.name} ({number})", f"{file_name(file.stem)}-{number}"
    beside = path.with_suffix(".onnx")
    likely_onnx = (beside if beside.exists() else model.path) if foreign else None
    return CandidateSpec(name, folder, path, sha256, run, faults, foreign, likely_onnx)


def tuning_for(
    settings: AcceptSettings,
    model: ModelFile,
    data: Path,
    candidates: Sequence[CandidateSpec],
    max_drop: float | None,
) -> Tuning | None:
    """Read --tune-data, on which the INT8 is searched for. `data` is the test set."""
    if not (path := settings.tune_data):
        return None
    makes_int8 = any(one.settings.conversion.calibrates for one in candidates)
    if max_drop is None or uses_calibrator(settings.int8) or not makes_int8:
        raise InputError(
            "--tune-data is for the search of trteval's own INT8. It needs --calib, no "
            "--calibrator, and a limit on AP."
        )
    if path.resolve() == data.resolve():
        raise InputError("--tune-data is the set that is signed off on. Tune on other images.")
    assert isinstance(model, OnnxFile)
    test = settings.evaluation
    reading = DataSettings(
        names=test.data.names,
        classes=test.data.classes,
        class_map=test.data.class_map,
        preprocessing=test.run.preprocessing,
    )
    return tuning_on(path, max_drop, model, reading, test.run.imgsz)
