"""Choose and lock an acceptance test's folder: a fresh one, or an interrupted one to resume."""

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from trteval.acceptance.record import JUNIT, PLAN, RECORD, REFERENCE, REPORT, load_acceptance
from trteval.errors import InputError
from trteval.progress import log
from trteval.run.destination import RUNS, numbered_folders
from trteval.system.files import sha256_of, write_atomically, writing
from trteval.system.json_files import read_versioned, to_json
from trteval.system.text import file_name

FORMAT, VERSION = "trteval.plan", 1
_LOCK = ".trteval-lock"


@dataclass(frozen=True, kw_only=True)
class _PlanFile:
    """`key` hashes all that the measurements depend on. trteval made the `folders`."""

    format: str = FORMAT
    version: int = VERSION
    key: str
    folders: list[str]


@contextmanager
def claim(
    out: Path | None, inputs: object, names: list[str], overwrite: bool, needed: list[Path]
) -> Iterator[Path]:
    """Lock a folder for a test that will make `names` in it, and needs the files `needed`.

    An interrupted test with the same `inputs` is resumed. A finished one never is, since the board
    may have changed.
    """
    if out and out.is_file():
        raise InputError(f"{out}: this is a file. Give --out a folder's name.")
    folders = [REFERENCE, *names]
    plan = _PlanFile(key=sha256_of(to_json(inputs)), folders=folders)
    earlier = [] if overwrite else sorted(path.parent for path in RUNS.glob(f"accept-*/{PLAN}"))
    resumable = (folder for folder in earlier if _can_resume(folder, plan))
    with ExitStack() as stack:
        with writing(out or RUNS):
            choices = [out] if out else itertools.chain(resumable, _fresh_folders())
            folder = next((one for one in choices if _lock(one, stack)), None)
            if folder is None:
                raise InputError(
                    f"{out}: another accept is running in it. Wait, or choose another --out."
                )
            if not overwrite and _can_resume(folder, plan):
                log.info("Resuming %s", folder)
                remove(folder, [RECORD, JUNIT, REPORT])
            else:
                _clear(folder, folders, overwrite, needed)
                write_atomically(folder / PLAN, to_json(plan))
        yield folder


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


def _clear(folder: Path, folders: list[str], overwrite: bool, needed: list[Path]) -> None:
    """Remove an earlier test, and nothing else."""
    ours = []
    if (folder / PLAN).exists():
        if not overwrite:
            raise InputError(
                f"{folder}: it holds an earlier acceptance test, finished or with other inputs. "
                "Choose another --out, or add --overwrite."
            )
        stored = read_versioned(folder / PLAN, _PlanFile, FORMAT, VERSION)
        ours = [RECORD, JUNIT, REPORT, *map(file_name, stored.folders)]
    for name in (RECORD, JUNIT, REPORT, *folders):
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


def _can_resume(folder: Path, plan: _PlanFile) -> bool:
    try:
        if read_versioned(folder / PLAN, _PlanFile, FORMAT, VERSION) != plan:
            return False
        judged = load_acceptance(folder).candidates if (folder / RECORD).exists() else []
        return not judged or any(one.verdict == "error" for one in judged)
    except InputError:
        return False


def _fresh_folders() -> Iterator[Path]:
    for folder in numbered_folders("accept"):
        with suppress(FileExistsError):  # another process has just taken that number
            folder.mkdir()
            yield folder
