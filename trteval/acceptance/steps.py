"""The steps that `accept` runs in its child process. Each takes `progress` last."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from trteval.acceptance import shipping
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.measurements import ROUNDS, Machine
from trteval.backends.runtime import ModelFile, open_artifact, runtime_named
from trteval.data.dataset import Dataset
from trteval.data.images.cache import ImageCache
from trteval.errors import DeviceError
from trteval.evaluation import views
from trteval.evaluation.finish import Evaluation, run_destination
from trteval.evaluation.of_model import evaluate_model
from trteval.latency.benchmark import benchmark
from trteval.latency.sensors import open_sensors
from trteval.latency.timing import Timer, load_images, summarise
from trteval.model.onnx_file import OnnxFile
from trteval.preparation.choice import automatic_runtime, choose_runtime
from trteval.preparation.models import load_model, warn_of_faults
from trteval.preparation.prepare import prepare
from trteval.progress import Progress, silent
from trteval.quantization.search import Tuning
from trteval.run.folder import Run
from trteval.settings.evaluation import BenchSettings, EvalSettings, Timing
from trteval.settings.runtime import RunSettings

_ROUND_FRAMES = 25


def model_at(path: Path) -> ModelFile:
    """Load a model, unless an earlier step in this process has loaded the same file."""
    stamp = None
    with suppress(OSError):  # loading says what is wrong
        status = path.stat()
        stamp = path.absolute(), status.st_ino, status.st_mtime_ns, status.st_size
    return _load(path, stamp)


@functools.lru_cache(maxsize=2)  # a process takes turns between two at most
def _load(path: Path, stamp: object) -> ModelFile:
    return load_model(path)


def probe(
    path: Path, settings: RunSettings, candidates: Sequence[CandidateSpec], _: Progress
) -> tuple[Machine, bool]:
    """Describe the machine, and say whether the runtime found a GPU.

    It also refuses the candidates to be made that this version of the runtime cannot build.
    """
    model = model_at(path)
    try:
        runtime = choose_runtime(model, settings)
    except DeviceError as error:
        if settings.backend == "auto" or (kind := runtime_named(settings.backend)).simulates:
            raise
        raise DeviceError(
            f"accept needs {kind.title} on a GPU, but {error.__cause__ or error} It never falls "
            "back by itself: to simulate the candidates instead, add --backend "
            f"{automatic_runtime(simulates=True)}."
        ) from None
    if isinstance(model, OnnxFile):
        for made in (one for one in candidates if one.settings.conversion.precision):
            runtime.check_conversion(model, made.settings)
    gpu = runtime.gpu if runtime.needs_gpu or settings.needs_gpu else None
    with closing(open_sensors(gpu)) as sensors:
        return Machine(str(runtime), sensors.board), runtime.gpu is not None


def make(spec: CandidateSpec, tuning: Tuning | None, folder: Path, progress: Progress) -> None:
    """Convert and build a candidate, and copy its files into its folder."""
    artifact = prepare(model_at(spec.path), spec.settings, progress, tuning)
    graph = artifact.model if isinstance(artifact.model, OnnxFile) else None
    stem = "-".join(filter(None, [spec.path.stem, spec.settings.conversion.precision]))
    shipping.copy_files(folder, stem, artifact.engine, graph)


def evaluate(
    file: Path,
    dataset: Dataset,
    settings: EvalSettings,
    folder: Path,
    cache: ImageCache | None,
    progress: Progress,
) -> Run:
    job = Evaluation(settings.scoring, run_destination(folder, "eval", overwrite=False), progress)
    progress("Loading", 0, 0)
    with job.watch.stage("load"):
        model = model_at(file)
        warn_of_faults(model)
    return evaluate_model(model, dataset, settings, job, cache)


def add_views(
    file: Path,
    dataset: Dataset,
    settings: EvalSettings,
    run: Run,
    cache: ImageCache | None,
    progress: Progress,
) -> Run:
    return views.add_views(model_at(file), dataset, settings, run, progress, cache)


def time_alone(
    file: Path, images: Sequence[Path], request: BenchSettings, run: Run, progress: Progress
) -> None:
    progress("Loading", 0, 0)
    benchmark(model_at(file), images, request, run, progress)


def time_in_turns(
    files: Sequence[Path], images: Sequence[Path], request: BenchSettings, progress: Progress
) -> list[list[float]]:
    """Give each model's median latency in each round. Taking turns, all meet the same drift."""
    settings = request.run
    frames = load_images(images, settings.preprocessing.exif)
    with ExitStack() as stack:
        rounds: dict[Timer, list[float]] = {}
        for file in files:
            artifact = prepare(model_at(file), settings, progress)
            backend = open_artifact(artifact, settings, for_latency=True)
            timer = Timer(stack.enter_context(closing(backend)), frames)
            timer.warm_up(request.timing, silent)
            timer.rewind()
            rounds[timer] = []
        one_round = Timing(frames=min(request.timing.frames or _ROUND_FRAMES, _ROUND_FRAMES))
        for number in range(ROUNDS):
            progress("Timing in alternating rounds", number, ROUNDS)
            for timer in reversed(rounds) if number % 2 else rounds:
                rounds[timer].append(summarise(timer.latency(one_round, silent)).p50)
    return list(rounds.values())
