"""The GPU that tests run on: the emulated one or, with `pytest --gpu`, the real one."""

import functools
import importlib
import importlib.util
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.emulator import libcuda
from tests.emulator.device import Device
from tests.emulator.kernels import compile_kernels
from tests.emulator.steps import EmulatedChild
from trteval.backends.tensorrt.versions import import_tensorrt
from trteval.cuda.choose import DRIVERS
from trteval.cuda.gpus import find_gpu
from trteval.errors import DeviceError

HERE = Path(__file__).parent
CAN_EMULATE = sys.platform == "linux" and shutil.which("g++")
shipped_kernels = functools.cache(compile_kernels)


@pytest.fixture(scope="session", autouse=True)
def hide_the_real_gpu(request):
    """Without --gpu, a test sees no GPU until it asks for the emulated one, on any machine."""
    if CAN_EMULATE and not request.config.getoption("--gpu"):
        libcuda.load()


@pytest.fixture
def emulated(request):
    """The emulated device. The test fails if it was misused, or anything was left allocated."""
    if request.config.getoption("--gpu") or not CAN_EMULATE:
        pytest.skip("needs the emulator: Linux, g++ and no --gpu")
    with libcuda.plugged_in(Device(shipped_kernels())) as device:
        yield device


@pytest.fixture
def gpu(request):
    if not request.config.getoption("--gpu"):
        request.getfixturevalue("emulated")
    return find_gpu()


@pytest.fixture
def real_gpu(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("needs a GPU: run pytest --gpu")
    return find_gpu()


@pytest.fixture(params=DRIVERS)
def driver_name(request, gpu, monkeypatch):
    if request.param == "pycuda" and not importlib.util.find_spec("pycuda"):
        assert not os.environ.get("TRTEVAL_TEST_REAL_PYCUDA"), "the real pycuda is not installed"
        if request.config.getoption("--gpu"):
            pytest.skip("pycuda is not installed")
        monkeypatch.syspath_prepend(HERE / "pycuda_site")
        request.addfinalizer(lambda: forget("pycuda"))
    return request.param


@pytest.fixture
def driver(gpu, driver_name):
    with closing(DRIVERS[driver_name](gpu)) as opened:
        yield opened


@pytest.fixture
def trt_double(emulated, monkeypatch):
    """Installs the double of TensorRT 10.3. Call it to change the version, or last with "rtx"."""
    monkeypatch.syspath_prepend(HERE / "tensorrt_site")
    monkeypatch.setenv("DOUBLE_GPU", "the first")

    def use(version):
        forget("tensorrt")
        monkeypatch.setenv("DOUBLE_TENSORRT", version)
        if version != "rtx":
            return importlib.import_module("tensorrt")
        for name in [name for name in sys.modules if name.startswith("tensorrt_rtx")]:
            monkeypatch.delitem(sys.modules, name)  # the real one comes back afterwards
        uninstall(monkeypatch, "tensorrt")
        monkeypatch.syspath_prepend(HERE / "rtx_site")
        return importlib.import_module("tensorrt_rtx")

    use("10.3")
    yield use
    if os.environ["DOUBLE_TENSORRT"] == "rtx":
        forget("tensorrt_rtx")
    else:
        forget("tensorrt")


@pytest.fixture
def emulated_steps(trt_double, monkeypatch):
    """The child processes of `accept` get an emulated GPU too."""
    monkeypatch.setattr("trteval.acceptance.worker.Child", EmulatedChild)
    monkeypatch.setenv("DOUBLE_KERNELS", shipped_kernels()._name)


@pytest.fixture
def tensorrt(request, gpu):
    """The real TensorRT on a real GPU, and else its double."""
    if not request.config.getoption("--gpu"):
        request.getfixturevalue("trt_double")
    try:
        return import_tensorrt()
    except DeviceError as error:
        pytest.skip(str(error))


def forget(package):
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def uninstall(monkeypatch, *packages):
    """Make these packages fail to import, as if they were absent."""
    for name in [*packages, *(n for n in sys.modules if n.partition(".")[0] in packages)]:
        monkeypatch.setitem(sys.modules, name, None)
