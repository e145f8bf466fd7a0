"""All that a report shows. Each part is computed when it is first read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trteval.acceptance.record import WORST_FIRST, Acceptance
from trteval.causes.explanation import Explanation, explain_runs
from trteval.progress import silent
from trteval.run.pictures import Pictures
from trteval.summary.configurations import Choice, Configuration, choose, configurations
from trteval.summary.decision import Decision, decide
from trteval.summary.entries import Entry, Row, to_row
from trteval.summary.fleet import Fleet, fleets
from trteval.summary.gallery import Gallery, gallery
from trteval.system.json_files import with_file_key
from trteval.system.results import Result
from trteval.verdict.comparison import Comparison, judged_pair

_DETAILED = 6
_PICTURES = 150  # in all the galleries, which keeps a page to a few megabytes


@dataclass(frozen=True, repr=False)
class Report(Result):
    """The file at `path`, the `rows` of its table, and the `choices` for a latency budget."""

    path: Path
    rows: list[Row]
    choices: list[Choice]

    _SHOWN = "path rows"

    to_dict = with_file_key  # the object that `--json` prints


@dataclass(frozen=True)
class Summary:
    """`images` is where the pictures are now, if they have moved."""

    entries: list[Entry]
    tests: list[Acceptance]
    budget_ms: float | None = None
    images: Path | None = None
    title: str | None = None

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(to_row, self.entries))

    @cached_property
    def configurations(self) -> list[Configuration]:
        return configurations(self.entries)

    @cached_property
    def choices(self) -> list[Choice]:
        return choose(self.configurations, self.budget_ms, self.decisions) if self.budget_ms else []

    @cached_property
    def decisions(self) -> list[Decision]:
        return [decide(test, self.entries, self.budget_ms) for test in self.tests]

    def name_of(self, entry: Entry) -> str:
        """Its label, with its folder too if another run on its kind of board has that label."""
        return next((c.label for c in self.configurations if entry in c.entries), entry.label)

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
        return [e for e in entries if e.ap is not None and not (e.comparison or e.is_reference)][
            :_DETAILED
        ]

    @property
    def detailed(self) -> list[Entry]:
        return self.compared[:_DETAILED]

    @cached_property
    def explained(self) -> list[tuple[Entry, Explanation]]:
        """Those that did not pass or, with no verdict, that surely lost."""
        return [
            (e, e.explanation or explain_runs(e.reference, e.run, e.comparison, silent))
            for e in self.detailed
            if e.reference and e.run and e.comparison and _needs_explaining(e.comparison)
        ]

    @cached_property
    def galleries(self) -> list[tuple[Entry, Gallery]]:
        pictures, room, found = Pictures(self.images), _PICTURES, []
        for done, entry in enumerate(self.detailed):
            assert entry.reference and entry.run and entry.comparison
            pair = judged_pair(entry.reference, entry.run, entry.comparison)
            found.append(
                (entry, gallery(pair, pictures, room - 8 * (len(self.detailed) - done - 1)))
            )
            room -= found[-1][1].sought
        return found


def _needs_explaining(comparison: Comparison) -> bool:
    if comparison.verdict:
        return comparison.verdict != "pass"
    return bool(comparison.delta.ap and comparison.delta.ap.high < 0)


def _concern(entry: Entry) -> tuple[int, float]:
    """The worst verdict first, and then the largest loss."""
    change = entry.comparison.delta.ap if entry.comparison else None
    return WORST_FIRST.index(entry.verdict), change.value if change else 0
