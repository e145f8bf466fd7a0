import logging
import math
import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support import in_children
from tests.support.datasets import write
from trteval import InputError
from trteval.progress import silent
from trteval.system.children import Children, CrashError, call_in_child

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and niceness")


@pytest.fixture
def workers():
    with closing(Children.workers(jobs=2)) as pool:
        yield pool


def run(workers, *call):
    return workers.result(workers.submit(*call))


def test_results_and_errors_come_back_whatever_is_printed(workers, capfd):
    assert run(workers, print, "noise") is None and "noise" not in capfd.readouterr().out
    assert run(workers, math.isqrt, 9) == 3
    with pytest.raises(ValueError, match="nonnegative"):
        run(workers, math.isqrt, -1)


def test_progress_warnings_and_the_traceback_reach_the_parent(caplog):
    steps = []
    with (
        caplog.at_level(logging.INFO, "trteval"),
        pytest.raises(InputError, match=r"m\.onnx") as info,
    ):
        call_in_child(in_children.warn_and_fail, lambda *step: steps.append(step))
    assert steps == [("Working", 1, 2)]
    assert [(one.levelname, one.message) for one in caplog.records] == [("WARNING", "careful")]
    assert "in warn_and_fail" in "".join(traceback.format_exception(info.value))


@posix_only
def test_a_crash_is_named_with_the_last_output():
    with pytest.raises(CrashError, match=r"(?s)SIGABRT.*last words$"):
        call_in_child(in_children.crash, silent)


@posix_only
def test_a_worker_yields_the_cpu_and_its_death_is_an_error(workers):
    assert run(workers, os.nice, 0) == min(os.nice(0) + 10, 19)
    with pytest.raises(CrashError, match="memory"):
        run(workers, signal.raise_signal, signal.SIGKILL)


def test_closing_ends_running_work(workers):
    process = psutil.Process(run(workers, os.getpid))
    jobs = [workers.submit(time.sleep, 3600) for _ in range(5)]
    workers.close()
    assert all(job.done() for job in jobs) and not process.is_running()


def test_an_interrupted_call_may_clean_up():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call_in_child(partial(in_children.work_until_stopped, Path("partial")), interrupt)
    assert not Path("partial").exists() and in_children.running() == []


@posix_only
def test_a_child_cleans_up_and_ends_when_its_parent_is_killed():
    code = """import functools, pathlib
from tests.support.in_children import work_until_stopped
from trteval.system.children import call_in_child
call = functools.partial(work_until_stopped, pathlib.Path("partial"))
call_in_child(call, lambda _, pid, __: print(pid, flush=True))"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.05)
    assert not Path("partial").exists()


def test_the_users_folder_is_not_searched_for_modules():
    for name in ("pickle", "signal", "argparse"):
        write(f"{name}.py", "raise SystemExit(5)")
    with closing(Children.workers(jobs=2)) as workers:
        assert run(workers, os.getcwd) == os.getcwd()
