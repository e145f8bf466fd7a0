"""The version, its enums, the logger, and what makes the double strict."""

import enum
import functools
import importlib
import inspect
import json
import os
import sys
import traceback
import weakref

_RTX = __package__ == "tensorrt_rtx"
_RELEASE = "1.7" if _RTX else os.environ["DOUBLE_TENSORRT"]
__version__, _VERSION = f"{_RELEASE}.0", (*map(int, _RELEASE.split(".")), 0)
_MAGIC = b"vtrt" if _RTX else b"ftrt"
_SINCE_8_6, _SINCE_10, _SINCE_11 = (_RTX or first <= _VERSION for first in [(8, 6), (10,), (11,)])
_SINCE_8_5 = _RTX or _VERSION >= (8, 5)
_IN_BUILDER = any(frame.name == "build_engine" for frame in traceback.extract_stack())
_Buffer = bytes | memoryview
_Dims = tuple | list
_LOGGERS = weakref.WeakKeyDictionary()  # of each builder and runtime that exists


def export(namespace):
    """Give the package the public classes and functions of all its modules."""
    for part in ("base", "network", "calibrating", "building", "running"):
        for name, thing in vars(importlib.import_module(f"{__package__}._{part}")).items():
            if getattr(thing, "__module__", "").startswith(__package__) and name[0].isupper():
                namespace[name] = thing
    namespace["init_libnvinfer_plugins"] = init_libnvinfer_plugins
    del namespace["export"]


def _enum(name, members):
    """The numbers mean nothing, so code that depends on them fails."""
    return enum.IntEnum(name, members, start=_VERSION[0] % 7, module=__name__)


_FLAGS = "" if _SINCE_11 else "FP16 INT8 PREFER_PRECISION_CONSTRAINTS"
_FLAGS += "REQUIRE_USER_ALLOCATION" if _RTX else ""
BuilderFlag = _enum("BuilderFlag", f"TF32 GPU_FALLBACK {_FLAGS}")
NetworkDefinitionCreationFlag = _enum(
    "NetworkDefinitionCreationFlag",
    "EXPLICIT_BATCH " * (not _SINCE_11) + "STRONGLY_TYPED" * _SINCE_10,
)
DataType = _enum(
    "DataType", "FLOAT HALF INT8 INT32 BOOL" + " UINT8" * _SINCE_8_5 + " BF16 INT64" * _SINCE_10
)
DeviceType = _enum("DeviceType", "GPU DLA")
LayerInformationFormat = _enum("LayerInformationFormat", "JSON")
MemoryPoolType = _enum("MemoryPoolType", "WORKSPACE")
ProfilingVerbosity = _enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")
TensorFormat = _enum("TensorFormat", "LINEAR CHW4")
TensorIOMode = _enum("TensorIOMode", "INPUT OUTPUT")
if _RTX:
    ComputeCapability = _enum("ComputeCapability", "SM75")
_TYPES = {1: DataType.FLOAT, 10: DataType.HALF, 6: DataType.INT32}
# Before 10, the parser narrows int64.
_TYPES[7] = DataType.INT64 if _SINCE_10 else DataType.INT32
_TYPES |= {2: DataType.UINT8} if _SINCE_8_5 else {}


def _fault(name):
    return os.environ.get("DOUBLE_FAULT") == name


def _typed(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments):
        for name, value in signature.bind(*arguments).arguments.items():
            if name != "self" and not isinstance(value, signature.parameters[name].annotation):
                raise TypeError(f"{function.__name__}(): incompatible argument {name}={value!r}")
        return function(*arguments)

    return checked


class _Strict:
    __slots__ = ()

    def __init_subclass__(cls):
        for name, value in list(vars(cls).items()):
            if inspect.isfunction(value) and not name.startswith("_"):
                setattr(cls, name, _typed(value))


class ILogger:
    Severity = _enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")

    def __init__(self):
        self._error = lambda message: self.log(self.Severity.ERROR, message)

    def log(self, severity: Severity, msg: str):
        raise NotImplementedError


class Logger(ILogger):
    def log(self, severity: ILogger.Severity, msg: str):
        if severity <= self.Severity.WARNING:
            print(f"[TRT] {msg}", file=sys.stderr)


def _only_since_8_5(kind, *names):
    """TensorRT 8.2 lacks these. Its own calls reach them with an underscore in front."""
    for name in names:
        setattr(kind, f"_{name}", vars(kind)[name])
        if not _SINCE_8_5:
            delattr(kind, name)


def _logger_for(owner, logger):
    """While a builder or a runtime exists, its logger serves every other one too."""
    _LOGGERS[owner] = next(iter(_LOGGERS.values()), logger)
    return _LOGGERS[owner]


@_typed
def init_libnvinfer_plugins(logger: ILogger, namespace: str):
    return True


def _pack(header, model):
    return _MAGIC + bytes(20) + bytes([*_VERSION, 0]) + json.dumps(header).encode() + b"\0" + model


def _unpack(plan):
    header, _, model = bytes(plan)[28:].partition(b"\0")
    return json.loads(header), model
