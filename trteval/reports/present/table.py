"""A report as one table with a row for each run: for a spreadsheet, or to read."""

from dataclasses import asdict, astuple, fields

from trteval.reports.document import Blocks, Facts, Heading, Paragraph, Table
from trteval.reports.overview.decisions import Decision
from trteval.reports.overview.overview import Overview, Report
from trteval.reports.overview.rows import ACCURACY_COLUMNS, Row
from trteval.system.text import count, simulated_mark

_HEADERS = [one.name for one in fields(Row)]


def table_of_values(overview: Overview) -> Table:
    """Give the figures unrounded, with accuracy in fractions."""
    return Table("", _HEADERS, [astuple(row) for row in overview.rows])


def table_blocks(overview: Overview) -> Blocks:
    """Give the figures rounded, with accuracy in points, and say what may ship."""
    if overview.title:
        yield Heading(overview.title, level=1)
    rows = [[_rounded(*cell) for cell in asdict(row).items()] for row in overview.rows]
    yield Table("", _HEADERS, rows, note="Accuracy is in points.")
    choices = [choice.reason for choice in overview.choices]
    yield from map(Paragraph, choices or map(decision_line, overview.decisions))


def _rounded(column: str, value: str | float | None) -> str | float | None:
    if not isinstance(value, float):
        return value
    return f"{value * 100 if column in ACCURACY_COLUMNS else value:.2f}"


def decision_line(decision: Decision) -> str:
    board = decision.test.board
    ship = decision.ship
    what = f"{ship.label}{simulated_mark(ship.simulated)}" if ship else "nothing"
    return f"On {board.model} ({board.host}), {what} may ship. {decision.reason}"


def report_blocks(report: Report) -> Blocks:
    budget = [("Budget", choice.reason) for choice in report.choices]
    yield Facts([*budget, ("Saved", f"{report.path}, {count(len(report.rows), 'row')}")])
