"""`trteval collect`."""

from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.collecting import CollectedPlan, CollectedTrial, collect_run
from trteval.acceptance.record import Acceptance
from trteval.acceptance.trial import claim_folder
from trteval.capture.pack import read_pack
from trteval.capture.result import read_capture
from trteval.errors import InputError
from trteval.evaluation.finish import run_destination
from trteval.progress import Progress, silent
from trteval.run.folder import Run, load_run
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import EvalSettings
from trteval.settings.option import given_flags, resolve
from trteval.settings.verdict import AcceptSettings, VerdictSettings
from trteval.system.files import PathLike
from trteval.workflows.accept import sign_off
from trteval.workflows.arguments import optional_path, require_known, run_settings
from trteval.workflows.keywords import CollectOptions


def collect(
    folder: PathLike,
    *,
    reference: Run | PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    title: str | None = None,
    progress: Progress = silent,
    **options: Unpack[CollectOptions],
) -> Run | Acceptance:
    """Score what `capture.py` wrote into a folder from `pack`.

    One model with no limits gives a `Run`, as `evaluate` does. Candidates, limits or a reference
    give an `Acceptance`, as `accept` does. The arguments are the options of `trteval collect`.
    Raises `TrtevalError` when it cannot run.
    """
    require_known(options, CollectOptions)
    progress("Loading", 0, 0)
    home = (pack := read_pack(Path(folder))).home
    captures = [read_capture(Path(folder), pack, model) for model in pack.models]
    verdict = resolve(VerdictSettings, options)
    is_judged = pack.models[1:] or reference or (verdict.limits, verdict.max_drop) != (None, None)
    run = run_settings(options, device="cpu", imgsz=home.imgsz, preprocessing=home.preprocessing)
    data = DataSettings(
        names=home.names, class_map=home.class_map, preprocessing=home.preprocessing
    )
    scoring = {**options, "plots": False} if is_judged else options
    evaluation = resolve(EvalSettings, scoring, run=run, data=data, views=len(pack.views))
    if not is_judged:
        if flags := given_flags(VerdictSettings, options):
            raise InputError(f"{flags[0]} is for a verdict. Add --max-drop or --limits.")
        destination = run_destination(optional_path(out), "eval", overwrite)
        return collect_run(captures[0], evaluation, destination, progress)
    settings = resolve(AcceptSettings, options, evaluation=evaluation, int8=ConversionSettings())
    plan = CollectedPlan(
        captures, settings, None if reference is None else load_run(reference), progress
    )
    with claim_folder(plan, optional_path(out), overwrite) as claimed:
        return sign_off(CollectedTrial(plan, claimed, progress), title)
