"""Pair a model's classes with a dataset's."""

from collections.abc import Sequence
from dataclasses import replace

from trteval.backends.runtime import ModelFile
from trteval.data.classes import ClassMap, choose_classes, is_placeholder, map_classes, set_scope
from trteval.data.dataset import Category, Dataset
from trteval.errors import InputError, examples
from trteval.model.detector import Detector
from trteval.preparation.models import describe_if_possible
from trteval.settings.data import DataSettings
from trteval.settings.nms import OperatingPoint
from trteval.settings.runtime import RunSettings
from trteval.system import input_limits


def check_classes(
    dataset: Dataset, model: ModelFile, settings: DataSettings, point: OperatingPoint
) -> None:
    """Fail now, where that can be known, and not after minutes of building."""
    if known := expected_classes(dataset, model, settings):
        point.by_class(known)
        choose_classes(settings.classes if not dataset.labelled else (), known, model.path)
    if dataset.labelled and (names := _model_names(dataset, model.names, settings.names)):
        paired = map_classes(dataset, len(names), names, settings.class_map)
        _refuse_ambiguous_indices(dataset, paired, settings.classes)


def _refuse_ambiguous_indices(dataset: Dataset, paired: ClassMap, wanted: Sequence[str]) -> None:
    """An index may count the model's classes or the dataset's, so it must be the same in both."""
    for word in (one for one in wanted if one not in dataset.names and one.isdecimal()):
        index = int(word) + dataset.has_unused_parent
        if index in paired.to_dataset and (own := paired.to_dataset.index(index)) != int(word):
            raise InputError(
                f"--classes {word} is {dataset.names[index]!r} in {dataset.source}, which is class "
                f"{own} in the model. Give the classes by name."
            )


def scope_in_the_model(
    dataset: Dataset, model: ModelFile, settings: DataSettings
) -> tuple[str, ...]:
    """Give --classes as the model knows them, before it is opened. All classes give none."""
    names = _model_names(dataset, model.names, settings.names)
    if not dataset.labelled:
        chosen = choose_classes(settings.classes, names, model.path) if names else settings.classes
        return tuple(map(str, chosen))
    if not dataset.scope:
        return ()
    own = len(dataset.categories) - dataset.has_unused_parent
    described = describe_if_possible(model, RunSettings())
    classes = len(names or ()) or (described and described.head.classes)
    if described and _leaves_a_spare_class(dataset, described, names):
        classes = described.head.classes - 1
    classes = classes or (input_limits.CLASSES.most if settings.class_map else own)
    paired = map_classes(dataset, classes, names, settings.class_map).to_dataset
    return tuple(str(number) for number, index in enumerate(paired) if index is not None)


def expected_classes(
    dataset: Dataset, model: ModelFile, settings: DataSettings
) -> list[str] | None:
    """Name the classes that a run will have, if that is known before the model is opened."""
    return dataset.names if dataset.labelled else _model_names(dataset, model.names, settings.names)


def pair_classes(dataset: Dataset, detector: Detector, settings: DataSettings) -> ClassMap:
    """Pair the classes. A dataset without labels is given the model's."""
    names, classes = _model_names(dataset, detector.names, settings.names), detector.head.classes
    if _leaves_a_spare_class(dataset, detector, names):
        own = pair_classes(dataset, _without_spare_class(detector), settings)
        return replace(own, to_dataset=[*own.to_dataset, None], has_spare=True)
    if names and classes and len(names) != classes:
        raise InputError(f"--names has {len(names)} classes, and {detector.path} has {classes}.")
    # A graph that ends in its own NMS does not show how many classes it has.
    classes = classes or len(names or dataset.categories[dataset.has_unused_parent :])
    if not classes:
        raise InputError(f"{detector.path}: it does not show its classes. List them with --names.")
    if not dataset.labelled:
        dataset.categories = [
            Category(n, str(one)) for n, one in enumerate(names or range(classes))
        ]
        set_scope(dataset, settings.classes)
    return map_classes(dataset, classes, names, settings.class_map)


def _leaves_a_spare_class(dataset: Dataset, detector: Detector, names: list[str] | None) -> bool:
    """Whether the model may have one class too many, and does."""
    known = len(names or dataset.categories)
    return detector.head.spare_class and detector.head.classes == known + 1


def _without_spare_class(detector: Detector) -> Detector:
    head = replace(detector.head, classes=detector.head.classes - 1, spare_class=False)
    return replace(detector, head=head)


def _model_names(
    dataset: Dataset, own: list[str] | None, given: list[str] | None
) -> list[str] | None:
    """The `given` names serve where the model has none, or only an exporter's placeholders."""
    if given and all(is_placeholder(name, n) for n, name in enumerate(own or ())):
        return given
    if given not in (None, own, dataset.names):
        raise InputError(
            f"--names cannot apply, since the model names its own classes: {examples(own or ())}. "
            "Leave it out, and pair them with --class-map."
        )
    return own
