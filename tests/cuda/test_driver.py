"""The contract that both drivers keep."""

import ctypes
import itertools
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.emulator import libcuda
from tests.emulator.fixtures import uninstall
from trteval import DeviceError
from trteval.cuda.choose import DRIVERS, choose_driver
from trteval.cuda.gpus import find_gpu
from trteval.cuda.preprocess import Preprocessor
from trteval.data.images.input_format import IMAGENET, InputFormat, to_network_input
from trteval.data.images.letterbox import Size


def finish(driver, stream):
    driver.record(done := driver.event(), stream)
    driver.synchronize(done)
    return done


def test_an_event_orders_two_streams_and_times_them(driver):
    there, back, start, arrived = driver.stream(), driver.stream(), driver.event(), driver.event()
    source, target = (driver.pinned((300, 7), "float32") for _ in range(2))
    source[:] = np.arange(2100).reshape(300, 7)
    buffer = driver.allocate(source.nbytes)
    driver.record(start, there)
    driver.upload(buffer, source, there)
    driver.record(arrived, there)
    driver.wait(back, arrived)
    driver.download(target, buffer, back)
    done = finish(driver, back)
    np.testing.assert_array_equal(target, source)
    assert 0 < driver.elapsed_ms(start, arrived) <= driver.elapsed_ms(start, done)


@pytest.mark.parametrize(
    ("dtype", "wanted", "last"),
    [
        *itertools.product(
            ["float32", "float16"], [InputFormat(), InputFormat("bgr", 255)], [False]
        ),
        ("float32", replace(IMAGENET, channels="bgr"), False),
        ("float16", IMAGENET, True),
        ("uint8", InputFormat("bgr", 255), True),
    ],
    ids=str,
)
def test_preprocessing_gives_the_cpus_bits_for_every_pixel_value(driver, dtype, wanted, last):
    stream, pixels = driver.stream(), driver.pinned((3, 19, 23, 3), "uint8")
    pixels[:] = (np.arange(pixels.size) * 7 % 256).reshape(pixels.shape)
    expected = to_network_input(pixels, dtype, wanted, last)
    planes = driver.pinned(expected.shape, dtype)
    source, target = driver.allocate(pixels.nbytes), driver.allocate(planes.nbytes)
    driver.upload(source, pixels, stream)
    Preprocessor(driver, stream, 3, Size(23, 19), dtype, wanted, last).enqueue(source, target)
    driver.download(planes, target, stream)
    finish(driver, stream)
    assert planes.tobytes() == expected.tobytes()


def test_a_graph_runs_when_replayed_and_not_when_captured(driver):
    stream, host, buffer = driver.stream(), driver.pinned((64,), "uint8"), driver.allocate(64)
    host[:] = 5
    driver.upload(buffer, host, stream)
    replay = driver.capture(stream, lambda: driver.zero(buffer, 64, stream))
    assert (replay is None) == (driver.name == "pycuda")
    finish(driver, stream)
    for step, expected in [
        (lambda: None, 5),
        (replay or (lambda: driver.zero(buffer, 64, stream)), 0),
    ]:
        step()
        driver.download(host, buffer, stream)
        finish(driver, stream)
        assert (host == expected).all()


def test_running_out_of_memory_is_explained_and_survived(driver):
    with pytest.raises(DeviceError, match=r"out of memory.*--batch"):
        driver.allocate(1 << 45)
    assert driver.allocate(16)


def test_the_primary_context_is_current_only_while_open(real_gpu, driver_name):
    cuda = ctypes.CDLL("libcuda.so.1")
    before, during, after, primary = (ctypes.c_void_p() for _ in range(4))
    cuda.cuCtxGetCurrent(ctypes.byref(before))
    with closing(DRIVERS[driver_name](real_gpu)):
        cuda.cuCtxGetCurrent(ctypes.byref(during))
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 0)
        cuda.cuDevicePrimaryCtxRelease_v2(0)
    cuda.cuCtxGetCurrent(ctypes.byref(after))
    assert (during.value, after.value) == (primary.value, before.value)


def test_closing_waits_for_work_and_releases_everything(emulated, driver_name):
    driver = DRIVERS[driver_name](find_gpu())
    assert len(emulated.contexts) == 1
    driver.upload(driver.allocate(8), driver.pinned((8,), "uint8"), driver.stream())
    driver.close()
    assert emulated.leaks() == emulated.faults == []


def test_the_gpu_is_described(emulated):
    assert str(find_gpu()) == "Emulated GPU (sm_87, 8 SMs, 8.0 GiB)"
    with pytest.raises(DeviceError, match=r"cuda:1.* 1,"):
        find_gpu(1)


def test_bindings_that_are_newer_than_the_driver_are_refused(emulated):
    emulated.driver_version = 11040
    with pytest.raises(DeviceError, match=r"only CUDA 11.*trteval doctor"):
        choose_driver(find_gpu(), "cuda-bindings")


def test_with_neither_package_the_message_names_both(emulated, monkeypatch):
    uninstall(monkeypatch, "cuda", "pycuda")
    with pytest.raises(DeviceError, match=r"cuda-bindings is not.*doctor.*pip install pycuda"):
        choose_driver(find_gpu())


def test_importing_trteval_touches_no_gpu_package():
    code = """if True:
        import sys, trteval
        [getattr(trteval, name) for name in trteval.__all__]
        heavy = {"cuda.bindings.driver", "pycuda", "tensorrt", "tensorrt_rtx", "onnxruntime"}
        print(heavy & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


MISUSES = {
    "races with another stream": lambda d, host, buffer, one, two: (
        d.upload(buffer, host, one),
        d.zero(buffer, 8, two),
    ),
    "4 bytes for a buffer of 8": lambda d, host, buffer, one, _: d.upload(buffer, host[:4], one),
    "not pinned memory": lambda d, host, buffer, one, _: d.upload(buffer, host.copy(), one),
    "changed during their upload": lambda d, host, buffer, one, _: (
        d.upload(buffer, host, one),
        host.fill(1),
        finish(d, one),
    ),
    "never recorded": lambda d, host, buffer, one, _: d.wait(one, d.event()),
}


@pytest.mark.parametrize("fault", MISUSES)
def test_the_emulator_catches_misuse(emulated, driver, fault):
    things = (driver.pinned((8,), "uint8"), driver.allocate(8), driver.stream(), driver.stream())
    with pytest.raises(DeviceError):
        MISUSES[fault](driver, *things)
    assert fault in libcuda.device.faults.pop()


def test_the_emulator_gives_rubbish_to_a_read_before_synchronisation(emulated, driver):
    stream, host, buffer = driver.stream(), driver.pinned((2,), "float32"), driver.allocate(8)
    host[:] = 0
    driver.zero(buffer, 8, stream)
    driver.download(host, buffer, stream)
    assert np.isnan(host).all()
    finish(driver, stream)
    assert not host.any()
