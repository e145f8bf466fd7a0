"""Take each candidate through its steps, reusing those that are finished, and judge it."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from trteval.acceptance import shipping, steps
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.folder import claim, remove
from trteval.acceptance.ladder import Climb, with_recipe
from trteval.acceptance.plan import Plan
from trteval.acceptance.recommend import by_precision, recommend, speed_up
from trteval.acceptance.record import LADDER, REFERENCE, Acceptance, Candidate, combine
from trteval.acceptance.rungs import Ladder, read_ladder
from trteval.causes.explanation import Explanation, explain_runs
from trteval.data.images.cache import ImageCache
from trteval.errors import InputError, describe_failure
from trteval.evaluation.finish import run_destination
from trteval.evaluation.of_model import evaluate_model
from trteval.evaluation.views import add_views
from trteval.latency.benchmark import benchmark
from trteval.progress import Progress, log, now, within
from trteval.run.bench import load_benches
from trteval.run.folder import BENCH, DATA_FILES, RECORD, VIEW_FILES, Run, data_files, load_run
from trteval.settings.evaluation import BenchSettings, EvalSettings
from trteval.settings.runtime import RunSettings
from trteval.system.children import Child
from trteval.system.files import write_atomically, writing
from trteval.system.json_files import to_json
from trteval.system.text import simulated_mark
from trteval.verdict.comparison import Comparison, compare_runs, reasons
from trteval.verdict.matched import MatchCache
from trteval.verdict.pair import pair_runs

T = TypeVar("T")


def claim_folder(plan: Plan, out: Path | None, overwrite: bool) -> AbstractContextManager[Path]:
    stored = [plan.reference.folder] if isinstance(plan.reference, Run) else []
    inputs = [plan.model, *(one.path for one in plan.candidates), *stored]
    folders = [REFERENCE, *(one.folder for one in plan.candidates)]
    folders += [LADDER] if plan.settings.optimize else []
    return claim(out, plan.key, folders, overwrite, inputs)


def run_test(trial: "Trial") -> Acceptance:
    plan, ladder = trial.plan, None
    try:
        trial.reference()
    except Exception as error:
        cause = f"The reference could not run: {_cause(error)}"
        judged = [_failed(spec, cause) for spec in plan.candidates]
    else:
        judged = []
        for spec in plan.candidates:
            try:
                if plan.settings.optimize and spec.settings.conversion.calib:
                    ladder = trial.climb(spec)
                    if not (rung := ladder.chosen):
                        continue
                    settings = with_recipe(spec.settings, rung.float_layers, ladder.tuning_images)
                    spec = replace(spec, settings=settings)
            except Exception as error:
                log.warning("%s could not run: %s", spec.name, cause := _cause(error))
                judged.append(_failed(spec, cause))
            else:
                judged.append(trial.judge(spec))
    if rounds := trial.time_in_turns(judged):
        base = next(one.name for one in by_precision(judged) if one.name in rounds)
        gains = {name: speed_up(rounds[base], ms) for name, ms in rounds.items() if name != base}
        judged = [replace(one, speed_up=gains.get(one.name)) for one in judged]
    recommended, recommendation = recommend(judged, rounds)
    if ladder and not ladder.chosen:
        recommendation = f"{ladder.outcome} {recommendation}"
    return Acceptance(
        folder=str(trial.folder),
        created=now(),
        verdict=combine([one.verdict for one in judged], plan.settings.require),
        require=plan.settings.require,
        recommended=recommended,
        recommendation=recommendation,
        backend=plan.machine.runtime + simulated_mark(any(one.simulated for one in judged)),
        board=plan.machine.board,
        model=plan.model.name,
        limits=plan.limits,
        limits_note=plan.limits_note,
        rule=plan.rule,
        candidates=judged,
        ladder=ladder,
    )


class Trial:
    """Close it when done. Its steps share the decoded images and the reference's matches."""

    def __init__(self, plan: Plan, folder: Path, progress: Progress) -> None:
        self.plan, self.folder, self.progress = plan, folder, progress
        self._stack, self._matches = ExitStack(), MatchCache()
        models = len(plan.candidates) + isinstance(plan.reference, CandidateSpec)
        self._images = self._stack.enter_context(ImageCache.temporary()) if models > 1 else None
        self._child = self._stack.enter_context(closing(Child()))

    def close(self) -> None:
        self._stack.close()

    def reference(self) -> Run:
        """A run that was given is copied in, so that the folder is complete by itself."""
        if isinstance(given := self.plan.reference, CandidateSpec):
            return self._measure(given)[0]
        remove(self.folder, [REFERENCE])
        with writing(target := self.folder / REFERENCE):
            target.mkdir()
            for name in (*data_files(given.record), BENCH, RECORD):
                if (given.folder / name).exists():
                    shutil.copyfile(given.folder / name, target / name)
        return load_run(target)

    def climb(self, spec: CandidateSpec) -> Ladder:
        """A resumed test keeps its choice, so that no second recipe meets the test set."""
        with suppress(InputError):
            return read_ladder(self.folder / LADDER)
        remove(self.folder, [spec.folder])
        plan, timing = self.plan, self._timing(spec.settings)
        climb = Climb(spec.path, spec.settings, plan.data, timing, plan.tuning, plan.max_drop)
        ladder = self._in_child(partial(Climb.run, climb), within(self.progress, "Ladder"))
        write_atomically(self.folder / LADDER, to_json(ladder))
        return ladder

    def judge(self, spec: CandidateSpec) -> Candidate:
        try:
            run, file, sha256 = self._measure(spec)
            comparison = self._compare(spec)
            shipping.describe(file, run.record, sha256, comparison.candidate.thresholds)
        except Exception as error:
            log.warning("%s could not run: %s", spec.name, cause := _cause(error))
            return _failed(spec, cause)
        assert run.record.backend
        warnings, benches = self.plan.warnings + comparison.warnings, load_benches(run)
        if comparison.views_could_settle or self.plan.settings.views:
            warnings += self.plan.views_note
        comparison = replace(comparison, rule=self.plan.rule, warnings=warnings)
        return Candidate(
            name=spec.name,
            run=spec.folder,
            backend=run.record.backend.name,
            simulated=comparison.candidate.simulated,
            verdict=comparison.verdict or "inconclusive",
            reasons=list(dict.fromkeys([*spec.faults, *reasons(comparison)])),
            precision=comparison.candidate.precision,
            int8=run.record.int8,
            delta=comparison.delta,
            latency_ms=benches[-1].latency_ms if benches else None,
            latency_scope=benches[-1].scope if benches else "frame",
            file=str(file.absolute()),
            sha256=sha256,
            comparison=comparison,
            source=str(spec.path.absolute()),
            explanation=None if comparison.verdict == "pass" else self._explain(spec, comparison),
        )

    def time_in_turns(self, candidates: Sequence[Candidate]) -> dict[str, list[float]]:
        """The latency in each round, of the candidates that ran and are not simulated."""
        real = {one.name: Path(one.file) for one in candidates if one.file and not one.simulated}
        if len(real) < 2:
            return {}
        request = self._timing(self.plan.settings.evaluation.run)
        step = partial(steps.time_in_turns, list(real.values()), self.plan.data, request)
        try:
            self._child.close()
            rounds = self._in_child(step, within(self.progress, "Candidates"))
        except Exception as error:
            log.warning("The candidates could not be timed side by side: %s", _cause(error))
            return {}
        return dict(zip(real, rounds, strict=True))

    def _compare(self, spec: CandidateSpec) -> Comparison:
        """On more views at each look, until the verdict is settled."""
        plan, progress = self.plan, within(self.progress, spec.name)
        for look in plan.looks:
            if look is not plan.looks[0]:
                log.info(
                    "%s is inconclusive so far. Going on with %d views.", spec.name, look.views
                )
            reference = self._with_views(plan.reference, look.views)
            run = self._with_views(spec, look.views)
            found = compare_runs(
                reference, run, plan.limits, plan.settings.verdict, progress, look, self._matches
            )
            if not found.views_could_settle:
                break
        return found

    def _explain(self, spec: CandidateSpec, comparison: Comparison) -> Explanation | None:
        """A failure here leaves the verdict alone."""
        model = self._model_to_rerun(spec)
        try:
            runs = load_run(self.folder / REFERENCE), load_run(self.folder / spec.folder)
            calib = spec.settings.conversion.calib
            step = partial(explain_runs, *runs, comparison, model=model, calib=calib)
            return self._in_child(step, within(self.progress, spec.name))
        except Exception as error:
            log.warning("%s could not be explained: %s", spec.name, _cause(error))
            return None

    def _model_to_rerun(self, spec: CandidateSpec) -> Path | None:
        """Only a file that was made elsewhere can want another input."""
        made = self.plan.reference
        return made.path if isinstance(made, CandidateSpec) and made.path != spec.path else None

    def _with_views(self, spec: CandidateSpec | Run, views: int) -> Run:
        if isinstance(spec, Run):
            return load_run(self.folder / REFERENCE)
        run = load_run(folder := self.folder / spec.folder)
        if run.record.settings.views >= views:
            return run
        if not (made := shipping.packed(folder)):
            raise InputError(f"{folder}: its model changed during the test. Run it again.")
        settings = replace(self._evaluation(spec), views=views)
        step = partial(add_views, made[0], self.plan.data, settings, run, cache=self._images)
        return self._in_child(step, within(self.progress, spec.name))

    def _measure(self, spec: CandidateSpec) -> tuple[Run, Path, str]:
        """Make it, then evaluate and time the very copy that ships. Gives that and its hash too."""
        folder, progress = self.folder / spec.folder, within(self.progress, spec.name)
        if not (made := shipping.packed(folder)):
            remove(self.folder, [spec.folder])
            searches = spec.settings.conversion.calib and not self.plan.settings.optimize
            tuning = self.plan.tuning if searches else None
            self._in_child(partial(steps.make, spec, tuning, folder), progress)
            made = shipping.packed(folder)
            assert made is not None
        file, sha256 = made
        try:
            timed = bool(load_benches(run := load_run(folder)))
            log.info("%s: reusing its evaluation%s", spec.name, " and timing" if timed else "")
        except InputError:
            remove(folder, [RECORD, *DATA_FILES, *VIEW_FILES, BENCH])
            settings = self._evaluation(spec)
            destination = run_destination(folder, "eval", overwrite=False)
            step = partial(
                evaluate_model, file, self.plan.data, settings, destination, cache=self._images
            )
            run, timed = self._in_child(step, progress), False
        shipping.describe(file, run.record, sha256)
        if not timed:
            request = self._timing(self._as_judged(spec, run))
            self._child.close()  # its first frame and its memory are measured
            self._in_child(partial(benchmark, file, self.plan.data, request, run), progress)
        return run, file, sha256

    def _in_child(self, step: Callable[[Progress], T], progress: Progress) -> T:
        """The next step may have the same process, unless that now holds a GPU's memory."""
        result, run = self._child.call(step, progress), self.plan.settings.evaluation.run
        if run.backend != "onnxruntime" or run.needs_gpu:
            self._child.close()
        return result

    def _as_judged(self, spec: CandidateSpec, run: Run) -> RunSettings:
        """A candidate is timed at the confidences that it is judged at, and ships with."""
        plan, pairing = self.plan, self.plan.settings.verdict.pairing
        if spec is plan.reference or not pairing.moves_conf:
            return spec.settings
        at = pair_runs(load_run(self.folder / REFERENCE), run, pairing, plan.limits)[0].points[1]
        moved = replace(spec.settings.thresholds, deploy_conf=at.conf, class_conf=at.class_conf)
        return replace(spec.settings, thresholds=moved)

    def _evaluation(self, spec: CandidateSpec) -> EvalSettings:
        run, views = spec.settings.for_prepared_file(), self.plan.looks[0].views
        settings = replace(self.plan.settings.evaluation, run=run, views=views)
        if not spec.foreign:
            return replace(settings, onnx=None)
        beside = spec.path.with_suffix(".onnx")
        return replace(settings, likely_onnx=beside if beside.exists() else self.plan.model)

    def _timing(self, run: RunSettings) -> BenchSettings:
        settings = self.plan.settings
        return BenchSettings(settings.evaluation.data, run.for_prepared_file(), settings.timing)


def _cause(error: Exception) -> str:
    """As one line. --debug shows the traceback too, with the child's."""
    log.debug("The step failed.", exc_info=error)
    return " ".join(describe_failure(error).splitlines())


def _failed(spec: CandidateSpec, cause: str) -> Candidate:
    return Candidate(
        name=spec.name,
        run=spec.folder,
        backend=spec.settings.backend,
        simulated=spec.settings.backend == "onnxruntime",
        verdict="error",
        reasons=[*spec.faults, cause],
        precision=spec.settings.conversion.precision,
        source=str(spec.path.absolute()),
    )
