"""`trteval report`: one page, or one table, from any number of run and accept folders."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from trteval.errors import InputError
from trteval.files import PathLike, check_target, read_start, write_atomically
from trteval.json_files import to_plain
from trteval.metrics import gap
from trteval.progress import Progress, silent, within
from trteval.reports.page.configurations import Choice, choose, configurations
from trteval.reports.page.entries import Entry, Findings, read_folders, run_entry
from trteval.reports.page.html import to_html
from trteval.reports.page.table import Row, to_csv, to_markdown, to_row
from trteval.reports.phrases import reasons
from trteval.run.folder import Run, load_data, load_run
from trteval.verdict.bootstrap import Resampling
from trteval.verdict.comparison import compare_runs, why_no_verdict
from trteval.verdict.limits import Limits
from trteval.workflows.arguments import VerdictArguments, known, verdict_rules

log = logging.getLogger(__name__)
_FORMS = (".html", ".md", ".csv")
_OUR_PAGE = b'content="trteval"'


@dataclass(frozen=True)
class Report:
    """The file at `path`, the `rows` of its table, and the `choices` for a latency budget."""

    path: Path
    rows: list[Row]
    choices: list[Choice]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        content = to_plain(self)
        return {"file": content.pop("path"), **content}


def report(
    folders: Sequence[Run | PathLike] | Run | PathLike,
    *,
    out: PathLike,
    reference: Run | PathLike | None = None,
    budget_ms: float | None = None,
    images: PathLike | None = None,
    explain_gap: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[VerdictArguments],
) -> Report:
    """Write HTML, Markdown or CSV, as the extension of `out` says.

    The arguments are the options of `trteval report`. Raises `TrtevalError` when it cannot run.
    """
    known(options, VerdictArguments)
    limits, resampling = verdict_rules(options)
    target, suffix = Path(out), Path(out).suffix.lower()
    if suffix not in _FORMS:
        raise InputError(f"{target}: the extension chooses the form. Use {', '.join(_FORMS)}.")
    if explain_gap and suffix != ".html":
        raise InputError(f"{target}: only the .html form has room for --explain-gap.")
    if budget_ms is not None and not 0 < budget_ms < math.inf:
        raise InputError(f"--budget-ms must be above 0, not {budget_ms}.")
    # People add their own notes to a table, so only an earlier page is replaced unasked.
    check_target(target, overwrite or (suffix == ".html" and _OUR_PAGE in read_start(target)))
    given = [folders] if isinstance(folders, Run | str | os.PathLike) else folders
    if not given:
        raise InputError("A report needs at least one run or accept folder.")

    progress("Loading", 0, 0)
    findings = read_folders([one.folder if isinstance(one, Run) else Path(one) for one in given])
    entries, named = findings.entries, None if reference is None else load_run(reference)
    if named and not any(entry.record == named.record for entry in entries):
        entries = [run_entry(named), *entries]
    if findings.tests and any(value is not None for value in (named, *options.values())):
        log.warning(
            "An accept folder keeps its verdicts. To judge its runs anew, name them instead."
        )
    judged = [
        _judged(entry, named or _own_reference(entry, entries), limits, resampling, progress)
        for entry in entries
    ]
    used = [entry.reference.record for entry in judged if entry.reference]
    judged = [replace(entry, is_reference=entry.record in used) for entry in judged]
    if limits:
        judged = _explain_missing_verdicts(judged)
    if explain_gap:
        judged = list(map(_with_gap, judged))

    rows = list(map(to_row, judged))
    choices = choose(configurations(judged), budget_ms) if budget_ms else []
    progress("Writing the report", 0, 0)
    if suffix == ".html":
        shown = Findings(judged, findings.tests)
        text = to_html(shown, budget_ms, None if images is None else Path(images))
    else:
        text = to_csv(rows) if suffix == ".csv" else to_markdown(rows, [c.reason for c in choices])
    write_atomically(target, text.encode())
    return Report(target, rows, choices)


def _with_gap(entry: Entry) -> Entry:
    if entry.gap or not (entry.run and entry.run.record.labelled):
        return entry
    data = load_data(entry.run)
    letterboxes = [image.letterbox for image in data.images]
    return replace(
        entry, gap=gap.explain_gap(data.dataset, data.detections, data.results, letterboxes)
    )


def _own_reference(entry: Entry, entries: Sequence[Entry]) -> Run | None:
    """A run of the FP32 model that this one was converted from, at best on the same board."""
    if not entry.record or entry.precision == "fp32" or not entry.record.conversion:
        return None
    same = [
        other
        for other in entries
        if other.record
        and other.precision == "fp32"
        and other.record.source_sha256 == entry.record.source_sha256
        and (other.size, other.scoring) == (entry.size, entry.scoring)
    ]
    same.sort(key=lambda other: other.folder)
    same.sort(
        key=lambda other: (other.board != entry.board, other.board.model != entry.board.model)
    )
    return same[0].run if same else None


def _judged(
    entry: Entry, reference: Run | None, limits: Limits, resampling: Resampling, progress: Progress
) -> Entry:
    if entry.verdict or not (entry.run and reference) or entry.record == reference.record:
        return entry
    limits = Limits() if why_no_verdict(entry.run) else limits
    comparison = compare_runs(
        reference, entry.run, limits, resampling, within(progress, entry.label)
    )
    return replace(
        entry,
        reference=reference,
        comparison=comparison,
        verdict=comparison.verdict,
        reasons=reasons(comparison),
    )


def _explain_missing_verdicts(entries: Sequence[Entry]) -> list[Entry]:
    causes = {
        entry: why_no_verdict(entry.run) or "no run is its reference. Name one with --reference."
        for entry in entries
        if entry.run and not (entry.verdict or entry.is_reference)
    }
    lines = [f"{entry.folder} has no verdict: {cause}" for entry, cause in causes.items()]
    if not any(entry.verdict for entry in entries):
        raise InputError("\n".join(["No run can be held to the limits.", *lines]))
    for line in lines:
        log.warning("%s", line)
    return [replace(e, reasons=[f"No verdict: {causes[e]}"]) if e in causes else e for e in entries]
