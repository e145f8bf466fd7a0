"""Declare an option as a field of a settings class, and resolve keywords into that class.

The command line takes each option's flag, type, choices and help from the same declaration.
"""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from trteval.errors import InputError

T = TypeVar("T")


class Bounds(NamedTuple):
    text: str
    hold: Callable[[Any], bool]


AT_LEAST_1 = Bounds("at least 1", lambda number: number >= 1)
NOT_NEGATIVE = Bounds("0 or more", lambda number: 0 <= number < math.inf)
POSITIVE = Bounds("above 0", lambda number: 0 < number < math.inf)
SHARE = Bounds("above 0 and up to 1", lambda number: 0 < number <= 1)


def between(low: int, high: int) -> Bounds:
    return Bounds(f"from {low} to {high:,}", lambda number: low <= number <= high)


@dataclass(frozen=True)
class Option:
    """One option. Its `keyword` is the field's name unless given, and its flag follows from that.

    `shown` describes the default. The keyword of a `negated` switch means the field's opposite.
    """

    help: str
    default: Any = None
    keyword: str = ""
    negated: bool = False
    metavar: str | None = None
    choices: Collection[str] = ()
    bounds: Bounds | None = None
    shown: str = ""
    commas: bool = True  # whether they separate a repeatable option's values
    parse: Callable[[Any], Any] | None = None  # for a value that is no plain number or text
    type: Any = None

    @property
    def flag(self) -> str:
        return f"--{self.keyword.replace('_', '-')}"

    def convert(self, value: Any) -> Any:
        """Check a keyword's value, and give it in the field's type."""
        if self.parse:
            return self.parse(value)
        if self.negated:
            return not value
        if self.type == tuple[str, ...]:
            if several(value) and not words(value):
                raise InputError(f"{self.flag} is empty. Give it a value, or leave it out.")
            value = words(value) if self.commas else several(value)
        elif self.type == tuple[Path, ...]:
            value = tuple(Path(os.path.abspath(path)) for path in several(value))
        elif get_origin(self.type) is dict and not isinstance(value, Mapping):
            raise InputError(f"{self.keyword} takes a dictionary by class name, not {value!r}.")
        elif self.type in (Path, dict[str, str]):
            value = self.type(value)
        elif self.type == dict[str, float]:
            value = {name: float(number) for name, number in value.items()}
        listed = tuple(value.values()) if isinstance(value, dict) else value
        for one in listed if isinstance(listed, tuple) else [listed]:
            if self.choices and one not in self.choices:
                choices = ", ".join(self.choices)
                raise InputError(f"{self.flag} must be one of {choices}, not {one!r}.")
            if self.bounds and not self.bounds.hold(one):
                raise InputError(f"{self.flag} must be {self.bounds.text}, not {one}.")
        return value


def option(default: Any, help: str, **details: Any) -> Any:
    """A dataclass field. `details` are those of `Option`."""
    metadata = {Option: Option(help, default, **details)}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def options_of(kind: Any) -> Iterator[tuple[str, Option]]:
    """Each option by its field's name, also those of the settings nested in `kind`."""
    for one in fields(kind):
        if declared := one.metadata.get(Option):
            keyword = declared.keyword or one.name
            plain = get_args(one.type)[0] if isinstance(one.type, UnionType) else one.type
            yield one.name, replace(declared, keyword=keyword, type=plain)
        elif is_dataclass(one.type):
            yield from options_of(one.type)


def values_of(settings: Any) -> Iterator[tuple[Option, Any]]:
    """Give each option with its field's value, also those of the nested settings."""
    for one in fields(settings):
        if declared := one.metadata.get(Option):
            keyword = declared.keyword or one.name
            yield replace(declared, keyword=keyword), getattr(settings, one.name)
        elif is_dataclass(one.type):
            yield from values_of(getattr(settings, one.name))


def resolve(kind: type[T], keywords: Mapping[str, Any], **settled: Any) -> T:
    """A keyword that is absent or None takes its default. `settled` fields are taken as given."""
    declared, values = dict(options_of(kind)), dict(settled)
    for one in (one for one in fields(kind) if one.name not in settled):  # type: ignore[arg-type]
        if isinstance(one.type, type) and is_dataclass(one.type):
            values[one.name] = resolve(one.type, keywords)
        elif (found := declared.get(one.name)) and keywords.get(found.keyword) is not None:
            values[one.name] = found.convert(keywords[found.keyword])
    return kind(**values)


def given_flags(kind: type, keywords: Mapping[str, Any]) -> list[str]:
    """The options of `kind` that were given. A switch counts only if it is not at its default."""
    return [
        one.flag
        for _, one in options_of(kind)
        if keywords.get(one.keyword) not in (None, "", (), [], {})
        and not (one.type is bool and one.convert(keywords[one.keyword]) == one.default)
    ]


def several(given: Any) -> tuple[Any, ...]:
    """Give the values of a repeatable option, which also takes one value by itself."""
    return (given,) if isinstance(given, str | int | os.PathLike) else tuple(given)


def words(given: str | int | Sequence[str | int]) -> tuple[str, ...]:
    """The values of an option that may be repeated, or hold several separated by commas."""
    text = ",".join(map(str, several(given)))
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
