"""Check all that `accept` was given, and settle what it will do, before any work starts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import trteval
from trteval.acceptance.candidates import (
    CandidateSpec,
    check_reference,
    list_candidates,
    reference_spec,
)
from trteval.acceptance.steps import Machine, probe
from trteval.data.dataset import Dataset
from trteval.data.images.decode import image_sha256
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.evaluation.classes import check_classes
from trteval.evaluation.tuning import tuning_on
from trteval.model.graph_nms import find_graph_nms
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.progress import Progress, log
from trteval.quantization.calibration import calibration_hashes
from trteval.quantization.search import Tuning
from trteval.run.deployed import OWN_NMS
from trteval.run.folder import Run
from trteval.runtime.conversion import uses_calibrator
from trteval.runtime.models import ModelFile, load_model
from trteval.settings.data import MOST_VIEWS, DataSettings
from trteval.settings.evaluation import Timing
from trteval.settings.nms import Thresholds
from trteval.settings.verdict import VIEWS_CAP, AcceptSettings, Pairing
from trteval.system.children import call_in_child
from trteval.system.files import sha256_of
from trteval.system.json_files import to_json
from trteval.system.text import count
from trteval.verdict.bootstrap import for_images, image_groups
from trteval.verdict.checks import SPEED_LIMITS
from trteval.verdict.limits import Limits, choose_limits
from trteval.verdict.looks import describe_looks, plan_looks

_DEFAULT_DROP = 1.0
# With room to spare for a good INT8 of YOLOv5n, which gives about 4, 4, 0.1 and 4.
_DEFAULT_AGREEMENT: dict[str, Any] = {
    "max_lost": 10,
    "max_new": 10,
    "max_reclassified": 3,
    "max_box_drift": 8,
}
_SIMULATED_TIMING = Timing(frames=30, warmup=3)


class Plan:
    """`key` hashes all that the measurements depend on. `warnings` concern every candidate."""

    most_views = MOST_VIEWS

    def __init__(
        self, path: Path, data: Path, given: AcceptSettings, stored: Run | None, progress: Progress
    ) -> None:
        limits = choose_limits(given.verdict)
        self.model, self.data = path, data
        self.settings = _with_pinned_thresholds(self._with_backend(given, limits), limits)
        evaluation, timing = self.settings.evaluation, self.settings.timing
        progress("Loading", 0, 0)
        model = load_model(path, evaluation.run)
        self.reference, self.candidates = self._models(model, stored)
        dataset, sha256s = self._images()
        self.limits, self.limits_note = _with_defaults(limits, dataset.labelled)
        resampling, pairing = for_images(given.verdict.resampling, dataset), given.verdict.pairing
        image_groups([sample.file for sample in dataset.samples], resampling.group_by)
        point = limits.for_candidate(evaluation.run.thresholds.operating_point, pairing)
        if (
            limits.deploy_iou is not None
            and isinstance(model, OnnxFile)
            and find_graph_nms(model.proto.graph)
        ):
            raise InputError(f"{path}: {OWN_NMS}")
        check_classes(dataset, model, evaluation.data, point)
        _check_pairing(pairing, evaluation.run.thresholds, stored)
        available = min(stored.record.settings.views if stored else MOST_VIEWS, self.most_views)
        self.looks = plan_looks(resampling.confidence, given.views, available)
        self.rule = f"{resampling}{describe_looks(self.looks)}"
        self.max_drop = _DEFAULT_DROP if self.limits.max_drop is None else self.limits.max_drop
        self.tuning = tuning = tuning_for(
            self.settings, model, data, self.candidates, self.limits.max_drop
        )
        self.warnings = []
        if stored:
            self.warnings = check_reference(stored, model, dataset, sha256s, self.settings, limits)
        self.views_note = []
        if resampling.confidence and available < (given.views or VIEWS_CAP):
            whose, verb = (
                ("pack", "pack") if available == self.most_views else ("reference", "eval")
            )
            self.views_note = [
                f"The {whose} has {count(available, 'view')} of each image, so no more are used. "
                f"Make it with {verb} --views {given.views or VIEWS_CAP}."
            ]
        self.machine = self._machine(progress)
        inputs = [
            *(trteval.__version__, self.machine, evaluation, timing, self.candidates, model.sha256),
            *(stored and stored.record.files, dataset.labels_sha256(), sha256s),
            evaluation.onnx and load_onnx(evaluation.onnx).sha256,
            given.int8.calib
            and calibration_hashes(
                given.int8.calib, given.int8.sampling, evaluation.run.preprocessing.every
            ),
            *([pairing] if pairing.moves_conf else []),
            given.optimize and [self.limits.max_drop],
            tuning and (tuning.data, tuning.labels_sha256, tuning.max_drop),
        ]
        self.key = sha256_of(to_json(inputs))

    def _with_backend(self, settings: AcceptSettings, limits: Limits) -> AcceptSettings:
        """`accept` never falls back, so `auto` means TensorRT. A simulation is timed briefly."""
        run = settings.evaluation.run
        if run.backend != "onnxruntime":
            if run.device == "cpu":
                raise InputError(
                    "--device cpu can only simulate. Add --backend onnxruntime for that."
                )
            run = replace(run, backend="tensorrt")
            return replace(settings, evaluation=replace(settings.evaluation, run=run))
        if timed := [key for key in limits.keys if key in SPEED_LIMITS]:
            log.warning(
                "A simulated FP16 or INT8 cannot meet %s, so it will be inconclusive at best.",
                ", ".join(timed),
            )
        timing = settings.timing
        if timing != Timing(layers=timing.layers) or {"max_p99_ms", "max_inference_ms"} & {*timed}:
            return settings
        return replace(settings, timing=replace(_SIMULATED_TIMING, layers=timing.layers))

    def _models(
        self, model: ModelFile, stored: Run | None
    ) -> tuple[CandidateSpec | Run, list[CandidateSpec]]:
        candidates = list_candidates(model, self.settings)
        return stored or reference_spec(model, self.settings.evaluation.run), candidates

    def _images(self) -> tuple[Dataset, list[str | None]]:
        dataset = load_dataset(self.data, self.settings.evaluation.data)
        return dataset, [image_sha256(one.path) if one.path else None for one in dataset.samples]

    def _machine(self, progress: Progress) -> Machine:
        step = partial(probe, self.model, self.settings.evaluation.run, self.candidates)
        return call_in_child(step, progress)


def tuning_for(
    settings: AcceptSettings,
    model: ModelFile,
    data: Path,
    candidates: Sequence[CandidateSpec],
    max_drop: float | None,
) -> Tuning | None:
    if not (path := settings.tune_data):
        return None
    makes_int8 = any(one.settings.conversion.calib for one in candidates)
    if max_drop is None or uses_calibrator(settings.int8) or not makes_int8:
        raise InputError(
            "--tune-data is for the search of trteval's own INT8. It needs --calib, no "
            "--calibrator, and a limit on AP."
        )
    if path.resolve() == data.resolve():
        raise InputError("--tune-data is the set that is signed off on. Tune on other images.")
    assert isinstance(model, OnnxFile)
    test, run = settings.evaluation.data, settings.evaluation.run
    alike = DataSettings(names=test.names, class_map=test.class_map)
    return tuning_on(
        path, max_drop, model, replace(alike, preprocessing=run.preprocessing), run.imgsz
    )


def _with_pinned_thresholds(settings: AcceptSettings, limits: Limits) -> AcceptSettings:
    """The models are run and timed at those, so an option may not say otherwise."""
    run = settings.evaluation.run
    own = run.thresholds.operating_point
    point, given = limits.pinned(own), run.thresholds.given
    for flag, agrees in {
        "--deploy-conf": own.conf == point.conf,
        "--deploy-iou": own.iou == point.iou,
        "--class-conf": own.class_conf.items() <= point.class_conf.items(),
    }.items():
        if flag in given and not agrees:
            raise InputError(
                f"{settings.verdict.limits_source}: it pins "
                f"{point.describe(run.thresholds.deployed)}, and {flag} says otherwise. "
                "Leave the option out."
            )
    thresholds = replace(
        run.thresholds, deploy_conf=point.conf, deploy_iou=point.iou, class_conf=point.class_conf
    )
    run = replace(run, thresholds=thresholds)
    return replace(settings, evaluation=replace(settings.evaluation, run=run))


def _check_pairing(pairing: Pairing, thresholds: Thresholds, stored: Run | None) -> None:
    """Refuse now what `compare` would refuse after every model has run."""
    if pairing.common_images and not stored:
        raise InputError("--common-images is for a --reference run of other images.")
    lowest = pairing.applied_to(thresholds.operating_point).lowest
    if pairing.moves_conf and not thresholds.scored.conf_can_follow:
        raise InputError(
            f"With --nms {thresholds.scored.method}, a candidate's confidence cannot be changed "
            "after it has run. Give it with --deploy-conf, and the reference with --reference."
        )
    if lowest < thresholds.deployable.conf:
        raise InputError(
            f"A candidate's confidence must be at least {thresholds.deployable.conf:g}, "
            f"not {lowest:g}."
        )


def _with_defaults(limits: Limits, labelled: bool) -> tuple[Limits, str]:
    """Accuracy always gets a limit. Also returns a sentence that says which."""
    if labelled:
        origin = "as given" if limits.max_drop is not None else "the default"
        drop = _DEFAULT_DROP if limits.max_drop is None else limits.max_drop
        note = f"COCO AP may drop by {drop:g} {'point' if drop == 1 else 'points'}, {origin}."
        if others := [key for key in limits.keys if key != "max_drop"]:
            note += f" The other limits are {', '.join(others)}."
        return replace(limits, max_drop=drop), note
    if any(getattr(limits, key) is not None for key in (*_DEFAULT_AGREEMENT, "max_score_drift")):
        return limits, "There are no labels, so the given limits on agreement apply."
    listed = ", ".join(f"{key} {limit}" for key, limit in _DEFAULT_AGREEMENT.items())
    note = f"There are no labels, so the default limits on agreement apply: {listed}."
    return replace(limits, **_DEFAULT_AGREEMENT), note
