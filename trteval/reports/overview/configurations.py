"""Group entries: one configuration over all its boards, and those that share a chart."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from trteval.model.detector import precision_rank
from trteval.reports.overview.entries import Entry
from trteval.run.bench import SCOPES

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
        """The words that follow a latency which does not cover a whole frame."""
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


def _place(entry: Entry) -> tuple[str, str, str, int]:
    """Order by device, model and size, and then with the highest precision first."""
    return entry.board.model, entry.model, entry.size.zfill(9), precision_rank(entry.precision)


def configurations(entries: Sequence[Entry]) -> list[Configuration]:
    """Group the runs of each configuration. A second run on one board stays apart."""
    seen: Counter[object] = Counter()

    def key(entry: Entry) -> tuple[object, ...]:
        record = entry.record
        batch = entry.bench and (entry.bench.batch, entry.bench.scope)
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
    """Group those with an AP and a timing, never mixing datasets, thresholds, batches or scopes."""
    timed = (one for one in found if one.first.bench and one.first.ap is not None)
    groups = grouped(timed, lambda one: (one.first.common_scoring, one.batch, one.scope_note))
    return [part for group in groups for part in scored_alike(group)]


def scored_alike(group: list[Configuration]) -> list[list[Configuration]]:
    """Keep a group whole, unless it differs in more than its models call for.

    Each family has its own resize, and an NMS-free model has no NMS to set.
    """
    selections, resizes = set[object](), set[tuple[str, str | None]]()
    for record in (one.first.record for one in group if one.first.record):
        model, settings = record.model, record.settings
        if not (model and model.head.graph_nms and model.head.graph_nms.is_needless):
            selections.add((settings.nms, settings.deployment))
        resizes.add((model.family if model else "", settings.resize))
    if len(selections) <= 1 and len(resizes) == len(dict(resizes)):
        return [group]
    return grouped(group, lambda one: one.first.scoring)


def pareto_front(on_device: Sequence[Configuration]) -> list[Configuration]:
    front: list[Configuration] = []
    for one in sorted(on_device, key=lambda one: (one.p99_ms, -one.ap)):
        if one.ranks and (not front or one.ap > front[-1].ap):
            front.append(one)
    return front
