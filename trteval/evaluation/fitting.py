"""Settle the settings that depend on the test set."""

from collections.abc import Iterable
from dataclasses import replace

from trteval.data.dataset import Dataset
from trteval.data.images.decode import image_sha256
from trteval.metrics.caps import with_room_for_labels
from trteval.settings.conversion import ConversionSettings
from trteval.settings.evaluation import EvalSettings


def fitted_to(dataset: Dataset, settings: EvalSettings) -> EvalSettings:
    """Leave room for all its labels, and keep its images out of a calibration."""
    run = with_room_for_labels(settings.run, dataset)
    conversion = without_images(run.conversion, map(image_sha256, dataset.paths))
    return replace(settings, run=replace(run, conversion=conversion))


def without_images(
    conversion: ConversionSettings, sha256s: Iterable[str | None]
) -> ConversionSettings:
    """Keep these images out of the calibration, since the INT8 is fitted to that one's images."""
    if not conversion.calib:
        return conversion
    test_images = tuple(sorted(filter(None, sha256s)))
    return replace(conversion, sampling=replace(conversion.sampling, test_images=test_images))
