"""Choose the folder of an acceptance test: a fresh one, or an interrupted one to resume."""

import itertools
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trteval.acceptance.record import JUNIT, PLAN, RECORD, REPORT, load_acceptance
from trteval.errors import InputError
from trteval.progress import log
from trteval.run.destination import RUNS, numbered_folders
from trteval.system.files import write_atomically, writing
from trteval.system.json_files import read_versioned, to_json
from trteval.system.text import file_name

FORMAT, VERSION = "trteval.plan", 1


@dataclass(frozen=True, kw_only=True)
class _PlanFile:
    """`key` hashes all that the measurements depend on. trteval made the `folders`."""

    format: str = FORMAT
    version: int = VERSION
    key: str
    folders: list[str]


def claim(
    out: Path | None, key: str, folders: list[str], overwrite: bool, inputs: list[Path]
) -> Path:
    """A finished test is never reused, since the board may have changed since."""
    if out and out.is_file():
        raise InputError(f"{out}: this is a file. Give --out a folder's name.")
    plan = _PlanFile(key=key, folders=folders)
    earlier = [out] if out else [path.parent for path in sorted(RUNS.glob(f"accept-*/{PLAN}"))]
    for folder in () if overwrite else earlier:
        if _can_resume(folder, plan):
            log.info("Resuming %s", folder)
            remove(folder, [RECORD, JUNIT, REPORT])
            return folder
    with writing(out or RUNS):
        folder = out or _fresh_folder()
        ours = []
        if (folder / PLAN).exists():
            if not overwrite:
                raise InputError(
                    f"{folder}: it holds an earlier acceptance test, finished or with other "
                    "inputs. Choose another --out, or add --overwrite."
                )
            stored = read_versioned(folder / PLAN, _PlanFile, FORMAT, VERSION)
            ours = [RECORD, JUNIT, REPORT, *map(file_name, stored.folders)]
        for name in (RECORD, JUNIT, REPORT, *folders):
            if name not in ours and (folder / name).exists():
                raise InputError(
                    f"{folder}: it holds {name}, which would be lost. Choose another --out."
                )
        for path, name in itertools.product(inputs, ours):
            if path.resolve().is_relative_to((folder / name).resolve()):
                raise InputError(
                    f"{path}: it lies in {folder}, and would be lost. Choose another --out."
                )
        remove(folder, ours)
    write_atomically(folder / PLAN, to_json(plan))
    return folder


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


def _fresh_folder() -> Path:
    folders = numbered_folders("accept")
    while True:
        with suppress(FileExistsError):  # another process has just taken that number
            (folder := next(folders)).mkdir()
            return folder
