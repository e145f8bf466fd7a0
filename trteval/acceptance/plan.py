"""Check all that `accept` was given, and settle what it will do, before any work starts."""

from dataclasses import dataclass, replace
from pathlib import Path

import trteval
from trteval.acceptance.candidates import (
    CandidateSpec,
    list_candidates,
    reference_spec,
    tuning_for,
)
from trteval.acceptance.terms import Images, Terms, settle_terms, with_pinned_thresholds
from trteval.backends.runtime import ModelFile, runtime_named
from trteval.data.dataset import Dataset
from trteval.data.images.decode import image_sha256
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.evaluation.fitting import fitted_to, without_images
from trteval.model.onnx_file import load_onnx
from trteval.preparation.choice import automatic_runtime
from trteval.preparation.models import load_model
from trteval.progress import Progress, log
from trteval.quantization.calibration import calibration_hashes
from trteval.quantization.search import Tuning
from trteval.run.folder import Run
from trteval.settings.evaluation import Timing
from trteval.settings.verdict import AcceptSettings
from trteval.system.files import sha256_of
from trteval.system.json_files import to_json
from trteval.verdict.limits import Limits
from trteval.verdict.limits_file import choose_limits

_SIMULATED_TIMING = Timing(frames=30, warmup=3)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What `accept` will measure, and the `terms` on which it will judge that.

    `inputs_sha256` hashes all that the measurements depend on, other than the machine.
    """

    model: Path
    dataset: Dataset
    settings: AcceptSettings
    reference: CandidateSpec | Run
    candidates: list[CandidateSpec]
    tuning: Tuning | None
    terms: Terms
    inputs_sha256: str


def make_plan(
    path: Path, data: Path, given: AcceptSettings, stored: Run | None, progress: Progress
) -> Plan:
    """Read the model and the dataset, and plan the test. `stored` is a run to use as reference."""
    limits = choose_limits(given.verdict)
    settings = with_pinned_thresholds(_with_runtime(given, limits), limits)
    progress("Loading", 0, 0)
    model = load_model(path, settings.evaluation.run)
    dataset = load_dataset(data, settings.evaluation.data)
    sha256s = [image_sha256(one.path) if one.path else None for one in dataset.samples]
    settings = replace(
        settings,
        evaluation=fitted_to(dataset, settings.evaluation),
        int8=without_images(settings.int8, sha256s),
    )
    candidates = list_candidates(model, settings)
    reference = stored or reference_spec(model, settings.evaluation.run)
    images = Images(dataset, sha256s)
    terms = replace(settle_terms(model, images, settings, limits, stored), model=path.name)
    max_drop = terms.criteria.limits.max_drop
    tuning = tuning_for(settings, model, data, candidates, max_drop)
    inputs = [
        _hashed_settings(model, settings, max_drop),
        [candidates, dataset.labels_sha256(), sha256s],
        stored and stored.record.files,
        tuning and (tuning.data, tuning.labels_sha256, tuning.max_drop),
    ]
    return Plan(
        model=path,
        dataset=dataset,
        settings=settings,
        reference=reference,
        candidates=candidates,
        tuning=tuning,
        terms=terms,
        inputs_sha256=sha256_of(to_json(inputs)),
    )


def _hashed_settings(
    model: ModelFile, settings: AcceptSettings, max_drop: float | None
) -> list[object]:
    """List the settings that change a measurement, and the content of the files that they name."""
    evaluation = settings.evaluation
    int8 = settings.int8
    pairing = settings.verdict.pairing
    every = evaluation.run.preprocessing.every
    return [
        [trteval.__version__, model.sha256, evaluation, settings.timing],
        evaluation.onnx and load_onnx(evaluation.onnx).sha256,
        int8.calib and calibration_hashes(int8.calib, int8.sampling, every),
        pairing.moves_conf and pairing,  # a candidate is timed at the confidence it is judged at
        settings.optimize and [max_drop],
    ]


def _with_runtime(settings: AcceptSettings, limits: Limits) -> AcceptSettings:
    """Name the runtime. `accept` never falls back, so `auto` is the best that does not simulate."""
    run = settings.evaluation.run
    if run.backend == "auto":
        run = replace(run, backend=automatic_runtime(simulates=False))
    runtime = runtime_named(run.backend)
    if runtime.needs_gpu and run.device == "cpu":
        simulator = automatic_runtime(simulates=True)
        raise InputError(f"--device cpu can only simulate. Add --backend {simulator} for that.")
    timing = _for_a_simulation(settings.timing, limits) if runtime.simulates else settings.timing
    return replace(settings, evaluation=replace(settings.evaluation, run=run), timing=timing)


def _for_a_simulation(timing: Timing, limits: Limits) -> Timing:
    """Time a simulation only briefly, unless an option or a limit asks for more."""
    if limits.on_timing:
        log.warning(
            "A simulated FP16 or INT8 cannot meet %s, so it will be inconclusive at best.",
            ", ".join(limits.on_timing),
        )
    is_default = timing == Timing(layers=timing.layers)
    needs_many_frames = any(measure.least_frames for measure in limits.on_timing.values())
    if is_default and not needs_many_frames:
        return replace(_SIMULATED_TIMING, layers=timing.layers)
    return timing
