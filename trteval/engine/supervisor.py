"""Run the builder in a child process, since builders crash and run out of memory."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trteval.children import child_command, child_environment, how_it_ended
from trteval.cuda.gpus import Gpu
from trteval.engine import builder
from trteval.engine.builder import Job, Outcome
from trteval.engine.versions import is_out_of_memory
from trteval.errors import DeviceError, InputError
from trteval.files import writing
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Progress

_TASKS = {builder.PROGRESS: "Building the engine", builder.CALIBRATING: "Calibrating"}
_LESS_MEMORY = "Try a smaller --workspace, --batch or --opt-level, or stop other programs."


@dataclass(frozen=True, eq=False)
class Built:
    plan: bytes
    timing_cache: bytes
    calibration_cache: bytes
    outcome: Outcome


def run_builder(
    model: OnnxFile, job: Job, gpu: Gpu | None, timing_cache: bytes, log: Path, progress: Progress
) -> Built:
    """The child works in a temporary folder, so only the log remains of a build that fails."""
    with tempfile.TemporaryDirectory(prefix="trteval-build-") as name:
        folder = Path(name)
        with writing(folder):
            (folder / builder.JOB).write_bytes(msgspec.json.encode(job))
            (folder / builder.MODEL).write_bytes(model.proto.SerializeToString())
            (folder / builder.TIMING_CACHE).write_bytes(timing_cache)
            (folder / builder.CALIBRATION_CACHE).touch()
        status, last_line = _run_child(folder, gpu, log, progress)

        see_log = f"The log is in {log}."
        if status or not (folder / builder.OUTCOME).exists():
            raise DeviceError(f"{model.path}: {_crash(status, last_line)} {see_log}")
        outcome = msgspec.json.decode((folder / builder.OUTCOME).read_bytes(), type=Outcome)
        if outcome.error and is_out_of_memory(outcome.error):
            raise DeviceError(
                f"{model.path}: {outcome.error}\nThe GPU is out of memory. {_LESS_MEMORY} {see_log}"
            )
        if outcome.error:
            kind = DeviceError if outcome.device_error else InputError
            raise kind(f"{model.path}: {outcome.error}\n{see_log}")
        names = (builder.ENGINE, builder.TIMING_CACHE, builder.CALIBRATION_CACHE)
        plan, timings, ranges = ((folder / name).read_bytes() for name in names)
        return Built(plan, timings, ranges, outcome)


def _run_child(folder: Path, gpu: Gpu | None, log: Path, progress: Progress) -> tuple[int, str]:
    """Returns the exit status, and the last line that it logged."""
    command, environment = child_command(builder.__name__, str(folder)), child_environment()
    if gpu and gpu.index:  # TensorRT builds on the first GPU that it sees
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = (
            visible.split(",")[gpu.index].strip() if visible else str(gpu.index)
        )
    with writing(log):
        log.parent.mkdir(parents=True, exist_ok=True)
        lines = log.open("wb", buffering=0)
    progress(_TASKS[builder.PROGRESS], 0, 0)
    last_line = b""
    with (
        lines,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
        ) as child,
    ):
        assert child.stdout is not None
        try:
            for line in child.stdout:
                steps = re.fullmatch(rb"(@[a-z]+) (\d+) (\d+)\s*", line)
                if steps and (task := _TASKS.get(steps[1].decode())):
                    progress(task, int(steps[2]), int(steps[3]))
                else:
                    lines.write(line)
                    last_line = line.strip() or last_line
        except BaseException:
            child.kill()
            raise
    return child.returncode, last_line.decode(errors="replace")


def _crash(status: int, last_line: str) -> str:
    ending = f"the builder {how_it_ended(status)}"
    if status >= 0:
        return f"{ending}: {last_line}"
    advice = _LESS_MEMORY if "memory" in ending else "Try another --opt-level or TensorRT version."
    return f"{ending}. {advice}"
