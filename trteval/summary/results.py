"""All that a report shows. Each part is computed when it is first read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trteval.acceptance.record import WORST_FIRST, Acceptance
from trteval.summary.configurations import Choice, Configuration, choose, configurations
from trteval.summary.entries import Entry, Row, to_row
from trteval.summary.fleet import Fleet, fleets
from trteval.summary.worse_images import Pictures, WorseImages, worse_images
from trteval.system.json_files import with_file_key
from trteval.verdict.comparison import judged_pair

_DETAILED = 6


@dataclass(frozen=True)
class Report:
    """The file at `path`, the `rows` of its table, and the `choices` for a latency budget."""

    path: Path
    rows: list[Row]
    choices: list[Choice]

    to_dict = with_file_key  # the object that `--json` prints


@dataclass(frozen=True)
class Summary:
    """`images` is where the pictures are now, if they have moved."""

    entries: list[Entry]
    tests: list[Acceptance]
    budget_ms: float | None = None
    images: Path | None = None

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(to_row, self.entries))

    @cached_property
    def configurations(self) -> list[Configuration]:
        return configurations(self.entries)

    @cached_property
    def choices(self) -> list[Choice]:
        return choose(self.configurations, self.budget_ms) if self.budget_ms else []

    @cached_property
    def fleets(self) -> list[Fleet]:
        return fleets(self.entries, self.configurations)

    @cached_property
    def judged(self) -> list[Entry]:
        """Those with a verdict, the worst first."""
        judged = (entry for entry in self.entries if entry.verdict)
        return sorted(judged, key=lambda entry: WORST_FIRST.index(entry.verdict))

    @property
    def has_many_boards(self) -> bool:
        return len({(e.board.model, e.board.host, e.board.serial) for e in self.judged}) > 1

    @cached_property
    def compared(self) -> list[Entry]:
        """Each configuration's comparison of most concern, in order of concern."""
        worst = (min(one.entries, key=_concern) for one in self.configurations)
        return sorted((entry for entry in worst if entry.comparison), key=_concern)

    @cached_property
    def alone(self) -> list[Entry]:
        """The first few labelled runs that are in no comparison."""
        entries = (one.first for one in self.configurations)
        found = (e for e in entries if e.run and not (e.comparison or e.is_reference))
        return [e for e in found if e.run and (own := e.run.metrics.deployed) and own.per_class][
            :_DETAILED
        ]

    @cached_property
    def details(self) -> list[tuple[Entry, WorseImages]]:
        pictures = Pictures(self.images)
        return [
            (
                entry,
                worse_images(judged_pair(entry.reference, entry.run, entry.comparison), pictures),
            )
            for entry in self.compared[:_DETAILED]
            if entry.reference and entry.run and entry.comparison
        ]


def _concern(entry: Entry) -> tuple[int, float]:
    """The worst verdict first, and then the largest loss."""
    change = entry.comparison.delta.ap if entry.comparison else None
    return WORST_FIRST.index(entry.verdict), change.value if change else 0
