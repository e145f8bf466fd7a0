"""TensorRT's own calibrators, which it has up to 10."""

import contextlib
import os
import struct
from pathlib import Path

import numpy as np
import onnx

from tests.emulator import libcuda
from tests.emulator.device import Device, view
from trteval.model.edit import copy_of
from trteval.model.session import Session

from ._base import _IN_BUILDER, _SINCE_11, _VERSION, _Buffer

if not _SINCE_11:

    class IInt8EntropyCalibrator2:
        _word = "EntropyCalibration2"

        def get_batch_size(self): ...
        def get_batch(self, names: list): ...
        def read_calibration_cache(self): ...
        def write_calibration_cache(self, cache: _Buffer): ...

    class IInt8MinMaxCalibrator(IInt8EntropyCalibrator2):
        _word = "MinMaxCalibration"

    if _IN_BUILDER and os.environ.get("DOUBLE_CALIBRATES"):
        libcuda.load()
        libcuda.device = Device({})


def _calibrate(calibrator, model, shape):
    """As TensorRT does, it takes an exception for the end of the data. Ranges are maxima."""
    header = "TRT-{}{:02}00-{}".format(*_VERSION[:2], calibrator._word)
    if (cache := calibrator.read_calibration_cache()) and cache.decode().split()[0] == header:
        return {"cache": cache.decode()}
    assert calibrator.get_batch_size() == 1
    image, model = model.graph.input[0].name, copy_of(model)
    names = [
        name for node in model.graph.node if node.op_type != "Constant" for name in node.output
    ]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, peaks, sums = Session(model, Path("calibration")), {}, []
    with contextlib.suppress(Exception):
        while pointers := calibrator.get_batch([image]):
            size = 4 * int(np.prod(shape))
            libcuda.device.whole(pointers[0], size)
            batch = view(pointers[0], size).view("f4").reshape(shape)
            sums += batch.sum((1, 2, 3), dtype="f8").tolist()
            arrays = [batch, *session.run(names, {image: batch})]
            for name, array in zip([image, *names], arrays, strict=True):
                peaks[name] = max(peaks.get(name, 0), float(np.abs(array).max()))
    lines = [f"{name}: {struct.pack('>f', peak / 127).hex()}" for name, peak in peaks.items()]
    calibrator.write_calibration_cache(memoryview("\n".join([header, *lines, ""]).encode()))
    return {"image_sums": sums}
