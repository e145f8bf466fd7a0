"""The pieces that every view in the terminal is made of."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from trteval.model.detector import Precision
from trteval.system.text import printable


def spaced(*parts: RenderableType) -> Group:
    """Each part after an empty line."""
    return Group(*[item for part in parts for item in (Text(), part)])


def facts(rows: Sequence[tuple[str, str]] | Iterator[tuple[str, str]]) -> Table:
    """Two columns: a bold word, and text that wraps beside it."""
    grid = Table.grid(Column(style="bold", min_width=9), Column(overflow="fold"), padding=(0, 1))
    for name, value in rows:
        grid.add_row(Text(name), Text(printable(value)))
    return grid


def precisions(counts: Mapping[Precision, int]) -> str:
    return " + ".join(f"{number} {name.upper()}" for name, number in counts.items()) or "no"


def titled_table(title: str, first: str, headers: Sequence[str]) -> tuple[Group, Table]:
    figures = (Column(header, justify="right", no_wrap=True) for header in headers)
    table = Table(Column(first, overflow="fold"), *figures, box=None, pad_edge=False)
    return Group(Text(title, style="bold cyan"), table), table


def rows_table(title: str, rows: Sequence[Mapping[str, str]], words: int = 0) -> Group:
    """Each row has its cells by their headers. The first column is text, and the last `words`."""
    first, *headers = rows[0]
    titled, table = titled_table(title, first, headers[: len(headers) - words])
    for header in headers[len(headers) - words :]:
        table.add_column(header)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    return titled
