"""The one exception family. Every message names the file, the cause and, where known, the fix."""

from collections.abc import Iterable


class TrtevalError(Exception):
    """The job could not be done. The command line prints the message and exits with 2."""


class InputError(TrtevalError):
    """A file or an option cannot be used as it is."""


class DeviceError(TrtevalError):
    """A GPU, its driver or a runtime library is absent or has failed."""


def describe_failure(error: Exception) -> str:
    """The message for a user, whatever was raised."""
    if isinstance(error, TrtevalError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Try a smaller --batch or --imgsz, or fewer --workers."
    return (
        f"unexpected {type(error).__name__}: {error}\nThis is a fault in trteval. "
        "Run `trteval --debug ...` for the traceback to report."
    )


def examples(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message: `'a', 'b' and 7 more`."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def first_sentence(error: Exception) -> str:
    """An error's cause without its fix, for a note on why something was skipped."""
    return str(error).split(". ")[0].rstrip(".")
