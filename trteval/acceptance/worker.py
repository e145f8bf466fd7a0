"""The child process in which `accept` runs its steps, so that a crash ends only that step."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from trteval.acceptance import steps
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.measurements import Machine
from trteval.progress import Progress
from trteval.settings.runtime import RunSettings
from trteval.system.children import Child

T = TypeVar("T")


class Worker:
    """Steps share one process, unless there is a GPU: only the end of a process frees all of that.

    Close it when done.
    """

    def __init__(self) -> None:
        self._child = Child()
        self._has_gpu = False

    def probe(
        self,
        model: Path,
        settings: RunSettings,
        candidates: Sequence[CandidateSpec],
        progress: Progress,
    ) -> Machine:
        """Find the runtime and the board. Call it before any other step."""
        step = partial(steps.probe, model, settings, candidates)
        machine, self._has_gpu = self._child.call(step, progress)
        self._free_the_gpu()
        return machine

    def run(self, step: Callable[[Progress], T], progress: Progress) -> T:
        result = self._child.call(step, progress)
        self._free_the_gpu()
        return result

    def time(self, step: Callable[[Progress], T], progress: Progress) -> T:
        """Run a timing. It gets a fresh process, since its first frame and its memory count."""
        self._child.close()
        return self.run(step, progress)

    def close(self) -> None:
        self._child.close()

    def _free_the_gpu(self) -> None:
        if self._has_gpu:
            self._child.close()
