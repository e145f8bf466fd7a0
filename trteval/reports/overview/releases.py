"""Follow one product over its releases, and find where it got worse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isclose
from pathlib import Path

from trteval.errors import InputError
from trteval.estimates import Change
from trteval.progress import Progress, within
from trteval.reports.overview.decisions import Decision
from trteval.reports.overview.entries import Entry
from trteval.system.text import file_name
from trteval.verdict.assessment import Assessor
from trteval.verdict.checks import Check
from trteval.verdict.looks import Look
from trteval.verdict.regression import Baseline, judge_regression

_SLOWER = 1.1  # times the earlier release's p50, beyond which latency has regressed


@dataclass(frozen=True)
class Release:
    """A test, with the `entry` that it shipped or else its most accurate one.

    `change` is in AP, from the last release before it. `regressions` say what got worse.
    """

    decision: Decision
    entry: Entry
    change: Change | None
    regressions: list[str]


def find_releases(decisions: Sequence[Decision], progress: Progress) -> list[list[Release]]:
    """List each product's tests, the oldest first. Boards that test one model are no releases."""
    products: list[list[tuple[Decision, Entry]]] = []
    standing = [(decision, entry) for decision in decisions if (entry := _main_entry(decision))]
    for test in sorted(standing, key=lambda pair: _measured_at(pair[1])):
        same = (one for one in products if _is_one_product(one[-1], test))
        if (tests := next(same, None)) is None:
            products.append(tests := [])
        tests.append(test)
    return [
        list(_in_order(tests, progress))
        for tests in products
        if len({entry.record and entry.record.source_sha256 for _, entry in tests}) > 1
    ]


def _main_entry(decision: Decision) -> Entry | None:
    judged = (one for one in decision.entries if one.comparison and one.ap is not None)
    return _released(decision) or max(judged, key=lambda one: one.ap or 0, default=None)


def _released(decision: Decision) -> Entry | None:
    """Give what a test shipped, even if its files are no longer in its folder."""
    test = decision.test
    homes = [
        Path(test.folder, file_name(c.run)) for c in test.candidates if c.name == test.recommended
    ]
    return decision.ship or next((e for e in decision.entries if Path(e.folder) in homes), None)


def _measured_at(entry: Entry) -> str:
    """Judging a test again changes its own date, and not that of its runs."""
    return entry.record.created if entry.record else ""


def _is_one_product(first: tuple[Decision, Entry], second: tuple[Decision, Entry]) -> bool:
    """On one kind of board: the same title or name, a baseline, or the same network and labels."""
    (one, ours), (other, theirs) = ((decision.test, entry) for decision, entry in (first, second))
    if one.board.model != other.board.model or ours.ap is None or theirs.ap is None:
        return False
    if other.baseline and other.baseline.file.sha256 in (each.sha256 for each in one.candidates):
        return True
    if (one.title and one.title == other.title) or one.model == other.model:
        return True
    assert ours.reference and theirs.reference
    before, after = ours.reference.record, theirs.reference.record
    return (
        before.data.labels_sha256 == after.data.labels_sha256
        and ours.size == theirs.size
        and isclose(before.model_bytes or 0, after.model_bytes or 0, rel_tol=0.05)
    )


def _in_order(tests: list[tuple[Decision, Entry]], progress: Progress) -> Iterator[Release]:
    shipped: Entry | None = None
    for decision, entry in tests:
        change, checks = _against(shipped, entry, within(progress, entry.label))
        regressions = [one.reason for one in checks if one.status == "fail"]
        if shipped:
            regressions += _slowdown(shipped, entry)
        yield Release(decision, entry, change, regressions)
        shipped = _released(decision) or shipped


def _against(
    earlier: Entry | None, entry: Entry, progress: Progress
) -> tuple[Change | None, list[Check]]:
    """Take the test's own result against its baseline, or else work that out as it would have."""
    comparison = entry.comparison
    assert comparison and entry.run
    if comparison.baseline:
        return comparison.baseline.delta.ap, [one for one in comparison.checks if one.is_regression]
    if not (earlier and earlier.run and earlier.comparison):
        return None, []
    baseline = Baseline(earlier.run, earlier.folder, earlier.comparison.candidate.thresholds, None)
    resampling = comparison.resampling
    assessor = Assessor(Look(comparison.views, resampling.confidence), resampling, progress)
    try:
        found, checks = judge_regression(
            baseline, entry.run, comparison.candidate.thresholds, None, comparison.limits, assessor
        )
    except InputError:  # they were tested on other images, or with other settings
        return None, []
    return found.delta.ap, checks


def _slowdown(earlier: Entry, entry: Entry) -> Iterator[str]:
    before, after = earlier.bench, entry.bench
    if not (before and after) or earlier.simulated or entry.simulated:
        return
    is_alike = (before.batch, before.scope) == (after.batch, after.scope)
    if is_alike and after.latency_ms.p50 > _SLOWER * before.latency_ms.p50:
        yield f"Its p50 rose from {before.latency_ms.p50:.1f} to {after.latency_ms.p50:.1f} ms."
