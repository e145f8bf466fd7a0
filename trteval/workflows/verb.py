"""What every verb's function does with its keywords before it starts."""

import difflib
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, get_args

from trteval.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """List a verb's arguments, with the keys of the TypedDict that its `**options` unpacks."""
    names: list[str] = []
    for one in inspect.signature(function).parameters.values():
        is_options = one.kind == one.VAR_KEYWORD
        names += get_args(one.annotation)[0].__annotations__ if is_options else [one.name]
    return names


def verb(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse an unknown keyword with a suggestion, and read `no_plots=True` as `plots=False`."""
    known = keywords_of(function)
    opposites = {f"no_{name}": name for name in known if f"no_{name}" in known}

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in list(keywords):
            if name not in known:
                raise TypeError(_unknown(function.__name__, name, known))
            if name in opposites and (is_off := keywords.pop(name)) is not None:
                is_on = keywords.setdefault(opposites[name], not is_off)
                if bool(is_on) == bool(is_off):
                    raise InputError(f"{name} and {opposites[name]} disagree. Give one of them.")
        return function(*arguments, **keywords)

    return checked


def _unknown(function: str, name: str, known: list[str]) -> str:
    # Of two that are alike, the one with as many words is meant: single_label for multi_label.
    near = difflib.get_close_matches(name, known)
    if near := sorted(near, key=lambda one: one.count("_") != name.count("_")):
        advice = f"Did you mean {near[0]!r}?"
    else:
        advice = f"Its keywords are {', '.join(sorted(known))}."
    return f"{function}() got an unexpected keyword argument {name!r}. {advice}"
