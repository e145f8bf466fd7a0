"""Choose and lock an acceptance test's folder: a fresh one, or one whose runs can be reused."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec

from trteval.acceptance.record import (
    BASELINE,
    CONFIG,
    HISTORY,
    PLAN,
    RECORD,
    REFERENCE,
    RESULT_FILES,
    Acceptance,
    load_acceptance,
)
from trteval.acceptance.shipped_verdict import VERDICT
from trteval.acceptance.shipping import MODEL, SETTINGS_FILES, SUMS
from trteval.errors import InputError
from trteval.progress import log
from trteval.run.destination import RUNS, numbered_folders
from trteval.system.files import sha256_of, write_atomically, writing
from trteval.system.json_files import read_versioned, to_json
from trteval.system.signals import uninterrupted
from trteval.system.text import file_name

FORMAT, VERSION = "trteval.plan", 1
_LOCK = ".trteval-lock"


@dataclass(frozen=True, kw_only=True)
class _PlanFile:
    """`key` hashes all that the measurements depend on, and `inputs` each of those by itself.

    trteval made the `folders`.
    """

    format: str = FORMAT
    version: int = VERSION
    key: str
    folders: list[str]
    inputs: dict[str, str] = field(default_factory=dict)


class Claim(NamedTuple):
    """A locked `folder`. `earlier` is the finished test in it, whose runs are judged again."""

    folder: Path
    earlier: Acceptance | None = None


@contextmanager
def claim(
    out: Path | None,
    inputs: Mapping[str, object],
    names: list[str],
    overwrite: bool,
    needed: list[Path],
    judges_alike: Callable[[Acceptance], bool],
) -> Iterator[Claim]:
    """Lock a folder for a test that will make `names` in it, and needs the files `needed`.

    An interrupted test with the same `inputs` is resumed. A finished one in `out` is judged again,
    unless it `judges_alike`: the point of repeating that is to measure again.
    """
    if out and out.is_file():
        raise InputError(f"{out}: this is a file. Give --out a folder's name.")
    hashes = {name: hash_of(value) for name, value in inputs.items()}
    folders = [REFERENCE, BASELINE, HISTORY, CONFIG, *names]
    plan = _PlanFile(key=hash_of(hashes), folders=folders, inputs=hashes)
    earlier = [] if overwrite else sorted(path.parent for path in RUNS.glob(f"accept-*/{PLAN}"))
    resumable = (one for one in earlier if _has_plan(one, plan) and not _finished_test(one))
    with ExitStack() as stack:
        with writing(out or RUNS):
            choices = [out] if out else itertools.chain(resumable, _fresh_folders())
            folder = next((one for one in choices if _lock(one, stack)), None)
            if folder is None:
                raise _busy(out)
            finished = None
            if overwrite or not _has_plan(folder, plan):
                _clear(folder, plan, overwrite, needed)
                write_atomically(folder / PLAN, to_json(plan))
            elif not (finished := _finished_test(folder)):
                log.info("Resuming %s", folder)
                remove(folder, list(RESULT_FILES))
            elif judges_alike(finished):
                raise InputError(
                    f"{folder}: it holds this very test, finished. To measure it again, add "
                    "--overwrite or choose another --out."
                )
            else:
                log.info("Judging %s again, with the runs that it has.", folder)
        yield Claim(folder, finished)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with writing(folder):
            if not _lock(folder, stack):
                raise _busy(folder)
        yield


def keep_the_earlier_record(folder: Path) -> None:
    """Move a finished test's results, with each candidate's settings, into `history/N`."""
    if not (folder / RECORD).exists():
        return
    names = [*RESULT_FILES, CONFIG]
    for one in load_acceptance(folder).candidates:
        names += [f"{file_name(one.run)}/{MODEL}/{n}" for n in (*SETTINGS_FILES, VERDICT, SUMS)]
    homes = (folder / HISTORY / str(number) for number in itertools.count(1))
    home = next(one for one in homes if not one.exists())
    with writing(home), uninterrupted():
        for name in (one for one in names if (folder / one).is_file()):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, home / name)
        remove(folder, [name for name in names if name.endswith((*RESULT_FILES, VERDICT))])


def hash_of(value: object) -> str:
    """A path counts by where it leads, so that a settings file and its flags are the same test."""
    return sha256_of(msgspec.json.encode(value, enc_hook=os.path.abspath))


def _busy(folder: Path | None) -> InputError:
    return InputError(f"{folder}: another trteval is running in it. Wait, or choose another --out.")


def _lock(folder: Path, stack: ExitStack) -> bool:
    """The system frees the lock of a process that dies, so a file that is left blocks nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(filelock.FileLock(folder / _LOCK).acquire(blocking=False))
    except filelock.Timeout:
        return False
    if os.name == "posix":  # on Windows, filelock removes it
        stack.callback((folder / _LOCK).unlink, missing_ok=True)
    return True


def _clear(folder: Path, plan: _PlanFile, overwrite: bool, needed: list[Path]) -> None:
    """Remove an earlier test, and nothing else."""
    ours = []
    if (folder / PLAN).exists():
        stored = read_versioned(folder / PLAN, _PlanFile, FORMAT, VERSION)
        if not overwrite:
            changed = [name for name in plan.inputs if plan.inputs[name] != stored.inputs.get(name)]
            cause = f"these differ: {', '.join(changed) or 'the names of the candidates'}"
            raise InputError(
                f"{folder}: it holds an earlier acceptance test, which cannot be reused, since "
                f"{cause if stored.inputs else 'an earlier trteval made it'}. Choose another "
                "--out, or add --overwrite. To judge its runs by other limits, give the folder as "
                "MODEL."
            )
        ours = [*RESULT_FILES, *map(file_name, stored.folders)]
        ours += [HISTORY, BASELINE] if (folder / HISTORY / "1" / RECORD).exists() else []
    for name in (*RESULT_FILES, *plan.folders):
        if name not in ours and (folder / name).exists():
            raise InputError(
                f"{folder}: it holds {name}, which would be lost. Choose another --out."
            )
    for path, name in itertools.product(needed, ours):
        if path.resolve().is_relative_to((folder / name).resolve()):
            raise InputError(
                f"{path}: it lies in {folder}, and would be lost. Choose another --out."
            )
    remove(folder, ours)


def remove(folder: Path, names: list[str]) -> None:
    with writing(folder):
        for path in (folder / name for name in names):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _has_plan(folder: Path, plan: _PlanFile) -> bool:
    try:
        return read_versioned(folder / PLAN, _PlanFile, FORMAT, VERSION) == plan
    except InputError:
        return False


def _finished_test(folder: Path) -> Acceptance | None:
    """Read the test in a folder, unless it was interrupted or a candidate could not run."""
    try:
        test = load_acceptance(folder)
    except InputError:
        return None
    return None if any(one.verdict == "error" for one in test.candidates) else test


def _fresh_folders() -> Iterator[Path]:
    for folder in numbered_folders("accept"):
        with suppress(FileExistsError):  # another process has just taken that number
            folder.mkdir()
            yield folder
