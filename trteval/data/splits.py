"""Choose among a dataset's splits, however it spells their names."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from trteval.errors import InputError, examples

_SPLIT = re.compile(r"(trainval|train|val|test)(?:id|idation|ing)?[_-]?(\d{4})?", re.IGNORECASE)
VAL_OR_TEST = ("val", "test")


def kind_of(name: str) -> str | None:
    """`val` for val, Valid and val2017 alike; None for a word that names no split."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else None


def split_of(parts: Iterable[str]) -> str:
    """The first of a path's folders, or of a name's words, that names a split. Else nothing."""
    return next(filter(kind_of, parts), "")


def folder_split(path: Path, root: Path) -> str:
    """The split that the folders between `root` and a file name."""
    return split_of(Path(os.path.relpath(path, root)).parts[:-1])


def choose_splits(
    source: Path, present: Iterable[str], wanted: Sequence[str], defaults: Sequence[str] = ("val",)
) -> list[str]:
    """Those `wanted` or else the first of the `defaults` that is present, if any is."""
    names = sorted(set(present) - {""})
    wanted = wanted or [kind for kind in defaults if kind in map(kind_of, names)][:1]
    chosen = []
    for name in wanted:
        alike = [other for other in names if kind_of(other) and _spelling(other, name)]
        matches = [name] if name in names else alike
        if len(matches) != 1:
            fault = "several splits like" if matches else "no split"
            known = f"Give --split one of {examples(names, 8)}" if names else "Leave --split out"
            raise InputError(f"{source}: it has {fault} {name!r}. {known}.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _spelling(name: str, wanted: str) -> bool:
    """Whether it is the split that is wanted. A year that was asked for must be the same."""
    return kind_of(name) == kind_of(wanted) and name.endswith(re.sub(r"\D", "", wanted))
