"""`trteval report`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.progress import Progress, log, silent
from trteval.reports.page.html import OUR_PAGE, to_html
from trteval.reports.table import to_csv, to_markdown
from trteval.run.folder import Run, load_run
from trteval.settings.option import POSITIVE, given_flags, resolve
from trteval.settings.verdict import VerdictSettings
from trteval.summary.entries import read_folders, with_labels
from trteval.summary.judging import judge_entries, with_gap
from trteval.summary.results import Report, Summary
from trteval.system.files import PathLike, check_target, read_start, write_atomically
from trteval.verdict.limits import choose_limits
from trteval.workflows.arguments import optional_path, require_known
from trteval.workflows.keywords import ReportOptions

_FORMS = (".html", ".md", ".csv")


def report(
    folders: Sequence[Run | PathLike] | Run | PathLike,
    *,
    out: PathLike,
    reference: Run | PathLike | None = None,
    budget_ms: float | None = None,
    images: PathLike | None = None,
    title: str | None = None,
    labels: Mapping[str, str] | Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ReportOptions],
) -> Report:
    """Write HTML, Markdown or CSV, as the extension of `out` says.

    The arguments are the options of `trteval report`. `labels` name runs: by their folders, or one
    for each of `folders`. Raises `TrtevalError` when it cannot run.
    """
    require_known(options, ReportOptions)
    settings, explain_gap = resolve(VerdictSettings, options), options.get("explain_gap")
    limits, target, suffix = choose_limits(settings), Path(out), Path(out).suffix.lower()
    given = [folders] if isinstance(folders, Run | str | os.PathLike) else folders
    if suffix not in _FORMS:
        raise InputError(f"{target}: the extension chooses the form. Use {', '.join(_FORMS)}.")
    if explain_gap and suffix != ".html":
        raise InputError(f"{target}: only the .html form has room for --explain-gap.")
    if budget_ms is not None and not POSITIVE.hold(budget_ms):
        raise InputError(f"--budget-ms must be above 0, not {budget_ms}.")
    if not given:
        raise InputError("A report needs at least one run or accept folder.")
    # People add their own notes to a table, so only an earlier page is replaced unasked.
    check_target(target, overwrite or (suffix == ".html" and OUR_PAGE in read_start(target)))

    progress("Loading", 0, 0)
    paths = [one.folder if isinstance(one, Run) else Path(one) for one in given]
    entries, tests = read_folders(paths)
    named = None if reference is None else load_run(reference)
    if tests and (named or given_flags(VerdictSettings, options)):
        log.warning("An accept folder keeps its verdicts. To judge its runs anew, name them.")
    entries = judge_entries(entries, named, limits, settings, progress)
    entries = list(map(with_gap, entries)) if explain_gap else entries
    if not isinstance(labels, Mapping):
        if labels and len(labels) != len(paths):
            raise InputError("Give --label once for each folder, or as FOLDER=TEXT.")
        labels = dict(zip(map(str, paths), labels, strict=False))
    summary = Summary(with_labels(entries, labels), tests, budget_ms, optional_path(images), title)
    progress("Writing the report", 0, 0)
    render = {".html": to_html, ".md": to_markdown, ".csv": to_csv}[suffix]
    write_atomically(target, render(summary).encode())
    return Report(target, summary.rows, summary.choices)
