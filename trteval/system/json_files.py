"""JSON to and from dataclasses, and the name and version that each stored format begins with."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

from trteval.errors import InputError
from trteval.system.files import read_start, read_text

T = TypeVar("T")


def read_json(path: Path, schema: type[T], what: str, form: str = "") -> T:
    """Parse and validate in one step. Numbers that were written as strings are accepted.

    `form` is a sentence on what such a file holds, for one that holds something else.
    """
    return decode_json(read_text(path, what), path, schema, what, form)


def decode_json(text: str, path: Path, schema: type[T], what: str, form: str = "") -> T:
    content = text.encode()
    try:
        return msgspec.json.decode(content, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: this is not a valid {what}: {error}. {form}".strip()) from None
    except RecursionError:
        raise InputError(f"{path}: its nesting is past the limit, about 1,000 levels.") from None
    except msgspec.DecodeError as error:
        cause = f"{error}. It may be cut off: write it again"
        if at := re.search(r"\(byte (\d+)\)", cause):
            line = content.count(b"\n", 0, int(at[1])) + 1
            near = content[int(at[1]) :][:20].decode(errors="replace")
            cause = f"{error}, on line {line}, at {near!r}"
        raise InputError(f"{path}: this {what} is not valid JSON: {cause}.") from None


@dataclass(frozen=True)
class _Stamp:
    format: str
    version: int


Upgrade: TypeAlias = Callable[[dict[str, Any]], None]
"""Rewrites the content of any earlier version of a file, in place, as the current version."""


def read_versioned(
    path: Path, schema: type[T], format: str, version: int, upgrade: Upgrade | None = None
) -> T:
    """Read one of trteval's own files, which start with their format's name and version."""
    text = read_text(path, f"{format} file")
    return decode_versioned(text, path, schema, format, version, upgrade)


def has_format(path: Path, format: str) -> bool:
    return f'"{format}"'.encode() in read_start(path)


def decode_versioned(
    text: str,
    path: Path,
    schema: type[T],
    format: str,
    version: int,
    upgrade: Upgrade | None = None,
) -> T:
    what = f"{format} file"
    stamp = decode_json(text, path, _Stamp, what)
    require_version(path, (stamp.format, stamp.version), format, version)
    if upgrade and stamp.version < version:
        content = decode_json(text, path, dict[str, Any], what)
        # Content that is too damaged to upgrade fails the validation below, which says where.
        with suppress(LookupError, TypeError, AttributeError):
            upgrade(content)
        text = msgspec.json.encode(content | {"version": version}).decode()
    found: Any = decode_json(text, path, schema, what)
    # msgspec leaves an absent key's default on the class, and would not write that key again.
    return msgspec.convert(asdict(found), schema)


def require_version(path: Path, stamp: tuple[str, int], format: str, version: int) -> None:
    if stamp[0] != format:
        raise InputError(f"{path}: this is a {stamp[0]!r} file, and not a {format} file.")
    if stamp[1] > version:
        raise InputError(
            f"{path}: its format version is {stamp[1]}, and this trteval reads up to {version}. "
            "Upgrade trteval."
        )


def to_json(value: object) -> bytes:
    """Indented UTF-8 JSON of dataclasses, lists, maps and paths."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath), indent=2) + b"\n"


def to_plain(record: object) -> dict[str, Any]:
    """A dataclass as the maps and lists of its JSON."""
    return dict(msgspec.json.decode(to_json(record)))


def with_file_key(result: object) -> dict[str, Any]:
    """`to_plain`, with the result's `path` under the key that `--json` gives it."""
    return {"file": (content := to_plain(result)).pop("path"), **content}
