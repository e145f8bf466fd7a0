"""Make, evaluate and time one model in its own folder, and reuse the steps that are finished."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from trteval.acceptance import shipping, steps
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.folder import remove
from trteval.acceptance.worker import Worker
from trteval.data.dataset import Dataset
from trteval.data.images.cache import ImageCache
from trteval.errors import InputError
from trteval.progress import Progress, log, within
from trteval.quantization.search import Tuning
from trteval.run.bench import load_benches
from trteval.run.folder import RUN_FILES, Run, load_run
from trteval.settings.evaluation import BenchSettings, EvalSettings, Timing
from trteval.settings.runtime import RunSettings


@dataclass(frozen=True, kw_only=True)
class Measurer:
    """Each model gets a subfolder of `folder`. What is evaluated and timed is the copy in that."""

    folder: Path
    dataset: Dataset
    evaluation: EvalSettings
    worker: Worker
    images: ImageCache | None
    progress: Progress

    def make(self, spec: CandidateSpec, tuning: Tuning | None = None) -> None:
        home = self.folder / spec.folder
        if not shipping.tested_file(home):
            remove(self.folder, [spec.folder])
            self.worker.run(partial(steps.make, spec, tuning, home), self._progress(spec))

    def evaluated(self, spec: CandidateSpec, views: int) -> Run:
        """Give its run. A new one gets `views`."""
        home = self.folder / spec.folder
        file = self.tested_file(spec)
        with suppress(InputError):
            run = load_run(home)
            timing = " and timing" if load_benches(run) else ""
            log.info("%s: reusing its evaluation%s", spec.name, timing)
            return run
        remove(home, list(RUN_FILES))
        settings = self._settings(spec, views)
        step = partial(steps.evaluate, file, self.dataset, settings, home, self.images)
        return self.worker.run(step, self._progress(spec))

    def with_views(self, spec: CandidateSpec, views: int) -> Run:
        run = load_run(self.folder / spec.folder)
        if run.record.settings.views >= views:
            return run
        file = self.tested_file(spec)
        settings = self._settings(spec, views)
        step = partial(steps.add_views, file, self.dataset, settings, run, self.images)
        return self.worker.run(step, self._progress(spec))

    def time(self, spec: CandidateSpec, run: Run, timing: Timing) -> None:
        request = self.bench_settings(spec.settings, timing)
        step = partial(steps.time_alone, self.tested_file(spec), self.dataset.paths, request, run)
        self.worker.time(step, self._progress(spec))

    def tested_file(self, spec: CandidateSpec) -> Path:
        return shipping.require_tested_file(self.folder / spec.folder).path

    def bench_settings(self, run: RunSettings, timing: Timing) -> BenchSettings:
        return BenchSettings(self.evaluation.data, run.for_prepared_file(), timing)

    def _settings(self, spec: CandidateSpec, views: int) -> EvalSettings:
        return replace(
            self.evaluation,
            run=spec.settings.for_prepared_file(),
            views=views,
            onnx=self.evaluation.onnx if spec.foreign else None,
            likely_onnx=spec.likely_onnx,
            tries_other_inputs=spec.stands_alone,
        )

    def _progress(self, spec: CandidateSpec) -> Progress:
        return within(self.progress, spec.name)
