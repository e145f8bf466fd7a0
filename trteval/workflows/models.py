"""Open the file that a verb was given as its MODEL, and pair its classes with a dataset's."""

import logging
from collections.abc import Mapping
from pathlib import Path

from trteval.data.classes import ClassMap, map_classes
from trteval.data.dataset import Category, Dataset
from trteval.engine.file import EngineFile, is_engine, read_engine
from trteval.errors import InputError, examples
from trteval.model.detector import Detector
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.model.qdq import check_qdq

log = logging.getLogger(__name__)


def load_model(path: Path) -> OnnxFile | EngineFile:
    return read_engine(path) if is_engine(path) else load_onnx(path)


def load_graph(path: Path, verb: str) -> OnnxFile:
    if is_engine(path):
        raise InputError(f"{path}: this is an engine already. Give `{verb}` its ONNX file.")
    return load_onnx(path)


def choose_names(
    dataset: Dataset, own: list[str] | None, given: list[str] | None
) -> list[str] | None:
    """The model's classes. `given` serve where it has none, or only an exporter's placeholders."""
    if given and all(name in (str(n), f"class{n}") for n, name in enumerate(own or ())):
        return given
    if given not in (None, own, dataset.names):
        raise InputError(
            f"--names cannot apply, since the model names its own classes: {examples(own or ())}. "
            "Leave it out, and pair them with --class-map."
        )
    return own


def check_classes(
    dataset: Dataset,
    model: OnnxFile | EngineFile,
    given: list[str] | None,
    explicit: Mapping[str, str],
) -> None:
    """Fail now, where that can be known, and not after minutes of building."""
    if dataset.labelled and (names := choose_names(dataset, model.names, given)):
        map_classes(dataset, len(names), names, explicit)


def pair_classes(
    dataset: Dataset, detector: Detector, given: list[str] | None, explicit: Mapping[str, str]
) -> ClassMap:
    """A dataset without labels takes the model's."""
    names, classes = choose_names(dataset, detector.names, given), detector.head.classes
    if names and classes and len(names) != classes:
        raise InputError(f"--names has {len(names)} classes, and {detector.path} has {classes}.")
    # A graph that ends in its own NMS does not show how many classes it has.
    classes = classes or len(names or dataset.categories[dataset.has_unused_parent :])
    if not classes:
        raise InputError(f"{detector.path}: it does not show its classes. List them with --names.")
    if not dataset.labelled:
        dataset.categories = [
            Category(n, str(name)) for n, name in enumerate(names or range(classes))
        ]
    return map_classes(dataset, classes, names, explicit)


def warn_of_faults(model: OnnxFile | EngineFile) -> list[str]:
    """Say at once what is wrong with a quantised graph. It may still run, to show the cost."""
    findings = check_qdq(model.proto) if isinstance(model, OnnxFile) else []
    faults = [str(finding) for finding in findings if finding.severity == "fault"]
    for fault in faults:
        log.warning("%s: %s", model.path, fault)
    return faults
