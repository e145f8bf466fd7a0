"""Take a finished test's runs as they are, so that other limits can judge them on any machine."""

from dataclasses import replace
from pathlib import Path

from trteval.acceptance.baseline import Release
from trteval.acceptance.candidates import CandidateSpec
from trteval.acceptance.measurements import Machine, Measured, Measurements
from trteval.acceptance.record import BASELINE, REFERENCE, Acceptance, Candidate
from trteval.acceptance.shipping import require_tested_file
from trteval.acceptance.terms import Terms, terms_on
from trteval.errors import InputError
from trteval.run.folder import Run, load_data, load_run
from trteval.settings.conversion import ConversionSettings
from trteval.settings.runtime import RunSettings
from trteval.settings.verdict import VIEWS_CAP, VerdictSettings
from trteval.system.text import file_name, simulated_mark
from trteval.verdict.comparable import Setup
from trteval.verdict.limits_file import choose_limits
from trteval.verdict.pairing import pair_runs
from trteval.verdict.regression import Baseline


def stored_runs(test: Acceptance) -> list[Run]:
    """Open the reference's run, and that of each candidate that was judged."""
    names = [file_name(one.run) for one in test.candidates if one.comparison]
    if not names:
        raise InputError(f"{test.folder}: no candidate ran in it. Run the test again.")
    return [load_run(Path(test.folder, name)) for name in (REFERENCE, *names)]


def reopen(
    test: Acceptance, settings: VerdictSettings, release: Release | None
) -> tuple[Measurements, Terms]:
    """Settle new terms. All that could refuse them does so here, before any file changes."""
    folder = Path(test.folder)
    reference, *runs = stored_runs(test)
    limits = choose_limits(settings, otherwise=test.limits)
    for run in runs:
        require_tested_file(run.folder)
        pair_runs(reference, run, settings.pairing, limits)[0].view(0)
    data = load_data(runs[0])
    most_views = max(test.looks[-1].views if test.looks else VIEWS_CAP, settings.views or 1)
    terms = terms_on(data.dataset, settings, limits, most_views, bool(release or test.baseline))
    baseline = None
    if release:
        release = release.fitted_to(Setup.of(runs[0], data))
        release.require_its_run("Run the whole test again with it, to have its file run.")
        release.copy_into(folder)
        baseline = release.in_test(folder)
    elif earlier := test.baseline:
        run = load_run(folder / BASELINE)
        baseline = Baseline(run, earlier.source, earlier.file.thresholds, earlier.own_change)
    machine = Machine(test.backend.removesuffix(simulated_mark(True)), test.board)
    candidates = list(map(_as_measured, test.candidates))
    measured = Measurements(folder, machine, candidates, test.ladder, None, baseline)
    return measured, replace(terms, model=test.model, require=test.require)


def _as_measured(candidate: Candidate) -> Measured:
    conversion = ConversionSettings(precision=candidate.precision)
    spec = CandidateSpec(
        candidate.name,
        file_name(candidate.run),
        Path(candidate.source),
        candidate.sha256 or "",
        RunSettings(conversion=conversion, backend=candidate.backend.removesuffix("-rtx")),
    )
    error = None if candidate.comparison else " ".join(candidate.reasons)
    departure = candidate.explanation.departure if candidate.explanation else None
    return Measured(spec, error, candidate.rounds, departure)
