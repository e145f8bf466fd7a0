"""`trteval thresholds`."""

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.progress import Progress, log, silent
from trteval.run.folder import Run, load_run
from trteval.settings.option import resolve
from trteval.settings.verdict import ThresholdSettings
from trteval.system.files import PathLike
from trteval.verdict.thresholds import SuggestedThresholds, suggest
from trteval.workflows.keywords import ThresholdOptions
from trteval.workflows.verb import verb


@verb
def thresholds(
    run: Run | PathLike,
    *,
    match: Run | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[ThresholdOptions],
) -> SuggestedThresholds:
    """Suggest the application's confidence, for all classes and for each. It needs no model.

    The arguments are the options of `trteval thresholds`. Raises `TrtevalError` when it cannot run.

    >>> thresholds("runs/eval-1", min_recall=90).conf
    """
    settings = resolve(ThresholdSettings, options)
    if match is not None and any(settings.floors):
        raise InputError(
            "--match is a goal of its own. Leave --min-recall and --min-precision out."
        )
    progress("Searching", 0, 0)
    found = suggest(load_run(run), None if match is None else load_run(match), settings)
    for warning in found.warnings:
        log.warning("%s", warning)
    return found
