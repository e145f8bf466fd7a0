"""What the page's sections share."""

from trteval.acceptance.record import WORST_FIRST
from trteval.reports.document import Heading, Span
from trteval.reports.overview.entries import Entry
from trteval.reports.overview.overview import Overview
from trteval.system.text import simulated_mark


def heading(overview: Overview, entry: Entry) -> Heading:
    name = overview.name_of(entry) + simulated_mark(entry.simulated)
    return Heading([f"{name} ", Span(f"on {entry.board.model}, {entry.board.host}", "soft")])


def judged(overview: Overview) -> list[Entry]:
    """List the entries with a verdict, the worst first."""
    entries = (entry for entry in overview.entries if entry.verdict)
    return sorted(entries, key=lambda entry: WORST_FIRST.index(entry.verdict))


def warning(text: str) -> list[Span]:
    return [Span("Warning. ", "inconclusive"), Span(text, "soft")]
