"""The settings file of `accept`: its options and its limits, with paths from the file's folder."""

import difflib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import yaml

from trteval.errors import InputError
from trteval.settings.option import Option, options_of, several
from trteval.settings.verdict import AcceptSettings
from trteval.system.files import PathLike, write_atomically
from trteval.system.yaml_file import BOOLEANS, read_yaml
from trteval.verdict.limits import Limits
from trteval.verdict.limits_file import as_written, parse_limits, take_version
from trteval.workflows.keywords import AcceptOptions

FORMAT, VERSION = "trteval.config", 1
LIMIT_OPTIONS = ("limits", "max_drop", "max_regression")
_OPTIONS = {
    **{
        key: Option("", keyword=key, type=Path)
        for key in ("model", "data", "reference", "baseline", "out")
    },
    "title": Option("", keyword="title", type=str),
    "overwrite": Option("", keyword="overwrite", type=bool),
    **{
        one.keyword: one
        for _, one in reversed([*options_of(AcceptSettings)])  # the first of a name counts
        if one.keyword in AcceptOptions.__annotations__
    },
}
_FORMS = {bool: "true or false", int: "a whole number", float: "a number", str: "a text"}


def with_config(path: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Read a settings file as keywords, and put the `flags` in place of its own."""
    content = read_yaml(path, "settings file")
    if not isinstance(content, dict):
        raise InputError(f"{path}: a settings file holds lines such as 'model: yolov5s.onnx'.")
    content = {key.lstrip("-").replace("-", "_"): text for key, text in content.items()}
    take_version(path, content, FORMAT, VERSION)
    limits = _take_limits(path, content)
    found = {key: _value(path, key, text) for key, text in content.items()}
    found = _with_paths(found, lambda one: _moved(os.path.expanduser(one), path.parent, Path()))
    if limits:
        found["limits"] = as_written(parse_limits(path, limits))
    if "limits" in flags:
        found = {key: value for key, value in found.items() if key not in LIMIT_OPTIONS}
    return {**found, **flags}


def write_config(path: Path, keywords: Mapping[str, Any], limits: Limits) -> None:
    """Write the file that repeats a test, in a new folder."""
    left_out = ("out", "overwrite", *LIMIT_OPTIONS, *as_written(limits))
    kept = {key: keywords[key] for key in _OPTIONS if key in keywords and key not in left_out}
    content = _with_paths(kept, lambda one: _moved(one, Path(), path.parent))
    content = {"format": FORMAT, "version": VERSION, **content, "limits": as_written(limits)}
    plain = msgspec.json.decode(msgspec.json.encode(content, enc_hook=str))
    write_atomically(path, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True).encode())


def _take_limits(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """They stand under `limits`, or among the options. `limits` may also name a file."""
    own = [key for key in (*Limits.table(), "slices") if key in content and key not in _OPTIONS]
    limits = {key: content.pop(key) for key in own}
    if isinstance(under := content.get("limits"), dict):
        if twice := under.keys() & {*limits, *content}:
            raise InputError(f"{path}: {min(twice)} is given twice. Keep one of them.")
        return {"version": "1", **content.pop("limits"), **limits}
    if under and limits:
        raise InputError(f"{path}: it names a limits file, so move {own[0]} into that.")
    return limits and {"version": "1", **limits}


def _value(path: Path, key: str, text: Any) -> Any:
    """Give an option its type. The option itself checks its range, later."""
    if not (option := _OPTIONS.get(key)):
        near = difflib.get_close_matches(key, [*_OPTIONS, *Limits.table(), "slices"], 1)
        advice = f"Did you mean {near[0]}?" if near else "`trteval accept --help` lists them."
        raise InputError(f"{path}: {key!r} is no option of accept, and no limit. {advice}")
    if text in ("", []):
        raise InputError(f"{path}: {key} has no value. Give it one, or leave it out.")
    kind: Any = str
    if get_origin(option.type) is tuple or key in ("imgsz", "mean", "std"):
        kind, form = str | list[str], "a value or a list of them"
    elif get_origin(option.type) is dict:
        kind = dict[str, get_args(option.type)[1]]  # type: ignore[misc]
        form = "written as {person: VALUE, car: VALUE}"
    else:
        kind = option.type if option.type in _FORMS else str
        form = _FORMS[kind]
    try:
        if kind is bool:
            return BOOLEANS[str(text).lower()]
        return float(text) if kind is float else msgspec.convert(text, kind, strict=False)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: {key} must be {form}, not {text!r}.") from None


def _with_paths(keywords: Mapping[str, Any], change: Callable[[Any], str]) -> dict[str, Any]:
    changed = dict(keywords)
    for key, value in keywords.items():
        option = _OPTIONS[key]
        is_path = option.type is Path or option.metavar in ("FILE", "yolov5|FILE")
        if option.type == tuple[Path, ...]:
            changed[key] = list(map(change, several(value)))
        elif is_path and value != "yolov5":
            changed[key] = change(value)
    return changed


def _moved(path: PathLike, old_home: Path, new_home: Path) -> str:
    """Say from another folder where a relative path leads."""
    if os.path.isabs(path):
        return os.fspath(path)
    target = os.path.normpath(old_home.resolve() / path)
    with suppress(ValueError):  # on Windows, they are on two drives
        target = os.path.relpath(target, new_home.resolve())
    return Path(target).as_posix()
