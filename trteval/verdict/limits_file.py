"""Read the limits from a file or a dictionary. docs/verdicts.md describes the format."""

import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec

from trteval.errors import InputError
from trteval.settings.verdict import VerdictSettings, refuse_fraction
from trteval.system.json_files import require_version
from trteval.system.yaml_file import read_yaml
from trteval.verdict.limits import Limit, Limits

FORMAT, VERSION = "trteval.limits", 1
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TEXT = str | None
_FORMS: dict[object, str] = {
    bool: "true or false",
    _TEXT: "a name",
    dict[str, float] | None: "written as {person: 0.4, car: 0.3}",
}


def choose_limits(settings: VerdictSettings) -> Limits:
    """Read --limits, and put --max-drop in place of its `max_drop`."""
    given = settings.limits
    if isinstance(given, Mapping):
        limits = _parse(settings.limits_source, {"version": str(VERSION), **_as_text(given)})
    else:
        limits = read_limits(given) if given else Limits()
    if settings.max_drop is not None:
        return replace(limits, max_drop=settings.max_drop)
    if given and not limits:
        raise InputError(f"{settings.limits_source}: it only pins thresholds, and sets no limit.")
    return limits


def read_limits(path: Path) -> Limits:
    content = read_yaml(path, "limits file")
    if not isinstance(content, dict):
        raise InputError(f"{path}: a limits file holds lines such as 'max_drop: 1.0'.")
    return _parse(path, content)


def _as_text(value: Any) -> Any:
    """Turn a dictionary's values into text, as the YAML reader gives them."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    return "" if value is None else str(value)


def _parse(path: Path, content: dict[str, Any]) -> Limits:
    name = content.pop("format", FORMAT)
    version = content.pop("version", None)
    if not (isinstance(version, str) and re.fullmatch(r"[1-9][0-9]{0,8}", version)):
        raise InputError(
            f"{path}: its version is missing or not a whole number. Start it with 'version: 1'."
        )
    require_version(path, (name, int(version)), FORMAT, VERSION)
    limits = Limits(**{key: _value(path, key, text) for key, text in content.items()})
    if limits == Limits():
        raise InputError(f"{path}: it sets no limit, so nothing could fail it.")
    return limits


def _value(path: Path, key: str, text: Any) -> Any:
    table = Limits.table()
    if key not in table:
        near = difflib.get_close_matches(key, table, 1)
        advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(table)}."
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
            plain = _BOOLEANS.get(str(text).lower(), text)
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
