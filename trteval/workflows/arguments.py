"""Resolve the keyword arguments that several verbs share into settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from trteval.data.names import read_names
from trteval.settings.conversion import Sampling
from trteval.settings.data import DataSettings
from trteval.settings.evaluation import EvalSettings
from trteval.settings.nms import Thresholds
from trteval.settings.option import given_flags, resolve
from trteval.settings.runtime import RunSettings
from trteval.system.files import PathLike

Keywords: TypeAlias = Mapping[str, Any]


def require_known(options: Keywords, kind: type) -> None:
    if unknown := sorted(options.keys() - kind.__annotations__.keys()):
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def data_settings(options: Keywords, **settled: Any) -> DataSettings:
    names = read_names(Path(file)) if (file := options.get("names")) else None
    images = optional_path(options.get("images") or None)
    return resolve(DataSettings, options, names=names, images=images, **settled)


def run_settings(options: Keywords, **settled: Any) -> RunSettings:
    thresholds = resolve(Thresholds, options, given=tuple(given_flags(Thresholds, options)))
    return resolve(RunSettings, options, thresholds=thresholds, **settled)


def eval_settings(options: Keywords, **settled: Any) -> EvalSettings:
    """`settled` are fields of `RunSettings`."""
    run = run_settings(options, **settled)
    return resolve(EvalSettings, options, run=run, data=data_settings(options, need_labels=False))


def sampling_settings(options: Keywords) -> Sampling:
    return resolve(Sampling, options, given=tuple(given_flags(Sampling, options)))
