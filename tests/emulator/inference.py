"""Queue a model on an emulated stream, computed by ONNX Runtime on the CPU."""

import math

import numpy as np

from tests.emulator import libcuda
from tests.emulator.device import view


def enqueue_inference(run, stream, inputs, outputs, open_ended=()):
    """Tensors are (name, dtype, shape, address). All but the open-ended fill their buffers."""

    def size(tensor):
        return math.prod(tensor[2]) * np.dtype(tensor[1]).itemsize

    def array(tensor):
        return view(tensor[3], size(tensor)).view(tensor[1]).reshape(tensor[2])

    def compute():
        results = run([output[0] for output in outputs], {one[0]: array(one) for one in inputs})
        for output, result in zip(outputs, results, strict=True):
            target = array(output)[: len(result) if output[0] in open_ended else None]
            assert result.shape == target.shape
            np.copyto(target, result, casting="no")

    device = libcuda.device
    sources, targets = (
        [device.whole(one[3], size(one)) for one in each] for each in (inputs, outputs)
    )
    device.enqueue(stream, "inference", compute, sources, targets)
