"""Stop a run whose model finds too little because it wants another input."""

from dataclasses import replace

from trteval.backends import conventions
from trteval.backends.runtime import Artifact, open_artifact
from trteval.data.classes import ClassMap
from trteval.model.detector import Detector
from trteval.progress import Progress
from trteval.run.folder import RunData
from trteval.settings.runtime import RunSettings
from trteval.system.grouping import spread


def check_input(
    artifact: Artifact,
    detector: Detector,
    found: RunData,
    classes: ClassMap,
    settings: RunSettings,
    progress: Progress,
) -> None:
    """Call it once the run's backend is closed, since it may open others."""
    dataset = found.dataset
    samples = [one for one in dataset.samples if len(one.labels) or not dataset.labelled]
    boxes = [one.labels.xyxy for one in dataset.samples] if dataset.labelled else None
    is_a_guess = dataset.labelled and conventions.is_a_guess(detector, settings.preprocessing)
    deployed = found.deployed.per_image(len(found.images))
    if not (is_a_guess or conventions.finds_almost_nothing(deployed, boxes)):
        return
    samples = spread(samples, conventions.IMAGES)
    sample = conventions.Sample(
        paths=[one.path for one in samples if one.path],
        how=settings.preprocessing,
        boxes=[one.labels.xyxy for one in samples] if dataset.labelled else None,
        classes=replace(classes, has_spare=False),
    )
    conventions.refuse_wrong_input(
        detector,
        lambda how: open_artifact(artifact, replace(settings, preprocessing=how)),
        sample,
        progress,
    )
