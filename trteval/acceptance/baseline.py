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
from trteval.acceptance.shipped_verdict import VERDICT, read_verdict, scope_sha256
from trteval.acceptance.verifying import faults_in, faults_of
from trteval.data.images.input_format import STANDARD, InputFormat
from trteval.errors import InputError
from trteval.model.describe import choose_shape
from trteval.run.folder import Run, load_data, load_run
from trteval.settings.data import ByChannel
from trteval.settings.nms import IN_GRAPH, NmsSettings, OperatingPoint, Thresholds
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
    resize: str
    mean: ByChannel = STANDARD.mean
    std: ByChannel = STANDARD.std


class _Deployment(msgspec.Struct):
    input: _Input
    preprocessing: _Preprocessing
    nms: NmsSettings


@dataclass(frozen=True, kw_only=True)
class Release:
    """What `source` shipped. `run` is of that file, and `unfit` says why a test cannot use it.

    `own_change` is how its AP differed from its FP32 model's, on the labels of `labels_sha256`.
    """

    source: Path
    file: shipping.TestedFile
    thresholds: OperatingPoint
    run: Run | None
    own_change: float | None = None
    labels_sha256: str = ""
    unfit: str = ""

    def fitted_to(self, planned: Setup) -> "Release":
        """Keep its run only if that is of this test's images and settings."""
        if not planned.dataset.labelled:
            raise InputError("--baseline compares the accuracy of two models, which needs labels.")
        names = planned.dataset.names
        class_conf = {n: conf for n, conf in self.thresholds.class_conf.items() if n in names}
        own = replace(self, thresholds=replace(self.thresholds, class_conf=class_conf))
        if self.labels_sha256 != scope_sha256(
            planned.dataset.labels_sha256(), planned.dataset.scope
        ):
            own = replace(own, own_change=None)
        try:
            if not self.run:
                raise InputError(f"{self.source} holds the files without their run.")
            require_comparable(Setup.of(self.run, load_data(self.run)), planned, as_shipped=True)
        except InputError as error:
            return replace(own, run=None, unfit=" ".join(str(error).splitlines()))
        return own

    def require_its_run(self, fix: str) -> None:
        if not self.run:
            raise InputError(f"--baseline {self.source} cannot be used. {self.unfit} {fix}")

    def spec(self, run: RunSettings) -> CandidateSpec:
        """Plan to run the file as it shipped: with its own input, NMS, thresholds and runtime."""
        path = self.file.path
        fed = read_json(path.with_name(shipping.DEPLOYMENT), _Deployment, "deployment file")
        shipped = fed.preprocessing
        wanted = InputFormat(
            channels=shipped.channels.lower(),
            maximum=255 // shipped.divide_by,
            mean=shipped.mean,
            std=shipped.std,
            resize=shipped.resize,
        )
        batch, size = choose_shape(path, fed.input.shape, None, None)
        settings = replace(
            run.for_prepared_file(),
            backend="onnxruntime" if path.suffix == ".onnx" else "tensorrt",
            batch=batch,
            imgsz=size[::-1],
            dla_core=None,
            plugins=() if path.suffix == ".onnx" else run.plugins,
            preprocessing=wanted.as_given(run.preprocessing),
            thresholds=self._thresholds(run.thresholds.scored, fed.nms),
        )
        return CandidateSpec(BASELINE, BASELINE, path, self.file.sha256, settings)

    def _thresholds(self, scored: NmsSettings, shipped: NmsSettings) -> Thresholds:
        """Only what an application does not have, the scored thresholds, comes from the test."""
        own = replace(shipped, conf=scored.conf, iou=scored.iou, multi_label=scored.multi_label)
        return Thresholds(
            scored=NmsSettings(scored.conf, max_det=own.max_det) if own.method == IN_GRAPH else own,
            deploy_conf=self.thresholds.conf,
            deploy_iou=self.thresholds.iou,
            class_conf=self.thresholds.class_conf,
        )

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
    release = _release(source, folder, verdict.thresholds, faults_in(folder))
    return replace(release, own_change=verdict.ap_change, labels_sha256=verdict.labels_sha256)


def _of_candidate(source: Path, candidate: Candidate) -> Release:
    assert candidate.file and candidate.comparison
    ap = candidate.comparison.delta.ap
    thresholds = candidate.comparison.candidate.thresholds
    release = _release(source, Path(candidate.file).parent, thresholds, faults_of(candidate))
    if not (ap and release.run):
        return release
    data = release.run.record.data
    labels_sha256 = scope_sha256(data.labels_sha256, data.scope)
    return replace(release, own_change=ap.candidate - ap.reference, labels_sha256=labels_sha256)


def _release(source: Path, folder: Path, thresholds: OperatingPoint, faults: list[str]) -> Release:
    if faults:
        raise InputError(f"--baseline {source}: {' '.join(faults)}")
    name, sha256 = next(iter(shipping.listed_files(folder).items()))
    run = None
    with suppress(InputError):
        beside = load_run(folder.resolve().parent)
        run = beside if describe_side(beside).sha256 == sha256 else None
    file = shipping.TestedFile(folder / name, sha256)
    return Release(source=source, file=file, thresholds=thresholds, run=run)
