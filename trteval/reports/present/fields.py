"""Show a record field by field: as blocks, or in one line for a Python prompt."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from trteval.reports.document import Blocks, Facts, Table
from trteval.system.results import ClassRows, flat_fields

_LONGEST_LINE, _LONGEST_VALUE = 240, 60  # characters
_TELLING_FIELDS = ("verdict", "simulated", "ap", "map", "value", "conf", "p50", "p99")


def field_blocks(record: Any) -> Blocks:
    if isinstance(record, ClassRows):
        rows = [{key: _shown(value) for key, value in row.items()} for row in record.to_dicts()]
        yield Table.of("", rows)
        return
    values = dict(flat_fields(record))
    yield Facts([(name, _shown(value)) for name, value in values.items() if _is_plain(value)])
    for name, value in values.items():
        if isinstance(value, ClassRows) and value:
            rows = [{key: _shown(cell) for key, cell in row.items()} for row in value.to_dicts()]
            yield Table.of(name, rows, shown=10)


def one_line(record: Any) -> str:
    """Sum a record up by its own plain fields, after the telling ones of the records within it."""
    parts: list[str] = []
    for name, value in dict(_most_telling_first(record)).items():
        shown = _shown(value) if isinstance(value, int | float) else repr(str(value))
        part = f"{name.removeprefix('record.')}={shown}"
        if len(shown) <= _LONGEST_VALUE and len(", ".join([*parts, part])) <= _LONGEST_LINE:
            parts.append(part)
    return f"<{type(record).__name__} {', '.join(parts)}>"


def _most_telling_first(record: Any) -> Iterator[tuple[str, object]]:
    own = [one.name for one in fields(record) if not is_dataclass(getattr(record, one.name))]
    values = {name: value for name, value in flat_fields(record) if _is_plain(value)}
    telling = [name for name in values if name.rpartition(".")[2] in _TELLING_FIELDS]
    telling.sort(key=lambda name: _TELLING_FIELDS.index(name.rpartition(".")[2]))
    for name in (*own[:1], *telling[:4], *own):
        if name in values and name not in ("format", "version"):
            yield name, values[name]


def _is_plain(value: object) -> bool:
    return value is not None and not isinstance(value, list | tuple | dict)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else str(value)
