"""Compile a function's loops with Numba, which needs no compiler on the machine."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """It runs without the GIL, and in strict IEEE arithmetic. The machine code is cached."""
    try:
        return cast(F, numba.njit(function, nogil=True, error_model="numpy", cache=True))
    except RuntimeError:  # no folder can be written, as in a read-only container
        return cast(F, numba.njit(function, nogil=True, error_model="numpy"))
