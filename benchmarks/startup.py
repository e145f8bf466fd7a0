"""`trteval --help` against importing click, in alternating fresh processes."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

COMMANDS = (
    [sys.executable, "-c", "import click"],
    [Path(sys.executable).with_name("trteval"), "--help"],
)


def milliseconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


rounds = [list(map(milliseconds, COMMANDS)) for _ in range(40)]
bare, ours = map(statistics.median, zip(*rounds, strict=True))
print(f"import click: {bare:.0f} ms; trteval --help: {ours:.0f} ms, {ours / bare:.2f} times")
