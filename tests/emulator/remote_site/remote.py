"""Lets an old Python use the doubles of TensorRT and pycuda, which run in `server.py`."""

import os
import pickle
import subprocess

_server = subprocess.Popen(
    [os.environ["DOUBLE_PYTHON"], "-m", "tests.emulator.server"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    env=dict(os.environ, PYTHONPATH=os.environ["DOUBLE_PATH"]),
)


class _Pickler(pickle.Pickler):
    def persistent_id(self, thing):
        return thing._number if isinstance(thing, Remote) else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, number):
        return Remote(number)


def ask(function, *arguments):
    _Pickler(_server.stdin, 3).dump((function, arguments))
    _server.stdin.flush()
    error, value = _Unpickler(_server.stdout).load()
    if error:
        raise (AttributeError if error == "AttributeError" else RuntimeError)(value)
    return value


class Remote:
    def __init__(self, number):
        self.__dict__["_number"] = number

    def __getattr__(self, name):
        return ask("getattr", self, name)

    def __setattr__(self, name, value):
        ask("setattr", self, name, value)

    def __call__(self, *arguments):
        return ask("call", self, *arguments)

    def __int__(self):
        return ask("int", self)
