"""What it takes to run one of trteval's modules in a child process, which may crash."""

import os
import signal
import sys
from typing import BinaryIO

# As `-m`, but the working folder, which holds the user's files, is not searched for modules.
_RUN = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def child_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-u", "-X", "faulthandler", "-c", _RUN, module, *arguments]


def child_environment() -> dict[str, str]:
    """In which it imports the same packages as this process."""
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return {**os.environ, "PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8:replace"}


def take_stdout() -> BinaryIO:
    """In the child: keep the pipe to the parent, and send whatever is printed to stderr."""
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return channel


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"stopped with exit code {status}"
    name = signal.Signals(-status).name
    return (
        "was killed, most likely for lack of memory" if name == "SIGKILL" else f"crashed ({name})"
    )
