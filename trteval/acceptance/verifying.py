"""Verify a shipped folder: that it is whole, that it passed, and that its engine fits here."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trteval.acceptance.record import RECORD, Candidate, load_acceptance
from trteval.acceptance.shipped_verdict import VERDICT, ShippedVerdict, read_verdict
from trteval.acceptance.shipping import MODEL, SETTINGS_FILES, SUMS, listed_files
from trteval.backends.base import BackendInfo
from trteval.backends.runtime import open_artifact
from trteval.backends.tensorrt.file import ENGINE_SUFFIXES, read_engine
from trteval.backends.tensorrt.manifest import GpuKind
from trteval.backends.tensorrt.runtime import TensorRtRuntime
from trteval.errors import InputError, TrtevalError, examples
from trteval.preparation.prepare import prepare
from trteval.progress import Progress
from trteval.settings.runtime import RunSettings
from trteval.system.children import call_in_child
from trteval.system.files import sha256_of_file
from trteval.system.json_files import to_plain
from trteval.system.results import Result


@dataclass(frozen=True, repr=False)
class FolderCheck(Result):
    """It has `passed` if there are no `faults`. `sha256` is that of the folder's list of hashes."""

    folder: str
    passed: bool
    faults: list[str]
    verdict: ShippedVerdict | None = None
    sha256: str | None = None

    to_dict = to_plain  # the object that `--json` prints


def check_folder(folder: Path, progress: Progress) -> FolderCheck:
    """Raises InputError only for a folder that plainly is no shipped one."""
    if not any((folder / name).exists() for name in (SUMS, VERDICT, *SETTINGS_FILES)):
        inside = [*folder.glob(f"{MODEL}/{SUMS}"), *folder.glob(f"*/{MODEL}/{SUMS}")]
        advice = f" These are: {examples(sorted(str(one.parent) for one in inside))}."
        raise InputError(f"{folder}: this is no `model` folder of a test.{advice * bool(inside)}")
    faults = list(_changes(folder))
    verdict = None
    if (folder / VERDICT).exists():
        try:
            verdict = read_verdict(folder)
        except InputError as error:
            faults.append(str(error))
    elif not faults:
        faults.append(
            "It holds no verdict. It is a reference, a test that did not finish, or from an "
            "earlier trteval, whose test `trteval accept FOLDER` can judge again."
        )
    if verdict and not faults:
        faults = [*_against_the_verdict(folder, verdict), *_against_the_record(folder)]
    if verdict and verdict.backend.engine and not faults:
        faults = call_in_child(partial(_misfits, folder / verdict.file, verdict.backend), progress)
    sha256 = sha256_of_file(folder / SUMS) if (folder / SUMS).is_file() else None
    return FolderCheck(str(folder), not faults, faults, verdict, sha256)


def faults_of(candidate: Candidate) -> list[str]:
    """Say how a candidate's files differ from those that its test judged."""
    assert candidate.file
    file = Path(candidate.file)
    if faults := list(_changes(file.parent)):
        return faults
    if listed_files(file.parent).get(file.name) != candidate.sha256:
        return [f"{file.name} is not the file that was tested."]
    if candidate.folder_sha256 is None:  # an earlier trteval hashed only the model
        return []
    if sha256_of_file(file.with_name(SUMS)) != candidate.folder_sha256:
        return [f"{SUMS} is not the list that the test wrote."]
    return list(_against_the_verdict(file.parent, read_verdict(file.parent)))


def faults_in(folder: Path) -> list[str]:
    """Say why a folder with a verdict is not whole, or has not passed."""
    return list(_changes(folder)) or list(_against_the_verdict(folder, read_verdict(folder)))


def _changes(folder: Path) -> Iterator[str]:
    if not (folder / SUMS).is_file():
        yield f"{SUMS} is missing."
        return
    listed = listed_files(folder)
    for name, sha256 in listed.items():
        if not (folder / name).is_file():
            yield f"{name} is missing."
        elif sha256_of_file(folder / name) != sha256:
            yield f"{name} has changed since the test."
    models = (
        one.relative_to(folder).as_posix()
        for one in folder.rglob("*")
        if one.suffix.lower() in (".onnx", *ENGINE_SUFFIXES)
    )
    expected = (*SETTINGS_FILES, VERDICT) if (folder / VERDICT).exists() else ()
    for name in (*sorted(models), *expected):
        if name not in listed:
            yield f"{name} is not in {SUMS}, so it was not tested."


def _against_the_verdict(folder: Path, verdict: ShippedVerdict) -> Iterator[str]:
    if listed_files(folder).get(verdict.file) != verdict.sha256:
        yield f"{verdict.file} is not the file that was tested."
    elif verdict.verdict != "pass":
        yield " ".join([f"Its verdict is {verdict.verdict}.", *verdict.reasons[:1]])


def _against_the_record(folder: Path) -> Iterator[str]:
    """A folder that still lies in its test must be what that test recorded."""
    home = folder.resolve().parent
    with suppress(InputError):
        for one in load_acceptance(home.parent).candidates:
            if one.run == home.name and one.folder_sha256 != sha256_of_file(folder / SUMS):
                yield f"{SUMS} is not the list that {RECORD} records."


def _misfits(path: Path, tested: BackendInfo, progress: Progress) -> list[str]:
    """Say why an engine does not fit this machine. It is loaded if its GPU was not recorded."""
    settings = RunSettings()
    try:
        engine = read_engine(path)
        runtime = TensorRtRuntime.find(engine, settings)
        assert runtime.gpu
        if tested.version and runtime.trt.version != tested.version:
            return [f"It was tested with {tested.name} {tested.version}, and this is {runtime}."]
        if tested.gpu and GpuKind.of(tested.gpu) != GpuKind.of(runtime.gpu):
            return [f"It was tested on {tested.gpu}, and this is {runtime.gpu}."]
        if not (tested.gpu and tested.version):
            with closing(open_artifact(prepare(engine, settings, progress), settings)):
                pass
    except TrtevalError as error:
        return [" ".join(str(error).split())]
    return []
