"""The steps that `accept` runs in child processes, other than evaluating and timing."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from trteval.acceptance import shipping
from trteval.acceptance.candidates import CandidateSpec
from trteval.data.load import load_dataset
from trteval.errors import DeviceError
from trteval.latency.sensors import open_sensors
from trteval.latency.timing import Timer, load_images, summarise
from trteval.model.onnx_file import OnnxFile
from trteval.model.ort_library import import_onnxruntime
from trteval.progress import Progress, silent
from trteval.quantization.search import Tuning
from trteval.run.bench import Board
from trteval.runtime.choice import choose_runtime
from trteval.runtime.models import load_model
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import check_builder, prepare
from trteval.settings.evaluation import BenchSettings, Timing
from trteval.settings.runtime import RunSettings

ROUNDS, _ROUND_FRAMES = 12, 25


@dataclass(frozen=True)
class Machine:
    runtime: str
    board: Board


def probe(
    path: Path, settings: RunSettings, candidates: Sequence[CandidateSpec], _: Progress
) -> Machine:
    """Also refuses the candidates to be made that this machine's TensorRT cannot build."""
    try:
        runtime = choose_runtime(model := load_model(path), settings)
    except DeviceError as error:
        if settings.backend != "tensorrt":
            raise
        raise DeviceError(
            f"accept needs TensorRT on a GPU, but {error.__cause__} It never falls back by itself: "
            "to simulate the candidates instead, add --backend onnxruntime."
        ) from None
    if runtime.trt and isinstance(model, OnnxFile):
        for made in (one for one in candidates if one.settings.conversion.precision):
            check_builder(model, made.settings, runtime.trt)
    gpu = runtime.gpu if runtime.trt or settings.needs_gpu else None
    with closing(open_sensors(gpu)) as sensors:
        name = str(runtime.trt or f"ONNX Runtime {import_onnxruntime().__version__}")
        return Machine(name, sensors.board)


def make(spec: CandidateSpec, tuning: Tuning | None, folder: Path, progress: Progress) -> None:
    artifact = prepare(load_model(spec.path), spec.settings, progress, tuning=tuning)
    graph = artifact.model if isinstance(artifact.model, OnnxFile) else None
    stem = "-".join(filter(None, [spec.path.stem, spec.settings.conversion.precision]))
    shipping.pack(folder, stem, artifact.engine, graph)


def time_in_turns(
    models: Sequence[Path], data: Path, request: BenchSettings, progress: Progress
) -> list[list[float]]:
    """Each model's median latency in each round. They take turns, so drift affects all alike."""
    settings, how = request.run, request.run.preprocessing
    images = load_images(load_dataset(data, request.data).paths, how.exif)
    with ExitStack() as stack:
        rounds: dict[Timer, list[float]] = {}
        for model in models:
            artifact = prepare(load_model(model), settings, progress)
            backend = open_artifact(artifact, settings, for_latency=True)
            rounds[timer := Timer(stack.enter_context(closing(backend)), images, how.resize)] = []
            timer.warm_up(request.timing, silent)
            timer.rewind()
        plan = Timing(frames=min(request.timing.frames or _ROUND_FRAMES, _ROUND_FRAMES))
        for number in range(ROUNDS):
            progress("Timing in alternating rounds", number, ROUNDS)
            for timer in list(rounds)[:: -1 if number % 2 else 1]:
                rounds[timer].append(summarise(timer.latency(plan, silent)).p50)
    return list(rounds.values())
