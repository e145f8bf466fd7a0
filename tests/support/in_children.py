"""Functions for child processes, which must be importable there."""

import logging
import os
import time

import psutil

from trteval import InputError


def warn_and_fail(progress):
    progress("Working", 1, 2)
    logging.getLogger("trteval.part").warning("careful")
    raise InputError("m.onnx: it is no good.")


def crash(_):
    print("last words")
    os.abort()


def work_until_stopped(file, progress):
    try:
        file.touch()
        progress("Working", os.getpid(), 0)
        while True:
            time.sleep(0.01)
    finally:
        file.unlink()


def running(parent=None):
    """The children that do work. loky's resource trackers stay until their parent ends."""
    children = (parent or psutil.Process()).children(recursive=True)
    return [one for one in children if "popen_loky" in " ".join(one.cmdline())]
