"""Run one step in a child process, so that a crash ends that step and no other.

The child sends a line of JSON for each thing that it has to say. What its libraries print is shown
only if it crashes.
"""

import json
import logging
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from trteval.children import child_command, child_environment, how_it_ended, take_stdout
from trteval.errors import DeviceError, InputError, TrtevalError
from trteval.json_files import to_json
from trteval.progress import Progress

log = logging.getLogger("trteval")
_STEPS = "trteval.workflows.gate.steps"
_GRACE_S = 20
_LINES_SHOWN = 3


def run_step(step: str, job: object, progress: Progress, cwd: Path | None = None) -> Any:
    """Returns the step's result as plain JSON values, or raises what it raised."""
    outcome: list[Any] = []
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            child_command(_STEPS, step),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=printed,
            env=child_environment(),
            cwd=cwd,
            start_new_session=True,  # so that it hears of a Ctrl-C once, from us
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(to_json(job))
            for line in child.stdout:
                if not line.endswith(b"\n"):
                    break
                kind, *content = json.loads(line)
                if kind == "progress":
                    progress(*content)
                elif kind == "log":
                    log.log(content[0], "%s", content[1])
                else:
                    outcome = [kind, *content]
            child.wait()
        except BaseException:
            _stop(child)
            raise
        printed.seek(0)
        own_words = printed.read().decode(errors="replace").partition("Fatal Python error")[0]
    if outcome and outcome[0] != "result":
        raise (InputError if outcome[0] == InputError.__name__ else DeviceError)(outcome[1])
    if child.returncode or not outcome:
        ending = f"The process for the step '{step}' {how_it_ended(child.returncode)}."
        raise DeviceError("\n".join([ending, *own_words.strip().splitlines()[-_LINES_SHOWN:]]))
    return outcome[1]


def serve(steps: Mapping[str, Callable[[Any, Progress], object]], job_type: type) -> None:
    """The child's side."""
    channel = take_stdout()
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def send(*message: object) -> None:
        channel.write(json.dumps(message).encode() + b"\n")
        channel.flush()

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("log", record.levelno, record.getMessage())

    log.setLevel(logging.INFO)
    log.addHandler(Relay())
    job: Any = msgspec.json.decode(sys.stdin.buffer.read(), type=job_type)
    try:
        result = steps[sys.argv[1]](job, lambda *state: send("progress", *state))
        send("result", msgspec.to_builtins(result))
    except TrtevalError as error:
        send(type(error).__name__, str(error))
    except Exception as error:
        send("unexpected", f"unexpected {type(error).__name__}: {error}")


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """Give it time to remove what is half written, and to end its own children."""
    child.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
    try:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_S)
    finally:
        child.kill()
