"""Timings that were taken elsewhere, such as by trtexec."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trteval.backends.base import BackendInfo
from trteval.errors import InputError
from trteval.latency.timing import STAGES, percentiles
from trteval.progress import now
from trteval.run.bench import BatchTiming, Bench, Board, Sensors, board_of, load_benches, main_bench
from trteval.run.folder import Run
from trteval.run.record import RunRecord
from trteval.system.json_files import read_json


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
    earlier = main_bench(load_benches(run))
    # The file does not record a power mode.
    on = replace(earlier.board if earlier else board_of(record), power_mode=None)
    if board and board != on.model:
        on = Board(board, "unknown")
    return recorded_bench(
        times,
        {"inference": times},
        batch or (record.model.batch if record.model else 1),
        record,
        on,
    )


def recorded_bench(
    latency_ms: list[float],
    stages_ms: dict[str, list[float]],
    batch: int,
    record: RunRecord,
    board: Board,
) -> Bench:
    """Make a timing of inference alone, from each batch's time and each of its stages'."""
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
