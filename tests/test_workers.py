import math
import os
import signal
import sys
import time
from contextlib import closing

import psutil
import pytest

from tests.support.datasets import write
from trteval.errors import TrtevalError
from trteval.workers import Workers


@pytest.fixture
def workers():
    with closing(Workers()) as pool:
        yield pool


def test_results_and_errors_come_back_whatever_is_printed(workers):
    assert workers.submit(print, "noise").result() is None
    assert [job.result() for job in [workers.submit(math.isqrt, n) for n in (4, 9)]] == [2, 3]
    with pytest.raises(ValueError, match="nonnegative"):
        workers.submit(math.isqrt, -1).result()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and niceness")
def test_a_worker_yields_the_cpu_and_its_death_is_an_error(workers):
    assert workers.submit(os.nice, 0).result() == min(os.nice(0) + 10, 19)
    with pytest.raises(TrtevalError, match="lack of memory"):
        workers.submit(signal.raise_signal, signal.SIGKILL).result()


def test_closing_ends_running_work(workers):
    process = psutil.Process(workers.submit(os.getpid).result())
    jobs = [workers.submit(time.sleep, 3600) for _ in range(5)]
    workers.close()
    assert all(job.done() for job in jobs) and not process.is_running()


def test_the_users_folder_is_not_searched_for_modules(workers, monkeypatch):
    monkeypatch.setattr(sys, "path", list(filter(os.path.isabs, sys.path)))
    write("pickle.py", "raise SystemExit(5)")
    assert workers.submit(math.isqrt, 4).result() == 2
