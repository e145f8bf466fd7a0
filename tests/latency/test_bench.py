import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import trteval
import trteval.backends.onnxruntime.backend
from tests.support.commands import cli, cli_json, refusal
from tests.support.datasets import write
from trteval import progress
from trteval.backends.base import BatchResult
from trteval.boxes import Detections
from trteval.data.images.input_format import STANDARD
from trteval.data.images.letterbox import Letterbox, Size
from trteval.latency import timing
from trteval.latency.timing import Timer, mean_stages, summarise
from trteval.nms.contract import Kept
from trteval.run.bench import Sensors, add_bench, load_benches
from trteval.settings.evaluation import Timing
from trteval.synthetic import MODEL_PATH

SAMPLE = Path(__file__).parents[1] / "samples" / "run-v1"
BRIEF = ["--frames=4", "--warmup=0"]


class Clock:
    """Time passes only when something says so, so no test depends on the machine's speed."""

    now = 0.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (timing, progress):
        monkeypatch.setattr(module, "time", clock)
    return clock


def slow(function, clock, ms):
    return lambda *arguments, **named: (clock.sleep(ms / 1000), function(*arguments, **named))[1]


def timer(clock, delays_ms):
    """A device that works by itself, and takes each delay in turn."""
    due = []

    def submit(pixels, count):
        delay = next(delays_ms)
        due.append((max([clock.now, *(at for at, _ in due)]) + delay / 1000, delay))

    def collect():
        at, delay = due.pop(0)
        clock.now = max(clock.now, at)
        return BatchResult([[Kept(Detections.empty(), None)]], {"inference": delay})

    detector = SimpleNamespace(batch=1, size=Size(8, 8), input_format=STANDARD)
    backend = SimpleNamespace(detector=detector, submit=submit, collect=collect)
    return Timer(backend, [np.zeros((4, 8, 3), "u1")])


def test_known_delays_go_to_their_stages(clock, monkeypatch, shapes):
    for target, name, ms in [
        (Letterbox, "paint", 1),
        (trteval.model.detector, "to_network_input", 2),
        (trteval.model.session.Session, "run", 4),
        (trteval.nms.cpu, "suppress", 8),
        (Letterbox, "to_native", 16),
        (trteval.backends.onnxruntime.backend, "BatchResult", 32),
    ]:
        monkeypatch.setattr(target, name, slow(getattr(target, name), clock, ms))
    result = trteval.bench(MODEL_PATH, shapes, frames=3, warmup=1)
    expected = {"letterbox": 1, "upload": 0, "preprocess": 2, "inference": 4, "nms": 8}
    assert result.stages_ms == pytest.approx(
        {**expected, "download": 0, "rescale": 16, "unexplained": 32}
    )
    assert (result.latency_ms.p50, result.first_frame_ms) == pytest.approx((63, 6))


def test_percentiles_leave_out_the_warm_up(clock):
    timed, plan = timer(clock, iter([999, 999, *range(200, 0, -1)])), Timing(200, warmup=2)
    timed.warm_up(plan, progress.silent)
    latency = summarise(timed.latency(plan, progress.silent))
    assert (latency.p50, latency.p90, latency.p99, latency.max) == pytest.approx(
        (100, 180, 198, 200)
    )


def test_throughput_overlaps_the_letterbox_with_the_device(clock, monkeypatch):
    monkeypatch.setattr(Letterbox, "paint", slow(Letterbox.paint, clock, 8))
    assert timer(clock, iter([10] * 999)).throughput(Timing(400), progress.silent) == pytest.approx(
        100, rel=0.01
    )


def test_a_paced_frame_is_timed_from_its_arrival(clock):
    frames = timer(clock, iter([30, 250, 30, 30])).latency(Timing(4, fps=10), progress.silent)
    assert [frame.at for frame in frames] == pytest.approx([0, 0.1, 0.3, 0.4])
    assert [frame.latency_ms for frame in frames] == pytest.approx([30, 250, 80, 30])
    assert [frame.dropped for frame in frames] == [0, 0, 1, 0]
    assert mean_stages(frames)["waiting"] == pytest.approx(12.5)


def test_a_sustained_run_shows_drift(clock, monkeypatch, shapes):
    run = trteval.model.session.Session.run
    heating = lambda *arguments: (clock.sleep(0.1 + 0.1 * (clock.now > 2)), run(*arguments))[1]  # noqa: E731
    monkeypatch.setattr(trteval.model.session.Session, "run", heating)
    result = trteval.bench(MODEL_PATH, shapes, duration=4, warmup=0)
    assert len(result.windows) == 10 and result.drift == pytest.approx(1)


def test_batch_sizes_and_the_output(shapes):
    result = cli_json("bench", MODEL_PATH, "--data", shapes, "--batch=2,1", *BRIEF)
    assert [row["batch"] for row in result["by_batch"]] == [2, 1]
    assert sum(result["stages_ms"].values()) == pytest.approx(result["latency_ms"]["mean"])
    assert result["process_memory_mib"] > 20 and result["gpu_memory_mib"] is None
    shown = cli("bench", MODEL_PATH, "--data", shapes, "--precision=fp16", "--duration=.2").stdout
    assert "simulated" in shown and "Throttling  unknown" in shown and "Drift" in shown


def test_on_a_gpu_the_stages_come_from_events(tensorrt, driver_name, shapes):
    engine = trteval.build(MODEL_PATH, batch=4)
    result = trteval.bench(engine.path, shapes, frames=2, warmup=0, driver=driver_name)
    assert result.model.batch == 1 and result.backend.engine.sha256 == engine.manifest.sha256
    assert min(result.stages_ms[name] for name in timing.STAGES) > 0


def test_a_timing_is_stored_only_beside_its_own_model(shapes):
    trteval.evaluate(MODEL_PATH, shapes, out="a", plots=False, imgsz=None, deploy_conf=0.4)
    command = ["bench", MODEL_PATH, "--data", shapes, "--run=a", *BRIEF]
    assert "by SHA-256" in refusal(*command, "--precision=fp16")
    assert "made with --deploy-conf 0.4" in refusal(*command, "--deploy-conf=0.25")
    printed = [cli_json(*command), cli_json(*command)]
    assert [one.to_dict() for one in load_benches(trteval.load_run("a"))] == printed
    assert printed[0]["deployed"]["conf"] == 0.4

    trteval.evaluate(MODEL_PATH, shapes, out="b", plots=False, precision="fp16", deploy_conf=0.4)
    shutil.copy("a/bench.json", "b")
    assert "by SHA-256" in refusal("compare", "a", "b")
    trteval.evaluate(MODEL_PATH, shapes, out="a", plots=False, overwrite=True)
    assert not Path("a/bench.json").exists()


def test_limits_on_a_stored_timing():
    run = trteval.load_run(shutil.copytree(SAMPLE, "run"))
    [bench] = load_benches(run)
    assert json.loads(Path("run/bench.json").read_text())["version"] == 1
    wanted = {"max_p99_ms": 30, "min_throughput": 50, "max_memory_mib": 200}
    write("limits.yaml", {"version": 1, **wanted, "power_mode": "15w", "no_throttling": True})

    def statuses(p99, throughput, memory, mode, throttling, **changes):
        changes.setdefault("frames", 100)
        add_bench(
            run,
            replace(
                bench,
                latency_ms=replace(bench.latency_ms, p99=p99),
                throughput=throughput,
                process_memory_mib=memory,
                board=replace(bench.board, power_mode=mode),
                sensors=Sensors(throttling=throttling),
                **changes,
            ),
        )
        return [check.status for check in trteval.compare(run, run, limits="limits.yaml").checks]

    good = (30, 50, 200, "MODE_15W", [])
    assert statuses(*good) == ["pass"] * 5
    assert statuses(31, 49, 201, "MAXN", ["temperature"]) == ["fail"] * 5
    assert statuses(*good[:3], None, None, frames=99).count("unmeasured") == 3
    assert statuses(*good, backend=replace(bench.backend, simulated=True)) == ["unmeasured"] * 5


@pytest.mark.parametrize("option", ["--frames=0", "--fps=nan", "--warmup=-1", "--batch=1,x"])
def test_bad_options(option, shapes):
    assert option.partition("=")[0] in refusal("bench", MODEL_PATH, "--data", shapes, option)
