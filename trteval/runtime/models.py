"""Open the file that a verb was given as its MODEL."""

from pathlib import Path
from typing import TypeAlias

from trteval.data.images.input_format import STANDARD, InputFormat
from trteval.engine.file import EngineFile, is_engine, read_engine
from trteval.errors import InputError
from trteval.model.input_probe import find_input_format
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.provenance import Provenance
from trteval.model.qdq import check_qdq
from trteval.progress import log

ModelFile: TypeAlias = OnnxFile | EngineFile


def load_model(path: Path) -> ModelFile:
    return read_engine(path) if is_engine(path) else load_onnx(path)


def load_graph(path: Path, verb: str) -> OnnxFile:
    if is_engine(path):
        raise InputError(f"{path}: this is an engine already. Give `{verb}` its ONNX file.")
    return load_onnx(path)


def input_format_of(model: ModelFile) -> InputFormat:
    """An engine's graph cannot be seen, so its manifest says what that showed."""
    if isinstance(model, OnnxFile):
        return find_input_format(model)
    return model.manifest.input_format if model.manifest else STANDARD


def warn_of_faults(model: ModelFile) -> list[str]:
    """Say at once what is wrong with a quantised graph. It may still run, to show the cost."""
    findings = check_qdq(model.proto) if isinstance(model, OnnxFile) else []
    faults = [str(finding) for finding in findings if finding.severity == "fault"]
    for fault in faults:
        log.warning("%s: %s", model.path, fault)
    return faults


def warn_of_conversion(provenance: Provenance | None, precision: str | None) -> None:
    for warning in provenance.warnings(precision) if provenance else ():
        log.warning("%s", warning)
