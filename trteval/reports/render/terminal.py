"""Write blocks for a terminal. Charts and pictures are left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import rich.table
from rich.console import Group, RenderableType
from rich.segment import Segment
from rich.text import Text

from trteval.reports.document import (
    Bar,
    Block,
    Blocks,
    Bullets,
    Card,
    Cell,
    Columns,
    Command,
    Facts,
    Heading,
    Lines,
    Paragraph,
    Table,
    plain,
    spans,
)
from trteval.system.text import printable

_BAR_WIDTH = 30
_STYLES = {
    "strong": "bold",
    "soft": "dim",
    "pass": "bold green",
    "fail": "bold red",
    "error": "bold red",
    "inconclusive": "bold yellow",
    "unmeasured": "bold yellow",
}


def to_terminal(blocks: Blocks) -> RenderableType:
    """Put an empty line before each block, unless it follows its heading."""
    parts: list[RenderableType] = []
    previous = None
    for block in blocks:
        if own := list(_render(block)):
            parts += own if isinstance(previous, Heading) else [Text(), *own]
            previous = block
    return Group(*parts)


def _render(block: Block) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _text(block.text, "bold cyan")
        case Paragraph():
            yield _text(block.text)
        case Bullets():
            yield from (Text.assemble("- ", _text(item)) for item in block.items)
        case Command():
            yield _Unbroken(printable(block.text))
        case Facts() if block.rows:
            yield _facts(block)
        case Table() if block.rows:
            yield from _table(block)
        case Card():
            yield _text(block.title, "bold")
            yield from (part for inner in block.blocks for part in _render(inner))
        case Columns():
            yield to_terminal(inner for column in block.columns for inner in column)


def _facts(facts: Facts) -> rich.table.Table:
    names = rich.table.Column(style="bold", min_width=9)
    grid = rich.table.Table.grid(names, rich.table.Column(overflow="fold"), padding=(0, 1))
    for name, value in facts.rows:
        grid.add_row(_text(name), _text(value))
    return grid


def _table(table: Table) -> Iterator[RenderableType]:
    rows = table.rows[: table.shown]
    if table.title:
        part = f", {len(rows)} of {len(table.rows)}" if len(rows) < len(table.rows) else ""
        yield _text(table.title + part, "bold cyan")
    grid = rich.table.Table(box=None, pad_edge=False, show_header=any(table.headers))
    for header, holds_words in zip(table.headers, table.holds_words, strict=True):
        if holds_words:
            grid.add_column(_text(header), overflow="fold")
        else:
            grid.add_column(_text(header), justify="right", no_wrap=True)
    for number, row in enumerate(rows):
        grid.add_row(*map(_text, row), style="bold" if number in table.marked else None)
    yield grid
    if table.note:
        yield _text(table.note, "dim")


def _text(cell: Cell, style: str = "") -> Text:
    if isinstance(cell, Bar):
        length = round(_BAR_WIDTH * sum(segment.share for segment in cell.segments))
        return Text(" " * round(_BAR_WIDTH * cell.start) + "#" * length, "dim")
    if isinstance(cell, Lines):
        return Text("\n").join(map(_text, cell.lines))
    if cell is None or isinstance(cell, int | float):
        cell = plain(cell)
    parts = ((printable(span.text), _STYLES.get(span.style, "")) for span in spans(cell))
    return Text.assemble(*parts, style=style)


@dataclass(frozen=True)
class _Unbroken:
    """A line to copy, which only the terminal itself may wrap."""

    text: str

    def __rich_console__(self, *_: object) -> Iterator[Segment]:
        yield Segment(f"{self.text}\n")
