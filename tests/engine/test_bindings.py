"""Hold the TensorRT double to NVIDIA's real bindings, and trteval's source to the double.

The double refuses every name and argument type that it does not declare. So whatever runs on it
calls only what is checked here.
"""

import ast
import enum
import inspect
import json
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import trteval
from tests.support import describe_api, trt_bindings

FOLDER = os.environ.get("TRTEVAL_TEST_BINDINGS")
VERSIONS = sorted({*trt_bindings.SMALL, *(os.listdir(FOLDER) if FOLDER else ())})
REAL_TYPES = {
    int: "int|typing.SupportsInt.*",
    float: "float|typing.SupportsFloat.*",
    str: "str",
    bool: "bool",
    list: r"(?i:list)\[(str|int)\]|.*Sequence\[str\]",
    bytes: "buffer|.*Buffer",
    tuple: "tuple|.*Dims",
}


def real_api(version):
    module, environment = "tensorrt_rtx", dict(os.environ)
    if version != "rtx":
        if not FOLDER:
            pytest.skip("needs TRTEVAL_TEST_BINDINGS, which .ci/run prepares")
        home = str(Path(FOLDER, version))
        module = "tensorrt"
        environment.update(PYTHONPATH=home, LD_LIBRARY_PATH=home)
    command = [sys.executable, describe_api.__file__, module]
    return json.loads(subprocess.check_output(command, env=environment))


def surface(double):
    """The double's names as {path: thing}, such as ("Builder", "create_network")."""

    def walk(path, owner):
        public = owner.__members__ if isinstance(owner, enum.EnumMeta) else vars(owner)
        for name, thing in public.items():
            if isinstance(owner, type) or getattr(thing, "__module__", "").startswith("tensorrt"):
                checked_init = name == "__init__" and hasattr(thing, "__wrapped__")
                if not name.startswith("_") or checked_init:
                    yield (*path, name), thing
                    if isinstance(thing, type):
                        yield from walk((*path, name), thing)

    return dict(walk((), double))


def look_up(api, path):
    for name in path:
        api = api.get(name) if isinstance(api, dict) else None
    return api


def accepts(overload, function):
    """Whether a real signature takes the double's arguments by position, and needs no others."""
    real = [re.match(r"(\w+): ([^=]+?)( = .*)?$", p) for p in re.split(r", (?=\w+: )", overload)]
    ours = list(inspect.signature(function).parameters.values())
    if len(ours) > len(real) or not all(match[3] for match in real[len(ours) :]):
        return False
    for parameter, match in zip(ours, real, strict=False):
        if parameter.name != "self":
            kind = (typing.get_args(parameter.annotation) or [parameter.annotation])[0]
            opaque = "|capsule|.*CapsuleType" * (function.__name__ == "init_libnvinfer_plugins")
            if not re.fullmatch(REAL_TYPES.get(kind, rf".*\b{kind.__name__}{opaque}"), match[2]):
                return False
    return True


@pytest.mark.parametrize("version", [*VERSIONS, "rtx"])
def test_the_double_has_the_real_names_and_signatures(trt_double, version):
    api = real_api(version)
    elsewhere = {path for other in ("8.5", "10.3") for path in surface(trt_double(other))}
    declared = surface(trt_double(version))
    assert len(declared) > 90

    for path, thing in declared.items():
        real = look_up(api, path)
        assert real is not None, f"{path} is not in {version}"
        if inspect.ismemberdescriptor(thing):
            assert real == "writable", path
        elif isinstance(thing, property):
            assert real in ("readable", "writable"), path
        elif inspect.isfunction(thing):
            assert any(accepts(overload, thing) for overload in real), (path, real)
    # trteval tells versions apart by what they lack, so the double must lack the same.
    assert [path for path in elsewhere - set(declared) if look_up(api, path) is not None] == []


def test_the_source_uses_no_name_that_the_double_lacks(trt_double):
    """This covers the lines that no test runs, such as those after a failure."""
    known = {path[-1] for v in ("8.5", "10.3", "11.4", "rtx") for path in surface(trt_double(v))}
    holders = (
        "api|builder|config|network|parser|profile|runtime|engine|context|inspector|layer|cache"
    )
    package, used = Path(trteval.__file__).parent, set()
    for name in (
        f"backends/tensorrt/{one}" for one in ("versions", "builder", "loading", "network")
    ):
        for node in ast.walk(ast.parse((package / f"{name}.py").read_text())):
            if isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                if re.search(rf"(^|[._])({holders})(\.[A-Z]\w+)?$", owner):
                    used.add(node.attr)
    assert len(used) > 60
    assert used - known == {"__name__", "__version__"}
