"""How the cores are shared between decoding and the model."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import trteval
from tests.support.datasets import picture
from trteval.data.images import batches
from trteval.data.images.letterbox import Size
from trteval.model.session import Session
from trteval.synthetic import MODEL_PATH
from trteval.system.children import usable_cores


@pytest.mark.parametrize("batch", [1, 7, 64])
def test_every_core_of_a_large_machine_decodes(batch, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    together, load = threading.Barrier(96, timeout=60), batches._paint
    monkeypatch.setattr(batches, "_paint", lambda *job: (together.wait(), load(*job))[1])
    loaded = batches.load_batches([picture("a.png")] * 96, Size(8, 8), batch, usable_cores())
    assert sum(len(one.images) for one in loaded) == 96


def test_decoding_waits_for_a_slow_model(monkeypatch):
    jobs, submit = [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *a: (jobs.append(a), submit(*a))[1])
    with closing(batches.load_batches([picture("a.png")] * 100, Size(8, 8), 1, 2)) as loaded:
        next(loaded)
        assert len(jobs) == 5


@pytest.mark.parametrize(
    ("verb", "options", "lanes"),
    [
        ("evaluate", {"plots": False}, 2),
        ("evaluate", {"plots": False, "threads": 2}, 1),
        ("bench", {"frames": 8, "warmup": 0}, 1),
    ],
)
def test_only_an_evaluation_runs_two_images_at_once(verb, options, lanes, shapes, monkeypatch):
    threads, run, second = set(), Session.run, threading.Event()

    def noted(*arguments):
        if (thread := threading.current_thread()) is not threading.main_thread():
            threads.add(thread)
            if len(threads) < lanes:
                assert second.wait(60)
            second.set()
        return run(*arguments)

    monkeypatch.setattr(Session, "run", noted)
    getattr(trteval, verb)(MODEL_PATH, shapes, device="cpu", **options)
    assert len(threads) == lanes
