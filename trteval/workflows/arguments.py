"""Resolve the keyword arguments that several verbs share into settings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from trteval.data.names import read_names
from trteval.settings.conversion import ConversionSettings, Sampling
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import EvalSettings
from trteval.settings.nms import Thresholds
from trteval.settings.option import given_flags, resolve, words
from trteval.settings.runtime import RunSettings
from trteval.settings.verdict import AcceptSettings
from trteval.system.files import PathLike

Keywords: TypeAlias = Mapping[str, Any]
FOR_A_TEST = {"plots": False, "slice_by": None}  # its report shows these, and its runs need not


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def data_settings(options: Keywords, **settled: Any) -> DataSettings:
    names = read_names(Path(file)) if (file := options.get("names")) else None
    images = optional_path(options.get("images") or None)
    return resolve(DataSettings, options, names=names, images=images, **settled)


def threshold_settings(options: Keywords) -> Thresholds:
    return resolve(Thresholds, options, given=tuple(given_flags(Thresholds, options)))


def run_settings(options: Keywords, **settled: Any) -> RunSettings:
    return resolve(RunSettings, options, thresholds=threshold_settings(options), **settled)


def eval_settings(options: Keywords, **settled: Any) -> EvalSettings:
    """`settled` are fields of `RunSettings`."""
    run = run_settings(options, **settled)
    return resolve(EvalSettings, options, run=run, data=data_settings(options, need_labels=False))


def sampling_settings(options: Keywords) -> Sampling:
    given = tuple(given_flags(Sampling, options))
    return resolve(Sampling, options, given=given, classes=words(options.get("classes", ())))


def accept_settings(options: Keywords, workdir: Path) -> AcceptSettings:
    evaluation = eval_settings(
        {**options, **FOR_A_TEST}, conversion=ConversionSettings(), workdir=workdir
    )
    # Here --seed is the bootstrap's, and must not change the INT8 that is tested.
    sampling = sampling_settings({**options, "seed": None})
    sampling = replace(sampling, seed=options.get("calib_seed") or 0)
    int8 = resolve(ConversionSettings, options, precision="int8", sampling=sampling)
    return resolve(AcceptSettings, options, evaluation=evaluation, int8=int8)
