"""Run a step of `accept` on an emulated GPU, and break it where a test asks for that."""

import ctypes
import os
from functools import partial

from tests.emulator import libcuda
from tests.emulator.device import Device
from trteval.system.children import Child


class EmulatedChild(Child):
    def call(self, step, progress):
        return super().call(partial(_emulated, step), progress)


def _emulated(step, progress):
    libcuda.load()
    libcuda.device = Device(ctypes.CDLL(os.environ["DOUBLE_KERNELS"]))
    name = f"{step.func.__name__} {getattr(step.args[0], 'name', '')}"
    if name == os.environ.get("DOUBLE_CRASH"):
        os.abort()
    if name == os.environ.get("DOUBLE_BUG"):
        return 1 / 0
    return step(progress)
