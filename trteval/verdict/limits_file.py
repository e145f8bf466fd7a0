"""Read the limits from a file or a dictionary. docs/verdicts.md describes the format."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec

from trteval.data.slices import Selection
from trteval.errors import InputError
from trteval.settings.verdict import VerdictSettings, refuse_fraction
from trteval.system.json_files import require_version, to_plain
from trteval.system.yaml_file import BOOLEANS, read_yaml
from trteval.verdict.limits import NO_UNIT, Limit, Limits, Slice
from trteval.verdict.measures import Agreed

FORMAT, VERSION = "trteval.limits", 1
_TEXT = str | None
_SELECTORS = [one.name for one in fields(Selection)]
_A_SLICE = 'slices: {night: {images: "night/*", max_drop: 2}}'
_FORMS: dict[object, str] = {
    bool: "true or false",
    _TEXT: "a name",
    dict[str, float] | None: "written as {person: 0.4, car: 0.3}",
}


def choose_limits(settings: VerdictSettings, otherwise: Limits | None = None) -> Limits:
    """Read --limits, and put --max-drop and --max-regression in place of their keys."""
    given = settings.limits
    if isinstance(given, Mapping):
        limits = parse_limits(settings.limits_source, {"version": str(VERSION), **_as_text(given)})
    else:
        limits = read_limits(given) if given else otherwise or Limits()
    flags = {"max_drop": settings.max_drop, "max_regression": settings.max_regression}
    changes: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    limits = replace(limits, **changes)
    if given and not (limits or limits.slices):
        raise InputError(f"{settings.limits_source}: it only pins thresholds, and sets no limit.")
    return limits


def as_written(limits: Limits) -> dict[str, Any]:
    """Give the keys of a limits file that holds these limits."""
    unset = to_plain(Limits())
    content = {key: value for key, value in to_plain(limits).items() if value is not unset[key]}
    content["slices"] = {
        name: {
            key: value for key in _SELECTORS if (value := getattr(one, key)) not in (None, [], {})
        }
        | as_written(one.limits)
        for name, one in limits.slices.items()
    }
    return {key: value for key, value in content.items() if value != {}}


def read_limits(path: Path) -> Limits:
    content = read_yaml(path, "limits file")
    if not isinstance(content, dict):
        raise InputError(f"{path}: a limits file holds lines such as 'max_drop: 1.0'.")
    return parse_limits(path, content)


def _as_text(value: Any) -> Any:
    """Turn a dictionary's values into text, as the YAML reader gives them."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return "" if value is None else str(value)


def take_version(path: Path, content: dict[str, Any], format: str, latest: int) -> None:
    """Check a YAML file's `version` and its optional `format`, and take them out of it."""
    name = content.pop("format", format)
    version = content.pop("version", None)
    if not (isinstance(version, str) and re.fullmatch(r"[1-9][0-9]{0,8}", version)):
        raise InputError(
            f"{path}: its version is missing or not a whole number. Start it with 'version: 1'."
        )
    require_version(path, (name, int(version)), format, latest)


def parse_limits(path: Path, content: dict[str, Any]) -> Limits:
    take_version(path, content, FORMAT, VERSION)
    slices = content.pop("slices", {})
    if not (isinstance(slices, dict) and all(isinstance(one, dict) for one in slices.values())):
        raise InputError(f"{path}: slices are written as {_A_SLICE}.")
    limits = Limits(
        **{key: _value(path, key, text) for key, text in content.items()},
        slices={name: _slice(f"{path}, slice {name!r}", keys) for name, keys in slices.items()},
    )
    if limits == Limits():
        raise InputError(f"{path}: it sets no limit, so nothing could fail it.")
    return limits


def _slice(where: str, content: dict[str, Any]) -> Slice:
    selectors = {key: _selector(where, key, content[key]) for key in _SELECTORS if key in content}
    others = (key for key in content if key not in _SELECTORS)
    limits = {key: _value(where, key, content[key], _SELECTORS) for key in others}
    if not selectors:
        raise InputError(f"{where}: say which part it is, with {', '.join(_SELECTORS)}.")
    found = Slice(**selectors, limits=Limits(**limits))
    if found.heights and found.heights[0] > found.heights[1]:
        raise InputError(f"{where}: its min_height is above its max_height.")
    for key in limits:
        row = Limits.table()[key]
        if not row.is_on_accuracy:
            raise InputError(f"{where}: {key} is for the whole test. Move it out of the slice.")
        if found.heights and isinstance(row.measure, Agreed):
            raise InputError(f"{where}: {key} needs no labels, so it cannot go by their height.")
    return found


def _selector(where: str, key: str, text: Any) -> Any:
    if key in ("min_height", "max_height"):
        height = _convert(f"{where}: {key}", text, float)
        _check_range(f"{where}: {key}", Limit("", NO_UNIT), height)
        return height
    if key != "where":
        return _texts(f"{where}: {key}", text)
    if not (text and isinstance(text, dict)):
        raise InputError(f"{where}: where is written as {{weather: rain, camera: [1, 2]}}.")
    return {name: _texts(f"{where}: {name}", values) for name, values in text.items()}


def _texts(where: str, text: Any) -> list[str]:
    values = text if isinstance(text, list) else [text]
    if not (values and all(one and isinstance(one, str) for one in values)):
        raise InputError(f"{where} must be a text or a list of texts, not {text!r}.")
    return values


def _value(path: Path | str, key: str, text: Any, other_keys: Sequence[str] = ("slices",)) -> Any:
    table = Limits.table()
    if key not in table:
        keys = [*other_keys, *table]
        near = difflib.get_close_matches(key, keys, 1)
        advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(keys)}."
        raise InputError(f"{path}: {key!r} is not a limit. {advice}")
    if not text:
        raise InputError(f"{path}: {key} has no value. Give it one, or leave it out.")
    by_class = [other for other, row in table.items() if row.pooled is table[key]]
    if isinstance(text, dict) and by_class:
        raise InputError(
            f"{path}: {key} is for all classes together. Name classes in {by_class[0]}."
        )
    kind = next(one.type for one in fields(Limits) if one.name == key)
    value = _convert(f"{path}: {key}", text, kind)
    for number in value.values() if isinstance(value, dict) else [value]:
        if not isinstance(number, str):
            _check_range(f"{path}: {key}", table[key], number)
    return value


def _convert(where: str, text: Any, kind: Any) -> Any:
    try:
        if kind is bool:
            plain = BOOLEANS.get(str(text).lower(), text)
        else:
            plain = text if kind == _TEXT else _numbers(text)
        return msgspec.convert(plain, kind, strict=False)
    except ValueError:  # which msgspec's errors are too
        form = _FORMS.get(kind, "a plain number, with a point and no unit")
        if isinstance(text, dict) and any(":" in name and not text[name] for name in text):
            form = "written with a space after each colon"
        raise InputError(f"{where} must be {form}, not {text!r}.") from None


def _numbers(text: Any) -> Any:
    if isinstance(text, dict):
        return {name: _numbers(item) for name, item in text.items()}
    return float(text) if isinstance(text, str) else text


def _check_range(where: str, row: Limit, number: float) -> None:
    most = row.unit.most
    if not (0 <= number <= most and math.isfinite(number)):
        span = "0 or more" if most == math.inf else f"from 0 to {most}"
        raise InputError(f"{where} must be {span}, not {number:g}.")
    if row.is_floor_in_per_cent:
        refuse_fraction(where, number)
