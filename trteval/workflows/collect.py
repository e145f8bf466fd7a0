"""`trteval collect`."""

from functools import partial
from pathlib import Path

from typing_extensions import Unpack

from trteval.acceptance.baseline import read_release
from trteval.acceptance.folder import claim, keep_the_earlier_record
from trteval.acceptance.judging import judge_test, judges_alike
from trteval.acceptance.record import Acceptance
from trteval.board.capture_format import read_captures
from trteval.board.collecting import collect_run, collect_test, read_test
from trteval.board.pack_format import Pack, read_pack
from trteval.errors import InputError
from trteval.evaluation.finish import run_destination
from trteval.progress import Progress, silent
from trteval.run.folder import Run, load_run
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import EvalSettings
from trteval.settings.option import given_flags, resolve, values_of
from trteval.settings.verdict import AcceptSettings, VerdictSettings
from trteval.system.files import PathLike
from trteval.verdict.judge import Judge
from trteval.workflows.accept import sign_off
from trteval.workflows.arguments import FOR_A_TEST, Keywords, optional_path, run_settings
from trteval.workflows.keywords import CollectOptions
from trteval.workflows.verb import verb


@verb
def collect(
    folder: PathLike,
    *,
    reference: Run | PathLike | None = None,
    baseline: PathLike | None = None,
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
    progress("Loading", 0, 0)
    pack = read_pack(Path(folder))
    captures = read_captures(Path(folder), pack)
    verdict = resolve(VerdictSettings, options)
    has_limits = verdict.limits is not None or verdict.max_drop is not None
    if not (pack.models[1:] or reference or baseline or has_limits):
        if flags := given_flags(VerdictSettings, {**options, "slice_by": None}):
            raise InputError(f"{flags[0]} is for a verdict. Add --max-drop or --limits.")
        destination = run_destination(optional_path(out), "eval", overwrite)
        return collect_run(captures[0], _evaluation(pack, options), destination, progress)

    evaluation = _evaluation(pack, {**options, **FOR_A_TEST})
    settings = resolve(AcceptSettings, options, evaluation=evaluation, int8=ConversionSettings())
    stored = None if reference is None else load_run(reference)
    release = None if baseline is None else read_release(Path(baseline))
    test = read_test(captures, settings, stored, release)
    names = [one.spec.folder for one in test.candidates]
    needed = [Path(folder), *([stored.folder] if stored else [])]
    needed += [release.file.path] if release else []
    inputs = {
        "the pack": pack,
        "the capture": [one.result for one in captures],
        "--reference": stored and stored.record.files,
        **{option.flag: value for option, value in values_of(test.evaluation)},
    }
    is_repeated = partial(judges_alike, test.terms)
    with claim(optional_path(out), inputs, names, overwrite, needed, is_repeated) as claimed:
        keep_the_earlier_record(claimed.folder)  # before its candidates' folders are made again
        measured = collect_test(test, claimed.folder, progress)
        result = judge_test(measured, test.terms, Judge(test.terms.criteria), progress)
        return sign_off(result, title, progress)


def _evaluation(pack: Pack, options: Keywords) -> EvalSettings:
    """Take the input and the classes from the pack, and NMS and scoring from the options."""
    home = pack.home
    run = run_settings(options, device="cpu", imgsz=home.imgsz, preprocessing=home.preprocessing)
    data = DataSettings(
        names=home.names, class_map=home.class_map, preprocessing=home.preprocessing
    )
    return resolve(EvalSettings, options, run=run, data=data, views=len(pack.views))
