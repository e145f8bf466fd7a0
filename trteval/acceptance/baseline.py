"""The baseline of a test: the file that an earlier test shipped, and its run if that is at hand."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from trteval.acceptance import shipping
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.folder import remove
from trteval.acceptance.measurements import copy_run
from trteval.acceptance.record import BASELINE, PLAN, RECORD, Candidate, load_acceptance
from trteval.acceptance.shipped_verdict import VERDICT, read_verdict
from trteval.acceptance.verifying import faults_in, faults_of
from trteval.errors import InputError
from trteval.run.folder import Run, load_data, load_run
from trteval.settings.nms import OperatingPoint
from trteval.settings.runtime import RunSettings
from trteval.system.files import writing
from trteval.system.json_files import read_json
from trteval.verdict.comparable import Setup, require_comparable
from trteval.verdict.comparison import describe_side
from trteval.verdict.regression import Baseline


class _Input(msgspec.Struct):
    shape: tuple[int, int, int, int]


class _Preprocessing(msgspec.Struct):
    channels: str
    divide_by: int


class _Deployment(msgspec.Struct):
    input: _Input
    preprocessing: _Preprocessing


@dataclass(frozen=True, kw_only=True)
class Release:
    """What `source` shipped. `run` is of that file, and `unfit` says why a test cannot use it."""

    source: Path
    file: shipping.TestedFile
    thresholds: OperatingPoint
    own_change: float | None
    run: Run | None
    unfit: str = ""

    def fitted_to(self, planned: Setup) -> "Release":
        """Keep its run only if that is of this test's images and settings."""
        if not planned.dataset.labelled:
            raise InputError("--baseline compares the accuracy of two models, which needs labels.")
        names = planned.dataset.names
        class_conf = {n: conf for n, conf in self.thresholds.class_conf.items() if n in names}
        own = replace(self, thresholds=replace(self.thresholds, class_conf=class_conf))
        try:
            if not self.run:
                raise InputError(f"{self.source} holds the files without their run.")
            require_comparable(Setup.of(self.run, load_data(self.run)), planned)
            then, now = self.run.record.settings.deployed, planned.settings.deployed
            if replace(then, conf=now.conf) != now:
                raise InputError(f"It was deployed at {then.describe()}.")
        except InputError as error:
            return replace(own, run=None, unfit=" ".join(str(error).splitlines()))
        return own

    def require_its_run(self, fix: str) -> None:
        if not self.run:
            raise InputError(f"--baseline {self.source} cannot be used. {self.unfit} {fix}")

    def spec(self, run: RunSettings) -> CandidateSpec:
        """Plan to run the file with a test's thresholds, but with its own input and runtime."""
        path = self.file.path
        fed = read_json(path.with_name(shipping.DEPLOYMENT), _Deployment, "deployment file")
        how = replace(
            run.preprocessing,
            channels=fed.preprocessing.channels.lower(),
            input_max=255 // fed.preprocessing.divide_by,
        )
        settings = replace(
            run.for_prepared_file(),
            backend="onnxruntime" if path.suffix == ".onnx" else "tensorrt",
            batch=fed.input.shape[0],
            imgsz=fed.input.shape[2:],
            dla_core=None,
            plugins=() if path.suffix == ".onnx" else run.plugins,
            preprocessing=how,
        )
        return CandidateSpec(BASELINE, BASELINE, path, self.file.sha256, settings)

    def copy_into(self, folder: Path) -> None:
        """Copy its files and its run into a test's folder, unless they are there."""
        home = folder / BASELINE
        if (there := shipping.tested_file(home)) and there.sha256 == self.file.sha256:
            return
        remove(folder, [BASELINE])
        if self.run:
            copy_run(self.run, home)
        with writing(home):
            shutil.copytree(self.file.path.parent, home / shipping.MODEL)

    def in_test(self, folder: Path) -> Baseline:
        run = load_run(folder / BASELINE)
        return Baseline(run, str(self.source), self.thresholds, self.own_change)


def read_release(source: Path) -> Release:
    """Read an earlier test's folder, a candidate's folder in it, or a shipped `model` folder."""
    if not source.is_dir():
        raise InputError(f"--baseline {source}: this is no folder. Give an earlier test's.")
    if (source / RECORD).exists() or (source / PLAN).exists():
        test = load_acceptance(source)
        if not test.recommended:
            raise InputError(f"--baseline {source}: nothing passed in it, so it shipped nothing.")
        shipped = next(one for one in test.candidates if one.name == test.recommended)
        return _of_candidate(source, shipped)
    folder = source / shipping.MODEL if (source / shipping.MODEL).is_dir() else source
    if not (folder / VERDICT).exists():
        raise InputError(
            f"--baseline {source}: it holds neither {RECORD} nor {VERDICT}. Give the folder of an "
            "earlier test, or the `model` folder that it shipped."
        )
    verdict = read_verdict(folder)
    return _release(source, folder, verdict.thresholds, verdict.ap_change, faults_in(folder))


def _of_candidate(source: Path, candidate: Candidate) -> Release:
    assert candidate.file and candidate.comparison
    ap = candidate.comparison.delta.ap
    return _release(
        source,
        Path(candidate.file).parent,
        candidate.comparison.candidate.thresholds,
        ap.candidate - ap.reference if ap else None,
        faults_of(candidate),
    )


def _release(
    source: Path, folder: Path, thresholds: OperatingPoint, change: float | None, faults: list[str]
) -> Release:
    if faults:
        raise InputError(f"--baseline {source}: {' '.join(faults)}")
    name, sha256 = next(iter(shipping.listed_files(folder).items()))
    run = None
    with suppress(InputError):
        beside = load_run(folder.resolve().parent)
        run = beside if describe_side(beside).sha256 == sha256 else None
    file = shipping.TestedFile(folder / name, sha256)
    return Release(source=source, file=file, thresholds=thresholds, own_change=change, run=run)
