"""Keep trouble with stdout and stderr from changing a result or an exit code."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from trteval.errors import TrtevalError, system_cause


class _Guarded:
    """Discards all after a failed write. Lost results are an error, unless their reader left."""

    def __init__(self, stream: TextIO, holds_results: bool) -> None:
        self._stream, self._holds_results, self._fault = stream, holds_results, ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if self._holds_results and not isinstance(error, BrokenPipeError):
                self._fault = system_cause(error)
        if self._fault:  # each time, since click probes a stream and swallows the first error
            raise TrtevalError(f"cannot write to stdout: {self._fault}.")


@contextmanager
def guarded_streams() -> Iterator[None]:
    # A closed stream's number would go to the next file that is opened, and its text with it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    with open(spare, "w", encoding="utf-8") as nowhere:
        results: Any = _Guarded(sys.stdout or nowhere, holds_results=True)
        notes: Any = _Guarded(sys.stderr or nowhere, holds_results=False)
        with redirect_stdout(results), redirect_stderr(notes):
            yield
