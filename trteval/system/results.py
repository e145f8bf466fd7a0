"""How results appear at a Python prompt and in a notebook."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

from trteval.errors import InputError, examples
from trteval.system.text import count, printable

T = TypeVar("T")
_LONGEST = 100  # characters of a value in a repr


class ClassRows(list[T]):
    """A list with a row for each class. A class's name is an index too."""

    @overload
    def __getitem__(self, index: SupportsIndex | str, /) -> T: ...
    @overload
    def __getitem__(self, index: slice, /) -> list[T]: ...
    def __getitem__(self, index: SupportsIndex | str | slice, /) -> T | list[T]:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if (found := self._names.count(index)) != 1:
            raise KeyError(f"{found or 'no'} classes are named {index!r} in {self!r}")
        return self[self._names.index(index)]

    def __contains__(self, row: object) -> bool:
        return row in self._names if isinstance(row, str) else super().__contains__(row)

    def to_dicts(self) -> list[dict[str, Any]]:
        """Flat, with the same keys in each. A figure's interval has keys such as `ap.low`."""
        return _as_dicts(self, first=["name"])

    def to_frame(self) -> Any:
        """A pandas DataFrame of `to_dicts`."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_frame needs pandas. Install it, or use to_dicts.") from None
        return pandas.DataFrame(self.to_dicts())

    @property
    def _names(self) -> list[str]:
        return [getattr(row, "name") for row in self]  # noqa: B009

    def __repr__(self) -> str:
        return f"<{count(len(self), 'class', 'classes')}: {examples(self._names, 5) or 'none'}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return _rows_table(self.to_dicts())


if TYPE_CHECKING:
    PerClass = ClassRows
else:
    PerClass = list  # as which msgspec reads it


class Result:
    """For a dataclass with `repr=False`. `_SHOWN` lists the attributes that sum it up.

    Its list of classes, `per_class` unless `_CLASSES` names another, becomes `ClassRows`.
    """

    _SHOWN, _CLASSES = "", "per_class"

    def __post_init__(self) -> None:
        if (rows := getattr(self, self._CLASSES, None)) is not None:
            object.__setattr__(self, self._CLASSES, ClassRows(rows))

    def _summary(self) -> Iterator[tuple[str, Any]]:
        for path in self._SHOWN.split():
            value: Any = self
            for name in path.split("."):
                value = None if value is None else getattr(value, name)
            if value is not None:
                yield path.removeprefix("record."), value

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self._summary())
        return f"<{type(self).__name__} {', '.join(shown)}>"

    def _repr_html_(self) -> str:
        return _table((type(self).__name__, ""), self._summary())


def _as_dicts(records: Iterable[Any], first: Sequence[str] = ()) -> list[dict[str, Any]]:
    rows = [dict(_flat(record)) for record in records]
    keys = dict.fromkeys([*first, *(key for row in rows for key in row)])
    groups = {key.rpartition(".")[0] for key in keys}  # None in some rows
    return [{key: row.get(key) for key in keys if key not in groups} for row in rows]


def _flat(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for one in fields(record):
        if is_dataclass(value := getattr(record, one.name)):
            yield from _flat(value, f"{prefix}{one.name}.")
        else:
            yield prefix + one.name, value


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if type(value) is list:
        return f"[{count(len(value), 'item')}]" if value else "[]"
    text = repr(str(value) if isinstance(value, Path) else value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _cell(value: object) -> str:
    if isinstance(value, ClassRows):
        return (
            f"<details><summary>{html.escape(repr(value))}</summary>{value._repr_html_()}</details>"
        )
    if isinstance(value, Result):
        return value._repr_html_()
    if isinstance(value, Sequence) and not isinstance(value, str):
        if value and is_dataclass(value[0]) and not isinstance(value[0], Result):
            return _rows_table(_as_dicts(value))
        return "".join(f"<div>{_cell(item)}</div>" for item in value)
    text = "" if value is None else _brief(value) if isinstance(value, float) else str(value)
    return html.escape(printable(text))


def _rows_table(rows: list[dict[str, Any]]) -> str:
    return _table(rows[0] if rows else (), [row.values() for row in rows])


def _table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """The classes keep a notebook from reading a name with dollar signs as a formula."""
    head = "".join(f"<th>{html.escape(title)}</th>" for title in titles)
    body = ("".join(f"<td>{_cell(value)}</td>" for value in row) for row in rows)
    lines = "".join(f"<tr>{line}</tr>" for line in (head, *body))
    return f'<table class="tex2jax_ignore mathjax_ignore">{lines}</table>'
