"""A capture's times and its recorded sensors, as an ordinary timing."""

from dataclasses import replace

import numpy as np

from trteval.board.capture_format import Capture
from trteval.errors import InputError
from trteval.latency.monitor import summarise_readings
from trteval.latency.recorded import recorded_bench
from trteval.latency.sensors import JetsonSensors
from trteval.run.bench import Bench, Board, Sensors
from trteval.run.record import RunRecord
from trteval.settings.nms import DEPLOYED
from trteval.system import jetson


def captured_board(capture: Capture) -> Board:
    return _read_system(capture)[0]


def captured_bench(capture: Capture, record: RunRecord) -> Bench:
    times = capture.result.timing
    pack = capture.pack
    board, sensors = _read_system(capture)
    assert times and record.model and record.backend
    if not (times.latency_ms and np.min(times.latency_ms) > 0):
        raise InputError(
            f"{capture.folder}: the latencies of {capture.model.title} must be above 0."
        )
    timed = recorded_bench(times.latency_ms, times.stages_ms, record.model.batch, record, board)
    return replace(
        timed,
        created=capture.result.created,
        scope="frame" if "nms" in times.stages_ms else "no-nms",
        deployed=replace(
            DEPLOYED, conf=pack.timed_conf, iou=pack.timed_iou, max_det=pack.timed_max_det
        ),
        images=times.images,
        first_frame_ms=times.first_ms,
        sensors=sensors,
    )


def _read_system(capture: Capture) -> tuple[Board, Sensors]:
    """Read a Jetson's recorded files, with the code that reads them on a live one."""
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
