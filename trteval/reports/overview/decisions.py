"""Ask the rule for what ships: for each acceptance test, and for each device within a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trteval.acceptance.record import WORST_FIRST, Acceptance, Candidate
from trteval.acceptance.verifying import faults_of
from trteval.reports.overview.configurations import Configuration, chart_groups, grouped
from trteval.reports.overview.entries import Entry
from trteval.run.record import RunRecord
from trteval.system.text import file_name
from trteval.verdict.choice import Choice, Contender, choose
from trteval.verdict.measures import Evidence


@dataclass(frozen=True)
class Decision:
    """What a test ships. `ship` is one of its `entries`, with its `candidate`, or None."""

    test: Acceptance
    entries: list[Entry]
    ship: Entry | None
    candidate: Candidate | None
    reason: str


@dataclass(frozen=True)
class BudgetChoice:
    """What ships within a latency budget, for one device, dataset and batch."""

    device: str
    dataset: str
    batch: int | None
    label: str | None
    reason: str


def decide(test: Acceptance, entries: Sequence[Entry], budget_ms: float | None) -> Decision:
    homes = {str(Path(test.folder, file_name(one.run))): one for one in test.candidates}
    own = {homes[entry.folder].name: entry for entry in entries if entry.folder in homes}
    contenders = [_contender(name, [entry]) for name, entry in own.items()]
    name, reason = choose(contenders, budget_ms, Choice(test.recommended, test.recommendation))
    candidate = next((one for one in test.candidates if one.name == name), None)
    if candidate and (faults := faults_of(candidate)):
        reason = f"{name} passed, but its files are not those that were tested: {' '.join(faults)}"
        name = candidate = None
    return Decision(test, list(own.values()), own.get(name or ""), candidate, reason)


def choose_by_device(
    found: Sequence[Configuration], budget_ms: float, decisions: Sequence[Decision]
) -> list[BudgetChoice]:
    """Choose for each chart's devices. Where acceptance tests have decided, they choose."""
    choices = []
    for group in chart_groups(found):
        for on_device in grouped(group, lambda one: one.device):
            entries = {entry for one in on_device for entry in one.entries}
            if tested := [one for one in decisions if entries.intersection(one.entries)]:
                label, reason = _as_decided(tested)
            else:
                contenders = [_contender(one.label, one.entries) for one in on_device]
                label, reason = choose(contenders, budget_ms)
            first = on_device[0]
            dataset = first.first.dataset
            where = f"On {first.device} ({dataset}, batch {first.batch}{first.scope_note})"
            sentence = f"{where}: {reason}"
            choices.append(BudgetChoice(first.device, dataset, first.batch, label, sentence))
    if not (choices or decisions):
        reason = "No run has both labels and a timing. Add one with trteval bench --run."
        return [BudgetChoice(found[0].device, found[0].first.dataset, None, None, reason)]
    return choices


def _as_decided(decisions: Sequence[Decision]) -> Choice:
    labels = {one.ship.label if one.ship else None for one in decisions}
    if len(labels) > 1:
        return Choice(None, "The acceptance tests differ on what may ship.")
    label = labels.pop()
    return Choice(label, f"{label or 'Nothing'} may ship. {decisions[0].reason}")


def _contender(name: str, boards: Sequence[Entry]) -> Contender:
    """Describe a model by its worst board. A run that the limits could not judge has not passed."""
    verdicts = [one.verdict or ("inconclusive" if one.reasons else None) for one in boards]
    return Contender(
        name=name,
        verdict=min(verdicts, key=WORST_FIRST.index),
        ap=min((one.ap for one in boards if one.ap is not None), default=None),
        boards=[_timing(one, one.record) for one in boards if one.record],
    )


def _timing(entry: Entry, record: RunRecord) -> Evidence:
    judged = entry.comparison.candidate if entry.comparison else entry.file
    assert judged
    nms = replace(record.settings.deployed, conf=judged.thresholds.lowest)
    return Evidence(record, [entry.bench] if entry.bench else [], judged_nms=nms)
