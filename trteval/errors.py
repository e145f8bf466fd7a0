"""The one exception family. Every message names the file, the cause and, where known, the fix."""

import errno
import re
from collections.abc import Iterable

# The packages that fit depend on the driver, the GPU and the board, so only `doctor` names them.
SEE_DOCTOR = "Run the install line that `trteval doctor` prints."
# How NumPy, OpenCV, ONNX Runtime, C++, threads and the loader each say it.
_NO_MEMORY = re.compile(
    r"bad_alloc|Insufficient memory|(Cannot|Failed to|Unable to) allocate|can't start new thread"
    r"|failed to map segment|cannot map zero-fill|pthread_create failed",
    re.IGNORECASE,
)


class TrtevalError(Exception):
    """The job could not be done. The command line prints the message and exits with 2."""


class InputError(TrtevalError):
    """A file or an option cannot be used as it is."""


class DeviceError(TrtevalError):
    """A GPU, its driver or a runtime library is absent or has failed."""


def lacks_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def system_cause(error: OSError) -> str:
    return "the disk is full" if error.errno == errno.ENOSPC else str(error.strerror or error)


def describe_failure(error: Exception) -> str:
    """The message for a user, whatever was raised."""
    if isinstance(error, TrtevalError):
        return str(error)
    if lacks_memory(error):
        return "out of memory. Free some, or try a smaller --batch or --imgsz, or fewer --workers."
    if isinstance(error, OSError) and error.errno:
        return f"{error.filename or 'the system refused'}: {system_cause(error)}."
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
