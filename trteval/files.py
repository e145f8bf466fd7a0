"""Reading and writing files, with errors that name them."""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

from trteval.ceilings import FILE_BYTES, Ceiling
from trteval.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn the failures of opening and decoding `path`, a `what`, into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: this {what} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read this {what}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this {what} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write here: {error.strerror or error}.") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one."""
    partial = path.parent / f".trteval-partial-{uuid.uuid4().hex[:8]}"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def check_target(path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse an --out before any work is done. The job's `inputs` are never replaced."""
    with writing(path):
        if path.is_dir():
            raise InputError(f"{path}: this is a folder. Give --out a file's name.")
        if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
            raise InputError(f"{path}: this is the input itself. Choose another --out.")
        if path.exists() and not overwrite:
            raise InputError(f"{path}: it exists. Choose another --out, or add --overwrite.")
        tempfile.TemporaryFile(dir=next(p for p in path.absolute().parents if p.exists())).close()


def read_start(path: Path) -> bytes:
    """Enough to tell a file's kind. Nothing, for what is no file."""
    with reading(path, "file"):
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(256)


def read_bytes(path: Path, what: str, most: Ceiling = FILE_BYTES) -> bytes:
    with reading(path, what):
        most.check(path.stat().st_size, path)
        return path.read_bytes()


def read_text(path: Path, what: str, most: Ceiling = FILE_BYTES) -> str:
    with reading(path, what):
        most.check(path.stat().st_size, path)
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path, schema: type[T], what: str, form: str = "") -> T:
    """Parse and validate in one step. Numbers that were written as strings are accepted.

    `form` is a sentence on what such a file holds, for one that holds something else.
    """
    return _decode_json(read_text(path, what), path, schema, what, form)


def _decode_json(text: str, path: Path, schema: type[T], what: str, form: str = "") -> T:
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


def read_versioned(path: Path, schema: type[T], format: str, version: int) -> T:
    """Read one of trteval's own files, which start with their format's name and version."""
    return decode_versioned(read_text(path, f"{format} file"), path, schema, format, version)


def has_format(path: Path, format: str) -> bool:
    return f'"{format}"'.encode() in read_start(path)


def decode_versioned(text: str, path: Path, schema: type[T], format: str, version: int) -> T:
    stamp = _decode_json(text, path, _Stamp, f"{format} file")
    require_version(path, (stamp.format, stamp.version), format, version)
    return _decode_json(text, path, schema, f"{format} file")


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


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sha256_of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with reading(path, "file"), path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
