"""`trteval report`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.record import Acceptance
from trteval.errors import InputError
from trteval.progress import Progress, log, silent
from trteval.reports.overview.details import make_details
from trteval.reports.overview.entries import Entry, read_folders, with_labels
from trteval.reports.overview.judging import judge_entries, with_gap
from trteval.reports.overview.overview import Overview, Report, make_overview
from trteval.reports.present.page import page_of
from trteval.reports.present.table import table_blocks, table_of_values
from trteval.reports.render.html import OUR_PAGE, to_page
from trteval.reports.render.markdown import to_markdown
from trteval.reports.render.spreadsheet import to_csv
from trteval.run.folder import Run, load_run
from trteval.settings.option import POSITIVE, given_flags, resolve, several
from trteval.settings.verdict import VerdictSettings
from trteval.system.files import PathLike, check_target, read_start, write_atomically
from trteval.verdict.judge import Criteria
from trteval.verdict.limits import Limits
from trteval.verdict.limits_file import choose_limits
from trteval.workflows.arguments import optional_path
from trteval.workflows.keywords import ReportOptions
from trteval.workflows.verb import verb

_FORMS = (".html", ".md", ".csv")


@verb
def report(
    folders: Sequence[Run | PathLike] | Run | PathLike,
    *,
    out: PathLike,
    reference: Run | PathLike | None = None,
    budget_ms: float | None = None,
    images: PathLike | None = None,
    title: str | None = None,
    label: Mapping[str, str] | Sequence[str] | str = (),
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ReportOptions],
) -> Report:
    """Write HTML, Markdown or CSV, as the extension of `out` says.

    The arguments are the options of `trteval report`. `label` names runs: by their folders, or
    once for each of `folders`. Raises `TrtevalError` when it cannot run.
    """
    settings = resolve(VerdictSettings, options)
    criteria = Criteria(choose_limits(settings), settings)
    explain_gap = options.get("explain_gap")
    target = Path(out)
    suffix = target.suffix.lower()
    given = [folders] if isinstance(folders, Run | str | os.PathLike) else folders
    if suffix not in _FORMS:
        raise InputError(f"{target}: the extension chooses the form. Use {', '.join(_FORMS)}.")
    if explain_gap and suffix != ".html":
        raise InputError(f"{target}: only the .html form has room for --explain-gap.")
    if not given:
        raise InputError("A report needs at least one run or accept folder.")
    check_report(target, budget_ms, overwrite)

    progress("Loading", 0, 0)
    paths = [one.folder if isinstance(one, Run) else Path(one) for one in given]
    entries, tests = read_folders(paths)
    named = None if reference is None else load_run(reference)
    for test in tests:
        _require_the_same_limits(test, criteria.limits)
    if tests and (named or given_flags(VerdictSettings, options)):
        log.warning("An accept folder keeps its verdicts. To judge its runs anew, name them.")
    entries = judge_entries(entries, named, criteria, progress)
    if explain_gap:
        entries = list(map(with_gap, entries))
    entries = with_labels(entries, _labels_by_folder(label, paths))
    return write_report(target, entries, tests, title, budget_ms, optional_path(images), progress)


def check_report(target: Path, budget_ms: float | None, overwrite: bool) -> None:
    if budget_ms is not None and not POSITIVE.hold(budget_ms):
        raise InputError(f"--budget-ms must be above 0, not {budget_ms}.")
    # People add their own notes to a table, so only an earlier page is replaced unasked.
    is_our_page = target.suffix.lower() == ".html" and OUR_PAGE in read_start(target)
    check_target(target, overwrite or is_our_page)


def write_report(
    target: Path,
    entries: list[Entry],
    tests: list[Acceptance],
    title: str | None,
    budget_ms: float | None,
    images: Path | None,
    progress: Progress,
) -> Report:
    overview = make_overview(entries, tests, title, budget_ms, progress)
    progress("Writing the report", 0, 0)
    write_atomically(target, _in_form(target.suffix.lower(), overview, images).encode())
    return Report(target, overview.rows, overview.choices, overview.regressions)


def _require_the_same_limits(test: Acceptance, limits: Limits) -> None:
    """A test keeps its verdicts, so its pass must not be read as a pass of other limits."""
    keys = [*limits.in_force, *(["slices"] if limits.slices else [])]
    if others := [key for key in keys if getattr(test.limits, key) != getattr(limits, key)]:
        raise InputError(
            f"{test.folder}: this test was not judged by that {others[0]}, and keeps its verdicts. "
            f"Leave the limits out, or judge it again with: trteval accept {test.folder}"
        )


def _labels_by_folder(
    given: Mapping[str, str] | Sequence[str] | str, folders: list[Path]
) -> Mapping[str, str]:
    if isinstance(given, Mapping):
        return given
    labels = several(given)
    if labels and len(labels) != len(folders):
        raise InputError("Give --label once for each folder, or as FOLDER=TEXT.")
    return dict(zip(map(str, folders), labels, strict=False))


def _in_form(suffix: str, overview: Overview, images: Path | None) -> str:
    if suffix == ".csv":
        return to_csv(table_of_values(overview))
    if suffix == ".md":
        return to_markdown(table_blocks(overview))
    return to_page(page_of(overview, make_details(overview, images)))
