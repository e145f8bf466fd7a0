"""What results have in common: rows by class, and a way to show themselves."""

import pkgutil
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

from trteval.errors import InputError, examples
from trteval.system.text import count

T = TypeVar("T")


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
        """Give flat rows with the same keys in each. An interval has keys such as `ap.low`."""
        rows = [dict(flat_fields(row)) for row in self]
        keys = dict.fromkeys(["name", *(key for row in rows for key in row)])
        nested = {key.rpartition(".")[0] for key in keys}  # such a field may be None in some rows
        return [{key: row.get(key) for key in keys if key not in nested} for row in rows]

    def to_frame(self) -> Any:
        """Make a pandas DataFrame of `to_dicts`."""
        return data_frame(self.to_dicts())

    @property
    def _names(self) -> list[str]:
        return [getattr(row, "name") for row in self]  # noqa: B009

    def __repr__(self) -> str:
        return f"<{count(len(self), 'class', 'classes')}: {examples(self._names, 5) or 'none'}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return _show("as_html", self)


if TYPE_CHECKING:
    PerClass = ClassRows
else:
    PerClass = list  # as which msgspec reads it


class Result:
    """The base of a result's dataclass, which must have `repr=False`.

    Its list of classes, `per_class` unless `_CLASSES` names another, becomes `ClassRows`.
    """

    _CLASSES = "per_class"

    def __post_init__(self) -> None:
        if (rows := getattr(self, self._CLASSES, None)) is not None:
            object.__setattr__(self, self._CLASSES, ClassRows(rows))

    def __repr__(self) -> str:
        return _show("as_line", self)

    def _repr_html_(self) -> str:
        return _show("as_html", self)


def data_frame(content: Any) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("to_frame needs pandas. Install it, or use to_dicts.") from None
    return pandas.DataFrame(content)


def _show(function: str, result: object) -> str:
    """Hand a result to `reports`. That lies above the results, so it is looked up only now."""
    return str(pkgutil.resolve_name(f"trteval.reports.notebook:{function}")(result))


def flat_fields(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """List a dataclass's fields, and those of the dataclasses in it under dotted names."""
    for one in fields(record):
        if is_dataclass(value := getattr(record, one.name)):
            yield from flat_fields(value, f"{prefix}{one.name}.")
        else:
            yield prefix + one.name, value
