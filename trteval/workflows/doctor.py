"""`trteval doctor`."""

from trteval.errors import InputError
from trteval.health.checks import Diagnosis, diagnose
from trteval.progress import Progress, silent
from trteval.settings.runtime import RunSettings


def doctor(
    *, device: str | None = None, self_test: bool = False, progress: Progress = silent
) -> Diagnosis:
    """Check the GPU path. With `self_test`, run it too; that raises `TrtevalError` if it cannot."""
    if device == "cpu":
        raise InputError("--device cpu: doctor checks a GPU. Leave the option out.")
    return diagnose(RunSettings(device=device).gpu_index, self_test, progress)
