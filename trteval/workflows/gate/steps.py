"""The steps of `accept` that touch a runtime. Each runs in a child process, by its name."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from trteval.engine.file import EngineFile, read_engine
from trteval.engine.store import obtain_engine
from trteval.errors import DeviceError
from trteval.latency.sensors import open_sensors
from trteval.latency.timing import Plan, Timer, load_images, summarise
from trteval.model.onnx_file import OnnxFile
from trteval.model.session import import_onnxruntime
from trteval.progress import Progress, silent
from trteval.run.bench import Board
from trteval.workflows import arguments
from trteval.workflows.arguments import BenchArguments, EvalArguments
from trteval.workflows.bench import bench
from trteval.workflows.evaluate import evaluate
from trteval.workflows.gate import isolation, shipping
from trteval.workflows.models import load_model
from trteval.workflows.precision import Tuning
from trteval.workflows.runtime import find_tensorrt, open_backend
from trteval.workflows.runtime_options import runtime_options

_ROUNDS, _ROUND_FRAMES = 12, 25
_USED_UP = ("workspace", "opt_level", "timing_cache", "precision", "calib", "calibrator")


@dataclass(frozen=True, kw_only=True)
class Job:
    """`options` are those of `evaluate`, and `timing` those that only `bench` has."""

    models: list[str]
    data: str
    folder: str = ""
    batch: int | None
    options: dict[str, Any]
    timing: dict[str, Any] = field(default_factory=dict)
    tuning: Tuning | None = None

    @property
    def for_running(self) -> dict[str, Any]:
        """The options for a file that has been made already."""
        return {name: value for name, value in self.options.items() if name not in _USED_UP}


@dataclass(frozen=True)
class Machine:
    runtime: str
    board: Board


def _probe(job: Job, _: Progress) -> Machine:
    wanted = runtime_options(cast(EvalArguments, job.options), job.batch)
    if wanted.backend == "tensorrt":
        try:
            trt, gpu, _driver = find_tensorrt(wanted)
        except DeviceError as error:
            raise DeviceError(
                f"accept needs TensorRT on a GPU, but {error} It never falls back by itself: to "
                "simulate the candidates instead, add --backend onnxruntime."
            ) from None
        runtime, sensors = str(trt), open_sensors(gpu)
    else:
        runtime = f"ONNX Runtime {import_onnxruntime().__version__}"
        sensors = open_sensors(wanted.find_gpu() if wanted.needs_gpu else None)
    with closing(sensors):
        return Machine(runtime, sensors.board)


def _make(job: Job, progress: Progress) -> None:
    wanted = runtime_options(cast(EvalArguments, job.options), job.batch)
    source = load_model(Path(job.models[0]))
    precision = replace(wanted.precision, tuning=job.tuning)
    precision.check(source)
    graph: OnnxFile | None = None
    engine = source if isinstance(source, EngineFile) else None
    if isinstance(source, OnnxFile) and wanted.backend == "tensorrt":
        trt, gpu, _ = find_tensorrt(wanted)
        graph, build = precision.for_tensorrt(source, wanted.build, trt, progress)
        engine = read_engine(obtain_engine(graph, build, trt, gpu, progress).path)
    elif isinstance(source, OnnxFile):
        graph = precision.apply(source, wanted.build.imgsz, "fp32", progress)
    stem = source.path.stem + (f"-{precision.precision}" if precision.precision else "")
    shipping.pack(Path(job.folder), stem, engine, graph)


def _evaluate(job: Job, progress: Progress) -> None:
    options = {**job.for_running, "batch": job.batch, "out": job.folder, "plots": False}
    evaluate(job.models[0], job.data, progress=progress, **options)


def _time(job: Job, progress: Progress) -> None:
    options = arguments.only(job.for_running, *BenchArguments.__annotations__)
    options |= {**job.timing, "batch": job.batch or (), "run": job.folder}
    bench(job.models[0], job.data, progress=progress, **options)


def _race(job: Job, progress: Progress) -> list[list[float]]:
    """Each model's median latency in each round. Turns alternate, so drift hits all alike."""
    options = cast(EvalArguments, job.for_running)
    wanted = runtime_options(options, job.batch, for_latency=True)
    deployed = arguments.deployed_settings(options, arguments.nms_settings(options))
    dataset = arguments.dataset(job.data, options, need_labels=False)
    how = wanted.precision.preprocessing
    images = load_images(dataset.paths, how.exif)
    with ExitStack() as stack:
        timers = []
        for model in job.models:
            backend = open_backend(load_model(Path(model)), wanted, [deployed], progress)
            timers.append(Timer(stack.enter_context(closing(backend)), images, how.resize))
            timers[-1].warm_up(Plan(warmup=job.timing.get("warmup")), silent)
            timers[-1].rewind()
        plan = Plan(frames=min(job.timing.get("frames") or _ROUND_FRAMES, _ROUND_FRAMES))
        rounds: dict[Timer, list[float]] = {timer: [] for timer in timers}
        for number in range(_ROUNDS):
            progress("Timing in alternating rounds", number, _ROUNDS)
            for timer in timers[:: -1 if number % 2 else 1]:
                rounds[timer].append(summarise(timer.latency(plan, silent)).p50)
    return list(rounds.values())


if __name__ == "__main__":
    steps = {"probe": _probe, "make": _make, "evaluate": _evaluate, "time": _time, "race": _race}
    isolation.serve(steps, Job)
