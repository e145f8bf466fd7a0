"""Timings that were taken elsewhere: by a board's capture, or by trtexec."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trteval.backends.base import BackendInfo
from trteval.capture.result import Capture
from trteval.errors import InputError
from trteval.latency.monitor import summarise_readings
from trteval.latency.sensors import JetsonSensors
from trteval.latency.timing import STAGES, percentiles
from trteval.progress import now
from trteval.run.bench import BatchTiming, Bench, Board, Sensors, board_of, load_benches
from trteval.run.folder import Run
from trteval.run.record import RunRecord
from trteval.system import jetson
from trteval.system.json_files import read_json


def captured_board(capture: Capture) -> Board:
    return _read_system(capture)[0]


def captured_bench(capture: Capture, record: RunRecord) -> Bench:
    times, (board, sensors) = capture.result.timing, _read_system(capture)
    assert times and record.model and record.backend
    if not (times.latency_ms and np.min(times.latency_ms) > 0):
        raise InputError(
            f"{capture.folder}: the latencies of {capture.model.title} must be above 0."
        )
    timed = _bench(times.latency_ms, times.stages_ms, record.model.batch, record, board)
    return replace(
        timed,
        created=capture.result.created,
        scope="no-nms",
        deployed=replace(timed.deployed, conf=capture.pack.timed_conf),
        images=times.images,
        first_frame_ms=times.first_ms,
        sensors=sensors,
    )


@dataclass(frozen=True)
class _Query:
    computeMs: float  # noqa: N815


def trtexec_bench(path: Path, run: Run, batch: int | None, board: str | None) -> Bench:
    record, form = run.record, "Give the file that trtexec --exportTimes wrote."
    if record.backend and not record.backend.engine:
        raise InputError(
            f"{run.folder}: no engine ran in it, so an engine's times are not its own."
        )
    times = [one.computeMs for one in read_json(path, list[_Query], "list of times", form)]
    if not (times and np.min(times) > 0):
        raise InputError(f"{path}: it has no times, or one that is not above 0. {form}")
    earlier = [one.board for one in load_benches(run)] or [board_of(record)]
    is_other = board and board != earlier[-1].model
    # The file does not record a power mode.
    on = Board(board, "unknown") if board and is_other else replace(earlier[-1], power_mode=None)
    return _bench(
        times,
        {"inference": times},
        batch or (record.model.batch if record.model else 1),
        record,
        on,
    )


def _bench(
    latency_ms: list[float],
    stages_ms: dict[str, list[float]],
    batch: int,
    record: RunRecord,
    board: Board,
) -> Bench:
    latency = percentiles(latency_ms)
    means = {
        name: float(np.mean(stages_ms[name]))
        for name in (*STAGES, *stages_ms)
        if stages_ms.get(name)
    }
    inference, throughput = stages_ms.get("inference"), 1000 * batch / latency.mean
    return Bench(
        created=now(),
        scope="inference",
        model=record.model,
        backend=record.backend or BackendInfo("trtexec", "", "cuda", "", simulated=False),
        board=board,
        deployed=record.settings.deployed,
        images=0,
        frames=len(latency_ms),
        latency_ms=latency,
        inference_ms=percentiles(inference) if inference else None,
        stages_ms={**means, "unexplained": max(latency.mean - sum(means.values()), 0)},
        first_frame_ms=latency_ms[0],
        throughput=throughput,
        by_batch=[BatchTiming(batch, latency, throughput)],
        pacing=None,
        windows=[],
        drift=None,
        sensors=Sensors(),
        process_memory_mib=0,
        gpu_memory_mib=None,
    )


def _read_system(capture: Capture) -> tuple[Board, Sensors]:
    """A Jetson's recorded files go through the code that reads them on a live one."""
    result = capture.result
    snapshots = result.timing.system if result.timing else []
    with jetson.as_recorded(files := dict(snapshots[0] if snapshots else {})):
        if not (found := jetson.find_jetson()):
            return Board(result.gpu or result.machine, result.host, result.serial), Sensors()
        sensors, readings = JetsonSensors(found, on_gpu=bool(result.gpu)), []
        for snapshot in snapshots:
            files.update(snapshot)
            readings.append(sensors.read())
    return replace(sensors.board, host=result.host), summarise_readings(readings)
