"""`trteval accept`."""

from contextlib import closing
from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.folder import claim
from trteval.acceptance.judging import judge_test
from trteval.acceptance.measuring import measure
from trteval.acceptance.plan import make_plan
from trteval.acceptance.record import JUNIT, LADDER, RECORD, REPORT, Acceptance
from trteval.acceptance.worker import Worker
from trteval.progress import Progress, silent
from trteval.reports.overview.details import make_details
from trteval.reports.overview.entries import accepted_entries
from trteval.reports.overview.overview import make_overview
from trteval.reports.present.page import page_of
from trteval.reports.present.suites import candidate_suite
from trteval.reports.render.html import to_page
from trteval.reports.render.junit import to_junit
from trteval.run.folder import Run, load_run
from trteval.system.files import PathLike, write_atomically
from trteval.verdict.judge import Judge
from trteval.workflows.arguments import accept_settings, optional_path
from trteval.workflows.keywords import AcceptOptions
from trteval.workflows.verb import verb


@verb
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
    settings = accept_settings(options, Path(workdir or ""))
    stored = None if reference is None else load_run(reference)
    plan = make_plan(Path(model), Path(data), settings, stored, progress)
    judge = Judge(plan.terms.criteria)
    names = [one.folder for one in plan.candidates] + ([LADDER] if settings.optimize else [])
    needed = [plan.model, *(one.path for one in plan.candidates)]
    needed += [stored.folder] if stored else []
    with closing(Worker()) as worker:
        machine = worker.probe(plan, progress)
        inputs = [plan.inputs_sha256, machine]
        with claim(optional_path(out), inputs, names, overwrite, needed) as folder:
            measured = measure(plan, machine, folder, worker, judge, progress)
            worker.close()
            return sign_off(judge_test(measured, plan.terms, judge, progress), title, progress)


def sign_off(result: Acceptance, title: str | None, progress: Progress) -> Acceptance:
    """Write a test's results into its folder. The record comes last, since it marks the end."""
    folder = Path(result.folder)
    suites = [candidate_suite(result, one) for one in result.candidates]
    write_atomically(folder / JUNIT, to_junit(f"accept {result.model}", suites))
    progress("Writing the report", 0, 0)
    overview = make_overview(accepted_entries(result), [result], title)
    write_atomically(folder / REPORT, to_page(page_of(overview, make_details(overview))).encode())
    write_atomically(folder / RECORD, result.to_stored())
    return result
