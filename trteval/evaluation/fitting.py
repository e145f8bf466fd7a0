"""Settle the settings that depend on the test set."""

from dataclasses import replace

from trteval.backends.runtime import ModelFile
from trteval.data.dataset import Dataset
from trteval.data.images.decode import image_sha256
from trteval.evaluation.classes import scope_in_the_model
from trteval.metrics.caps import with_room_for_labels
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import EvalSettings
from trteval.system.grouping import spread

_FP16_IMAGES = 8


def fitted_to(dataset: Dataset, settings: EvalSettings, model: ModelFile) -> EvalSettings:
    """Leave room for all its labels, and fit a calibration to it."""
    run = with_room_for_labels(settings.run, dataset)
    conversion = calibrating_for(dataset, run.conversion, model, settings.data)
    return replace(settings, run=replace(run, conversion=conversion))


def calibrating_for(
    dataset: Dataset, conversion: ConversionSettings, model: ModelFile, reading: DataSettings
) -> ConversionSettings:
    """Weigh the test's classes, and leave its images out, since an INT8 is fitted to its own."""
    conversion = with_some_images(conversion, dataset)
    if not conversion.calibrates:
        return conversion
    sampling = replace(
        conversion.sampling,
        test_images=tuple((image_sha256(path), str(path.absolute())) for path in dataset.paths),
        classes=scope_in_the_model(dataset, model, reading),
    )
    return replace(conversion, sampling=sampling)


def with_some_images(conversion: ConversionSettings, dataset: Dataset) -> ConversionSettings:
    """Give FP16 a few images to measure its ranges on. No weight is fitted to them."""
    return replace(conversion, some_images=tuple(spread(dataset.paths, _FP16_IMAGES)))
