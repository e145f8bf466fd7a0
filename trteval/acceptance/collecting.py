"""Turn a board's captures into a run, or into an acceptance test whose steps are done already."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trteval.acceptance import shipping
from trteval.acceptance.candidates import CandidateSpec, reference_spec
from trteval.acceptance.folder import remove
from trteval.acceptance.plan import Plan
from trteval.acceptance.record import Candidate
from trteval.acceptance.steps import ROUNDS, Machine
from trteval.acceptance.trial import Trial
from trteval.capture.replay import Packed
from trteval.capture.result import Capture
from trteval.data.dataset import Dataset
from trteval.engine.file import read_engine
from trteval.errors import DeviceError
from trteval.evaluation.finish import run_destination
from trteval.evaluation.of_model import evaluate_model
from trteval.latency.recorded import captured_bench, captured_board
from trteval.model.onnx_file import load_onnx
from trteval.progress import Progress, within
from trteval.run.bench import add_bench
from trteval.run.destination import Destination
from trteval.run.folder import Run
from trteval.runtime.models import ModelFile, warn_of_faults
from trteval.settings.evaluation import EvalSettings
from trteval.settings.verdict import AcceptSettings
from trteval.verdict.limits import Limits


def collect_run(
    capture: Capture,
    settings: EvalSettings,
    destination: Destination,
    progress: Progress,
    as_source: bool = True,
) -> Run:
    """With its timing."""
    if capture.result.error:
        raise DeviceError(
            f"On the board, {capture.model.title} could not run: {capture.result.error}"
        )
    packed, graph = (
        Packed(capture.folder, capture.pack, capture, as_source),
        capture.model.graph.path_in(capture.folder),
    )
    run = evaluate_model(graph, capture.folder, settings, destination, progress, packed)
    if capture.result.timing:
        add_bench(run, captured_bench(capture, run.record))
    return run


class CollectedPlan(Plan):
    """A model that was packed alone is judged against a `stored` run, or its graph on this CPU."""

    def __init__(
        self,
        captures: Sequence[Capture],
        given: AcceptSettings,
        stored: Run | None,
        progress: Progress,
    ) -> None:
        first = captures[0]
        self.captures = {one.model.name: one for one in captures}
        self.packed = Packed(first.folder, first.pack, None, as_source=bool(stored or captures[1:]))
        self.most_views = len(first.pack.views)
        super().__init__(
            first.model.graph.path_in(first.folder), first.folder, given, stored, progress
        )

    def _with_backend(self, settings: AcceptSettings, limits: Limits) -> AcceptSettings:
        return settings

    def _models(
        self, model: ModelFile, stored: Run | None
    ) -> tuple[CandidateSpec | Run, list[CandidateSpec]]:
        run, specs = self.settings.evaluation.run, []
        for one in self.captures.values():
            graph = load_onnx(one.model.graph.path_in(one.folder))
            specs.append(
                CandidateSpec(
                    one.model.title,
                    one.model.name,
                    graph.path,
                    graph.sha256,
                    run,
                    warn_of_faults(graph),
                )
            )
        if specs[1:]:
            return stored or specs[0], specs[1:]
        return stored or reference_spec(model, run), specs

    def _images(self) -> tuple[Dataset, list[str | None]]:
        return self.packed.dataset(), [*self.packed.sha256s]

    def _machine(self, progress: Progress) -> Machine:
        *_, last = sorted(self.captures.values(), key=lambda one: bool(one.result.timing))
        return Machine(
            f"{last.result.backend} {last.result.backend_version}".strip(), captured_board(last)
        )


class CollectedTrial(Trial):
    plan: CollectedPlan

    def time_in_turns(self, candidates: Sequence[Candidate]) -> dict[str, list[float]]:
        """A small board holds one engine at a time, so a round is a part of each one's frames."""
        timings = {
            one.name: self.plan.captures[one.run].result.timing
            for one in candidates
            if one.file and not one.simulated
        }
        return {
            name: [
                float(np.median(part))
                for part in np.array_split(times.latency_ms, min(ROUNDS, len(times.latency_ms)))
            ]
            for name, times in timings.items()
            if times and len(timings) > 1
        }

    def _measure(self, spec: CandidateSpec) -> tuple[Run, Path, str]:
        plan, folder, progress = (
            self.plan,
            self.folder / spec.folder,
            within(self.progress, spec.name),
        )
        capture, settings = (
            plan.captures.get(spec.folder),
            replace(plan.settings.evaluation, views=plan.most_views, run=spec.settings),
        )
        remove(self.folder, [spec.folder])
        destination = run_destination(folder, "eval", overwrite=False)
        if capture:
            run = collect_run(capture, settings, destination, progress, plan.packed.as_source)
        else:
            run = evaluate_model(spec.path, plan.data, settings, destination, progress, plan.packed)
        engine = read_engine(capture.engine) if capture and capture.engine else None
        assert run.record.model
        shipping.pack(folder, spec.path.stem, engine, load_onnx(Path(run.record.model.path)))
        made = shipping.packed(folder)
        assert made
        shipping.describe(made[0], run.record, made[1])
        return run, *made

    def _model_to_rerun(self, spec: CandidateSpec) -> Path | None:
        return None  # the pack prepared every input
