"""What `accept` was given, checked before any work starts: its candidates, limits and reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trteval.data.dataset import Dataset
from trteval.data.unlabelled import calibration_sample
from trteval.engine.calibration import is_cache
from trteval.engine.file import EngineFile
from trteval.errors import InputError
from trteval.files import PathLike, sha256_of_file
from trteval.json_files import has_format
from trteval.model.onnx_file import OnnxFile
from trteval.quantization import ranges
from trteval.reports.text import file_name
from trteval.run.folder import Run, load_data
from trteval.run.record import Settings
from trteval.verdict.acceptance import JUNIT, PLAN, RECORD, REFERENCE, REPORT
from trteval.verdict.comparable import changed_images, label_differences, setting_differences
from trteval.verdict.comparison import describe_side
from trteval.verdict.limits import Limits
from trteval.workflows.calibrate import SAMPLES
from trteval.workflows.models import load_model, warn_of_faults
from trteval.workflows.precision import PrecisionOptions

_DEFAULT_DROP = 1.0
# With room to spare for the default INT8 of YOLOv5n, which gives 3.8, 3.6, 0.1 and 3.6.
_DEFAULT_AGREEMENT = {"max_lost": 10, "max_new": 10, "max_reclassified": 3, "max_box_drift": 8}


@dataclass(frozen=True)
class Contender:
    """A file, and the `conversion` options that make the candidate from it."""

    name: str
    folder: str
    path: str
    sha256: str
    conversion: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def list_contenders(
    model: OnnxFile | EngineFile,
    precisions: Sequence[str],
    files: Sequence[PathLike],
    int8: dict[str, Any],
) -> list[Contender]:
    """`int8` holds the calibration options. A MODEL that cannot be converted is itself tested."""
    finished = isinstance(model, EngineFile) or model.precision == "int8"
    if not precisions and (finished or not files):
        files = [model.path, *files] if finished else files
        precisions = [] if finished else ["fp16", *["int8"] * ("calib" in int8)]
    if int8 and "int8" not in precisions:
        PrecisionOptions(None, **int8)
    found = []
    for precision in dict.fromkeys(precisions):
        conversion = {"precision": precision, **(int8 if precision == "int8" else {})}
        PrecisionOptions(**conversion).check(model)
        path = str(model.path.absolute())
        found.append(Contender(precision, precision, path, model.sha256, conversion))
    for file in dict.fromkeys(Path(file).absolute() for file in files):
        sha256, faults = sha256_of_file(file), []
        try:
            loaded = load_model(file)
            sha256, faults = loaded.sha256, warn_of_faults(loaded)
        except InputError:  # recorded as that candidate's error, when its turn comes
            pass
        taken = {REFERENCE, RECORD, PLAN, JUNIT, REPORT, *(one.folder.lower() for one in found)}
        name, folder, number = file.name, file_name(file.stem), 1
        while folder.lower() in taken:
            number += 1
            name, folder = f"{file.name} ({number})", f"{file_name(file.stem)}-{number}"
        found.append(Contender(name, folder, str(file), sha256, faults=faults))
    return found


def with_defaults(limits: Limits, labelled: bool) -> tuple[Limits, str]:
    """Accuracy is always held to something. Also returns a sentence that says to what."""
    if labelled:
        origin = "as given" if limits.max_drop is not None else "the default"
        drop = _DEFAULT_DROP if limits.max_drop is None else limits.max_drop
        note = f"COCO AP may drop by {drop:g} point{'s' * (drop != 1)}, {origin}."
        if others := [key for key in limits.keys if key != "max_drop"]:
            note += f" The other limits are {', '.join(others)}."
        return replace(limits, max_drop=drop), note
    if any(getattr(limits, key) is not None for key in (*_DEFAULT_AGREEMENT, "max_score_drift")):
        return limits, "There are no labels, so agreement is held to the limits given."
    listed = ", ".join(f"{key} {limit}" for key, limit in _DEFAULT_AGREEMENT.items())
    defaults: dict[str, Any] = _DEFAULT_AGREEMENT
    note = f"There are no labels, so agreement is held to the defaults: {listed}."
    return replace(limits, **defaults), note


def check_reference(
    reference: Run, dataset: Dataset, sha256s: Sequence[str | None], settings: Settings
) -> None:
    record, data = reference.record, load_data(reference)
    found = [*setting_differences(record.settings, settings)]
    found += [*label_differences(data.dataset, dataset)] or changed_images(data, sha256s)
    if found:
        lead = f"{reference.folder} is not comparable with this test:"
        raise InputError("\n".join([lead, *found, "Use the same data and settings for both."]))
    if record.model and record.model.precision and record.model.precision != "fp32":
        raise InputError(
            f"{reference.folder}: this run is {record.model.precision.upper()}, and would hide "
            "what that loses. Make the reference with eval --precision fp32."
        )


def reference_warnings(reference: Run, model: OnnxFile | EngineFile) -> list[str]:
    """Another export of the same weights is a fair reference, so this is no error."""
    if isinstance(model, EngineFile):
        return []
    source = model.provenance.source_sha256 if model.provenance else model.sha256
    if source == reference.record.source_sha256:
        return []
    name = describe_side(reference).name
    return [f"The reference is a run of another file than {model.path.name}: {name}."]


def calibration_content(calib: Path) -> list[str]:
    if is_cache(calib) or has_format(calib, ranges.FORMAT):
        return [sha256_of_file(calib)]
    return [image.sha256 for image in calibration_sample(calib, SAMPLES, seed=0, quiet=True)]
