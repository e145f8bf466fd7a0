"""Serve the doubles, on an emulated GPU, to `remote_site/remote.py` in another Python."""

import ctypes
import os
import pickle
import sys
from importlib import import_module

import numpy as np

from tests.emulator import libcuda
from tests.emulator.device import Device

FUNCTIONS = {
    **{function.__name__: function for function in (getattr, setattr, int, import_module)},
    "call": lambda function, *arguments: function(*arguments),
    "fill": lambda array, content: np.copyto(array, np.frombuffer(content, np.uint8)),
}
PLAIN = (type(None), bool, int, float, str, bytes, tuple, list)
things = []


class Pickler(pickle.Pickler):
    def persistent_id(self, thing):
        if type(thing) in PLAIN:
            return None
        things.append(thing)
        return len(things) - 1


class Unpickler(pickle.Unpickler):
    def persistent_load(self, number):
        return things[number]


if __name__ == "__main__":
    libcuda.load()
    libcuda.device = Device(ctypes.CDLL(None))
    while sys.stdin.buffer.peek(1):
        name, arguments = Unpickler(sys.stdin.buffer).load()
        try:
            value = FUNCTIONS[name](*arguments)
            reply = None, bytes(value) if isinstance(value, memoryview) else value
        except Exception as error:
            reply = type(error).__name__, f"{error} {libcuda.device.faults}"
        Pickler(sys.stdout.buffer, 3).dump(reply)
        sys.stdout.buffer.flush()
    os._exit(0)
