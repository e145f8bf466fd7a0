"""Compare each run of a report with its reference."""

from collections.abc import Sequence
from dataclasses import replace

from trteval.errors import InputError
from trteval.metrics import gap
from trteval.progress import Progress, log, within
from trteval.reports.overview.entries import Entry, run_entry
from trteval.run.folder import Run, load_data
from trteval.verdict.comparison import reasons
from trteval.verdict.faults import why_no_verdict
from trteval.verdict.judge import Criteria, Judge
from trteval.verdict.limits import Limits

_NO_REFERENCE = (
    "no run is its reference, which is its FP32 model on the very same images and settings. Name "
    "one with --reference."
)


def judge_entries(
    entries: list[Entry], named: Run | None, criteria: Criteria, progress: Progress
) -> list[Entry]:
    """Compare each run with the `named` reference or, without one, with its own among them."""
    if named and not any(entry.record == named.record for entry in entries):
        entries = [run_entry(named), *entries]
    judge = Judge(criteria)
    without_limits = Judge(replace(criteria, limits=Limits()))
    judged = []
    for entry in entries:
        reference = named or _own_reference(entry, entries)
        if entry.run and reference and not entry.verdict and entry.record != reference.record:
            own = without_limits if why_no_verdict(entry.run, reference) else judge
            comparison = own.compare(reference, entry.run, within(progress, entry.label))
            entry = replace(
                entry,
                reference=reference,
                comparison=comparison,
                verdict=comparison.verdict,
                reasons=reasons(comparison),
            )
        judged.append(entry)
    used = [entry.reference.record for entry in judged if entry.reference]
    judged = [replace(entry, is_reference=entry.record in used) for entry in judged]
    return _explain_missing_verdicts(judged) if criteria.limits else judged


def with_gap(entry: Entry) -> Entry:
    if entry.gap or not (entry.run and entry.run.record.labelled):
        return entry
    data = load_data(entry.run)
    letterboxes = [image.letterbox for image in data.images]
    found = data.detections or data.results.per_image(len(data.images))
    return replace(entry, gap=gap.explain_gap(data.dataset, found, data.results, letterboxes))


def _own_reference(entry: Entry, entries: Sequence[Entry]) -> Run | None:
    """Find a run of the FP32 model that this one was converted from, at best on the same board.

    Its deployed thresholds may differ, if no such run has the same.
    """
    if not entry.record or entry.precision == "fp32" or not entry.record.conversion:
        return None
    same = [
        other
        for other in entries
        if other.record
        and other.precision == "fp32"
        and other.record.source_sha256 == entry.record.source_sha256
        and (other.size, other.scoring[:-1]) == (entry.size, entry.scoring[:-1])
    ]
    same.sort(key=lambda e: (e.board != entry.board, e.board.model != entry.board.model, e.folder))
    same.sort(key=lambda other: other.scoring != entry.scoring)
    return same[0].run if same else None


def _explain_missing_verdicts(entries: Sequence[Entry]) -> list[Entry]:
    causes = {
        entry: why_no_verdict(entry.run, entry.reference) or _NO_REFERENCE
        for entry in entries
        if entry.run and not (entry.verdict or entry.is_reference)
    }
    lines = [f"{entry.folder} has no verdict: {cause}" for entry, cause in causes.items()]
    if not any(entry.verdict for entry in entries):
        raise InputError("\n".join(["The limits cannot be applied to any run.", *lines]))
    for line in lines:
        log.warning("%s", line)
    return [replace(e, reasons=[f"No verdict: {causes[e]}"]) if e in causes else e for e in entries]
