"""`trteval accept`."""

from contextlib import closing
from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.plan import Plan
from trteval.acceptance.record import JUNIT, RECORD, REPORT, Acceptance
from trteval.acceptance.trial import Trial, claim_folder, run_test
from trteval.progress import Progress, silent
from trteval.reports.junit import acceptance_junit
from trteval.reports.page.html import to_html
from trteval.run.folder import Run, load_run
from trteval.summary.entries import accepted_entries
from trteval.summary.results import Summary
from trteval.system.files import PathLike, write_atomically
from trteval.workflows.arguments import (
    accept_settings,
    optional_path,
    require_known,
)
from trteval.workflows.keywords import AcceptOptions


def accept(
    model: PathLike,
    data: PathLike,
    *,
    reference: Run | PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    workdir: PathLike | None = None,
    title: str | None = None,
    progress: Progress = silent,
    **options: Unpack[AcceptOptions],
) -> Acceptance:
    """Make, evaluate, time and judge each candidate against the FP32 model.

    The arguments are the options of `trteval accept`; `workdir` is where `engines/` and `calib/`
    are, if not here. A candidate that cannot run gets the verdict "error". Raises `TrtevalError`
    when the test cannot start.

    >>> result = accept("yolov5s.onnx", "data.yaml", calib="images/train")
    >>> result.verdict, result.recommended
    """
    require_known(options, AcceptOptions)
    settings = accept_settings(options, Path(workdir or ""))
    stored = None if reference is None else load_run(reference)
    plan = Plan(Path(model), Path(data), settings, stored, progress)
    with claim_folder(plan, optional_path(out), overwrite) as folder:
        return sign_off(Trial(plan, folder, progress), title)


def sign_off(trial: Trial, title: str | None) -> Acceptance:
    """Run the test, and write its results. The record comes last, since it marks the end."""
    with closing(trial):
        result = run_test(trial)
    write_atomically(trial.folder / JUNIT, acceptance_junit(result))
    trial.progress("Writing the report", 0, 0)
    page = to_html(Summary(accepted_entries(result), [result], title=title))
    write_atomically(trial.folder / REPORT, page.encode())
    write_atomically(trial.folder / RECORD, result.to_stored())
    return result
