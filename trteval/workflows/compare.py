"""`trteval compare`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.progress import Progress, log, silent
from trteval.reports.present.suites import comparison_suite
from trteval.reports.render.junit import OURS, to_junit
from trteval.run.folder import Run, load_run
from trteval.settings.option import resolve
from trteval.settings.verdict import VerdictSettings
from trteval.system.files import PathLike, read_start, write_atomically, writing
from trteval.verdict.comparison import Comparison
from trteval.verdict.judge import Criteria, Judge
from trteval.verdict.limits_file import choose_limits
from trteval.workflows.keywords import VerdictOptions
from trteval.workflows.verb import verb


@verb
def compare(
    reference: Run | PathLike,
    candidate: Run | PathLike,
    *,
    junit: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[VerdictOptions],
) -> Comparison:
    """Compare two runs, or their folders. It needs no model, images or GPU.

    The arguments are the options of `trteval compare`; `max_drop` is in AP points. Raises
    `TrtevalError` when it cannot run.

    >>> result = compare("runs/eval-1", "runs/eval-2", max_drop=1)
    >>> result.verdict, result.delta.ap.value
    """
    settings = resolve(VerdictSettings, options)
    limits = choose_limits(settings)
    if junit is not None:
        if not limits:
            raise InputError("--junit writes a verdict, which needs --max-drop or --limits.")
        if read_start(Path(junit)) and OURS not in read_start(Path(junit)):
            raise InputError(f"{junit}: it exists, and trteval did not write it. Choose another.")
        with writing(Path(junit)):  # an error must not leave an earlier verdict standing
            Path(junit).unlink(missing_ok=True)
    judge = Judge(Criteria(limits, settings))
    comparison = judge.compare(load_run(reference), load_run(candidate), progress)
    for warning in comparison.warnings:
        log.warning("%s", warning)
    if junit is not None:
        title = f"compare {comparison.candidate.name}"
        write_atomically(Path(junit), to_junit(title, [comparison_suite(comparison)]))
    return comparison
