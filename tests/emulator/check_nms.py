"""Run NMS cases on kernels compiled from a given file, in a process that is free to crash.

    python -m tests.emulator.check_nms NMS.CU plain|sanitized [CASE...]

Exits with 0 when all give the reference's bytes, in both thread orders. The case `real` stands for
YOLOv5n's outputs, and no case for every made-up one and the preprocessing kernel.
"""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path

from tests.emulator import libcuda
from tests.emulator.device import Device
from tests.emulator.kernels import compile_kernels
from tests.support.nms_cases import CASES, solved
from tests.support.nms_reference import assert_same_bytes, reference_nms
from tests.support.outputs import raw_outputs
from trteval.cuda import preprocess
from trteval.cuda.bindings_driver import BindingsDriver
from trteval.cuda.gpus import find_gpu
from trteval.health.kernel_tests import check_kernels
from trteval.nms.cuda import HostFedNms
from trteval.progress import silent
from trteval.settings.nms import NmsSettings


def problems(names):
    for name in names:
        if name != "real":
            case, expected = solved(name)
            yield *case[:3], expected
            continue
        for model in ("yolov5n_fp32", "yolov5n_fp16"):
            outputs, head = raw_outputs(Path(os.environ["TRTEVAL_TEST_DATA"]), model, 2)
            for raw in outputs:
                yield raw, head, NmsSettings(), reference_nms(raw, head, NmsSettings())


def main(source, mode, *names):
    sanitize = mode == "sanitized"
    kernels = compile_kernels([Path(source), preprocess.SOURCE], sanitize)
    print("compiled", flush=True)
    if not sanitize:  # a kernel without one of its barriers may never end
        signal.setitimer(signal.ITIMER_PROF, 5)
    with libcuda.plugged_in(Device(kernels, guard_bytes=0 if sanitize else 256)) as device:
        for raw, head, settings, expected in problems(names or CASES):
            for device.reverse in (False, True):
                with closing(BindingsDriver(find_gpu())) as driver:
                    [[kept]] = HostFedNms(driver, 1, head, raw.dtype.name, [settings])(raw[None])
                    assert_same_bytes(kept, expected)
        if not names:
            assert check_kernels(find_gpu(), BindingsDriver.name, silent).status == "ok"


if __name__ == "__main__":
    main(*sys.argv[1:])
