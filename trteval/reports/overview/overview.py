"""What every form of a report shows: its runs, their verdicts and what may ship."""

from dataclasses import dataclass
from pathlib import Path

from trteval.acceptance.record import Acceptance
from trteval.progress import Progress, now, silent
from trteval.reports.overview.configurations import Configuration, configurations
from trteval.reports.overview.decisions import BudgetChoice, Decision, choose_by_device, decide
from trteval.reports.overview.entries import Entry
from trteval.reports.overview.releases import Release, find_releases
from trteval.reports.overview.rows import Row, to_row
from trteval.system.json_files import with_file_key
from trteval.system.results import Result


@dataclass(frozen=True, repr=False)
class Report(Result):
    """The file at `path`, the `rows` of its table, and the `choices` for a latency budget.

    `regressions` say where a test is worse than its product's release before it.
    """

    path: Path
    rows: list[Row]
    choices: list[BudgetChoice]
    regressions: list[str]

    to_dict = with_file_key  # the object that `--json` prints


@dataclass(frozen=True, repr=False)
class SweepReport(Report):
    """The page of a sweep, with a row for each point."""

    @property
    def errors(self) -> list[Row]:
        """The rows of the points that could not run."""
        return [row for row in self.rows if row.verdict == "error"]


@dataclass(frozen=True, kw_only=True)
class Overview:
    """There is a decision for each acceptance test, and there are choices if there is a budget."""

    title: str | None
    created: str
    budget_ms: float | None
    entries: list[Entry]
    rows: list[Row]
    configurations: list[Configuration]
    decisions: list[Decision]
    choices: list[BudgetChoice]
    products: list[list[Release]]

    @property
    def regressions(self) -> list[str]:
        """Say what got worse in any product, the latest release first."""
        return [
            f"{one.entry.label}, in {one.decision.test.folder}. {' '.join(one.regressions[:2])}"
            for releases in self.products
            for one in reversed(releases)
            if one.regressions
        ]

    def name_of(self, entry: Entry) -> str:
        """Give its label, with its folder if another run on its kind of board has that label."""
        return next((c.label for c in self.configurations if entry in c.entries), entry.label)


def make_overview(
    entries: list[Entry],
    tests: list[Acceptance],
    title: str | None,
    budget_ms: float | None = None,
    progress: Progress = silent,
) -> Overview:
    found = configurations(entries)
    decisions = [decide(test, entries, budget_ms) for test in tests]
    return Overview(
        title=title,
        created=now(),
        budget_ms=budget_ms,
        entries=entries,
        rows=list(map(to_row, entries)),
        configurations=found,
        decisions=decisions,
        choices=choose_by_device(found, budget_ms, decisions) if budget_ms else [],
        products=find_releases(decisions, progress),
    )
