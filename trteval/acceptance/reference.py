"""Check a run that was given as the reference."""

from collections.abc import Sequence

from trteval.data.dataset import Dataset
from trteval.engine.file import EngineFile
from trteval.errors import InputError
from trteval.run.folder import Run, load_data
from trteval.run.record import Settings
from trteval.runtime.models import ModelFile
from trteval.settings.runtime import RunSettings
from trteval.verdict.comparable import changed_images, label_differences, setting_differences
from trteval.verdict.comparison import describe_side


def check_reference(
    reference: Run, dataset: Dataset, sha256s: Sequence[str | None], run: RunSettings
) -> None:
    record, data, how = reference.record, load_data(reference), run.preprocessing
    nms, deployed = run.thresholds.scored, run.thresholds.deployed
    if model := record.model:
        nms, deployed = run.thresholds.applied_to(model.path, model.head.graph_nms)
    settings = Settings([], resize=how.resize, exif=how.exif, nms=nms, deployed=deployed)
    found = [*setting_differences(record.settings, settings)]
    found += [*label_differences(data.dataset, dataset)] or changed_images(data, sha256s)
    if found:
        lead = f"{reference.folder} is not comparable with this test:"
        raise InputError("\n".join([lead, *found, "Use the same data and settings for both."]))
    if model and model.precision not in (None, "fp32"):
        raise InputError(
            f"{reference.folder}: this run is {str(model.precision).upper()}, and would hide "
            "what that loses. Make the reference with eval --precision fp32."
        )


def reference_warnings(reference: Run, model: ModelFile) -> list[str]:
    """Another export of the same weights is a fair reference, so this is no error."""
    if isinstance(model, EngineFile):
        return []
    source = model.provenance.source_sha256 if model.provenance else model.sha256
    if source == reference.record.source_sha256:
        return []
    name = describe_side(reference).name
    return [f"The reference is a run of another file than {model.path.name}: {name}."]
