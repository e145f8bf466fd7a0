"""Keep a library's `exit(1)`, as OpenBLAS calls without memory, from meaning a failed check."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from trteval.cli.running import COULD_NOT_RUN

_MESSAGE = b"Error: a library ended the process, most likely for lack of memory.\n"


@contextmanager
def no_native_exit() -> Iterator[None]:
    """Only with glibc, where an exit handler can be taken back."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, token, running = ctypes.CDLL(None), ctypes.c_char(), True

    def on_exit(_: object) -> None:
        if running:
            with suppress(OSError):
                os.write(2, _MESSAGE)
            os._exit(COULD_NOT_RUN)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(on_exit)
    libc["__cxa_atexit"](handler, None, ctypes.byref(token))
    try:
        yield
    finally:
        running = False
        libc["__cxa_finalize"](ctypes.byref(token))  # calls the handler, and forgets it
