"""Group entries: one configuration over all its boards, Pareto fronts, and what fits a budget."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from trteval.model.detector import precision_rank
from trteval.run.bench import SCOPES
from trteval.summary.decision import Decision
from trteval.summary.entries import Entry

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


@dataclass(frozen=True)
class Configuration:
    """A model, size and precision on one kind of device. It takes its worst board's figures."""

    label: str
    entries: list[Entry]

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def device(self) -> str:
        return self.first.board.model

    @property
    def batch(self) -> int | None:
        return self.first.bench.batch if self.first.bench else None

    @property
    def scope_note(self) -> str:
        """To follow a latency that does not cover a whole frame."""
        bench = self.first.bench
        return f", timing {SCOPES[bench.scope]}" if bench and bench.scope != "frame" else ""

    @property
    def slowest(self) -> Entry:
        return max(self.entries, key=lambda entry: entry.p99_ms)

    @property
    def p99_ms(self) -> float:
        return self.slowest.p99_ms

    @property
    def least_accurate(self) -> Entry:
        return min(self.entries, key=lambda entry: entry.ap or 0)

    @property
    def ap(self) -> float:
        return self.least_accurate.ap or 0

    @property
    def failed(self) -> bool:
        return any(entry.verdict == "fail" for entry in self.entries)

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for entry in self.entries for text in entry.warnings))

    @property
    def few_frames(self) -> str:
        return next(filter(None, (entry.few_frames for entry in self.entries)), "")

    @property
    def ranks(self) -> bool:
        return not (self.first.simulated or self.failed)


@dataclass(frozen=True)
class Choice:
    """The most accurate configuration whose p99 latency fits, for one device, dataset and batch."""

    device: str
    dataset: str
    batch: int | None
    label: str | None
    reason: str


def _place(entry: Entry) -> tuple[str, str, str, int]:
    """Within a device, a model and a size, the highest precision is first."""
    return entry.board.model, entry.model, entry.size.zfill(9), precision_rank(entry.precision)


def configurations(entries: Sequence[Entry]) -> list[Configuration]:
    """A second run of the same thing on one board stays apart, named by its folder."""
    seen: Counter[object] = Counter()

    def key(entry: Entry) -> tuple[object, ...]:
        record, batch = entry.record, entry.bench and (entry.bench.batch, entry.bench.scope)
        assert record
        source = record.source_sha256 if record.model else entry.folder
        kind = (entry.label, entry.board.model, entry.scoring, batch, entry.simulated, source)
        seen[kind, entry.board.host, entry.board.serial] += 1
        return (*kind, seen[kind, entry.board.host, entry.board.serial])

    groups = grouped(sorted((entry for entry in entries if entry.run), key=_place), key)
    identity = operator.attrgetter("label", "board.model", "scoring")
    names = Counter(identity(one) for one, *_ in groups)
    return [
        Configuration(
            f"{one.label} ({one.folder})" if names[identity(one)] > 1 else one.label, [one, *rest]
        )
        for one, *rest in groups
    ]


def chart_groups(found: Sequence[Configuration]) -> list[list[Configuration]]:
    """Those with an AP and a timing, never mixing datasets, thresholds, batches or scopes."""
    timed = (one for one in found if one.first.bench and one.first.ap is not None)
    return grouped(timed, lambda one: (one.first.scoring, one.batch, one.scope_note))


def pareto_front(on_device: Sequence[Configuration]) -> list[Configuration]:
    front: list[Configuration] = []
    for one in sorted(on_device, key=lambda one: (one.p99_ms, -one.ap)):
        if one.ranks and (not front or one.ap > front[-1].ap):
            front.append(one)
    return front


def choose(
    found: Sequence[Configuration], budget_ms: float, decisions: Sequence[Decision]
) -> list[Choice]:
    """Where acceptance tests have decided for a device, the choice is theirs."""
    choices = []
    for group in chart_groups(found):
        for on_device in grouped(group, lambda one: one.device):
            any_one, entries = on_device[0], {e for one in on_device for e in one.entries}
            tested = [one for one in decisions if entries.intersection(one.entries)]
            label, text = _as_decided(tested) if tested else _most_accurate(on_device, budget_ms)
            batch = f"batch {any_one.batch}{any_one.scope_note}"
            where = f"On {any_one.device} ({any_one.first.dataset}, {batch})"
            place = (any_one.device, any_one.first.dataset, any_one.batch)
            choices.append(Choice(*place, label, f"{where}, {text}"))
    return choices


def _as_decided(decisions: Sequence[Decision]) -> tuple[str | None, str]:
    labels = {one.ship.label if one.ship else None for one in decisions}
    if len(labels) > 1:
        return None, "the acceptance tests differ on what may ship."
    label = labels.pop()
    return label, f"{label or 'nothing'} may ship. {decisions[0].reason}"


def _most_accurate(on_device: Sequence[Configuration], budget_ms: float) -> tuple[str | None, str]:
    if not (front := pareto_front(on_device)):
        return None, "every run is simulated or has failed, so none is ranked."
    if not (best := next((one for one in front[::-1] if one.p99_ms <= budget_ms), None)):
        fastest = f"{front[0].label}, takes {front[0].p99_ms:.1f} ms"
        return None, f"nothing fits {budget_ms:g} ms. The fastest, {fastest}."
    return best.label, (
        f"{best.label} is the most accurate within {budget_ms:g} ms: COCO AP {best.ap * 100:.1f} "
        f"at a p99 of {best.p99_ms:.1f} ms. {best.few_frames}"
    ).strip()
