"""The one exception family. Every message names the file, the cause and, where known, the fix."""

from collections.abc import Collection, Iterable


class TrtevalError(Exception):
    """The job could not be done. The command line prints the message and exits with 2."""


class InputError(TrtevalError):
    """A file or an option cannot be used as it is."""


class DeviceError(TrtevalError):
    """A GPU, its driver or a runtime library is absent or has failed."""


def require_choice(option: str, value: str | None, choices: Collection[str | None]) -> None:
    """For callers of the Python API, whom the command line's own checks do not reach."""
    if value not in choices:
        listed = ", ".join(filter(None, choices))
        raise InputError(f"{option} must be one of {listed}, not {value!r}.")


def examples(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message: `'a', 'b' and 7 more`."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def first_sentence(error: Exception) -> str:
    """An error's cause without its fix, for a note on why something was passed over."""
    return str(error).split(". ")[0].rstrip(".")
