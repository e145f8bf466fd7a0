"""Compare each run of a report with its reference."""

from collections.abc import Sequence
from dataclasses import replace

from trteval.errors import InputError
from trteval.metrics import gap
from trteval.progress import Progress, log, within
from trteval.run.folder import Run, load_data
from trteval.settings.verdict import VerdictSettings
from trteval.summary.entries import Entry, run_entry
from trteval.verdict.comparison import compare_runs, reasons, why_no_verdict
from trteval.verdict.limits import Limits
from trteval.verdict.matched import MatchCache


def judge_entries(
    entries: list[Entry],
    named: Run | None,
    limits: Limits,
    settings: VerdictSettings,
    progress: Progress,
) -> list[Entry]:
    """`named` is every run's reference. Without it, each finds its own among the entries."""
    if named and not any(entry.record == named.record for entry in entries):
        entries = [run_entry(named), *entries]
    cache = MatchCache()
    judged = [
        _judged(entry, named or _own_reference(entry, entries), limits, settings, progress, cache)
        for entry in entries
    ]
    used = [entry.reference.record for entry in judged if entry.reference]
    judged = [replace(entry, is_reference=entry.record in used) for entry in judged]
    return _explain_missing_verdicts(judged) if limits else judged


def with_gap(entry: Entry) -> Entry:
    if entry.gap or not (entry.run and entry.run.record.labelled):
        return entry
    data = load_data(entry.run)
    letterboxes = [image.letterbox for image in data.images]
    found = data.detections or data.results.per_image(len(data.images))
    return replace(entry, gap=gap.explain_gap(data.dataset, found, data.results, letterboxes))


def _own_reference(entry: Entry, entries: Sequence[Entry]) -> Run | None:
    """A run of the FP32 model that this one was converted from, at best on the same board.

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


def _judged(
    entry: Entry,
    reference: Run | None,
    limits: Limits,
    settings: VerdictSettings,
    progress: Progress,
    cache: MatchCache,
) -> Entry:
    if entry.verdict or not (entry.run and reference) or entry.record == reference.record:
        return entry
    limits = Limits() if why_no_verdict(entry.run, reference) else limits
    progress = within(progress, entry.label)
    comparison = compare_runs(reference, entry.run, limits, settings, progress, cache=cache)
    return replace(
        entry,
        reference=reference,
        comparison=comparison,
        verdict=comparison.verdict,
        reasons=reasons(comparison),
    )


def _explain_missing_verdicts(entries: Sequence[Entry]) -> list[Entry]:
    causes = {
        entry: why_no_verdict(entry.run, entry.reference)
        or "no run is its reference. Name one with --reference."
        for entry in entries
        if entry.run and not (entry.verdict or entry.is_reference)
    }
    lines = [f"{entry.folder} has no verdict: {cause}" for entry, cause in causes.items()]
    if not any(entry.verdict for entry in entries):
        raise InputError("\n".join(["The limits cannot be applied to any run.", *lines]))
    for line in lines:
        log.warning("%s", line)
    return [replace(e, reasons=[f"No verdict: {causes[e]}"]) if e in causes else e for e in entries]
