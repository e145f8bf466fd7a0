"""Put `doctor`'s checks, its install line and its self-test together."""

from dataclasses import dataclass, replace
from pathlib import Path

from trteval.cuda.choose import DRIVERS
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.errors import SEE_DOCTOR, DeviceError
from trteval.health import checks
from trteval.health.checks import ONNX_RUNTIME, Check
from trteval.health.engine_tests import check_engines
from trteval.health.install_line import jetson_line, workstation_line
from trteval.health.kernel_tests import check_kernels
from trteval.progress import Progress
from trteval.system.jetson import find_jetson
from trteval.system.json_files import to_plain
from trteval.system.results import Result

_NO_LINE = "Run `trteval doctor` again once the GPU is found: the right package depends on it."
_REPORT_IT = (
    "Do not trust this device's figures. Report this fault, with the file that "
    "`trteval doctor --self-test --bundle FILE` writes."
)


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """`ready`: nothing stands in the way of TensorRT. `self_test` is None unless it was run.

    `install` is the pip line that fits this machine, if its GPU or board is known.
    """

    ready: bool
    self_test: bool | None
    checks: list[Check]
    install: str | None = None
    bundle: str | None = None

    @property
    def has_onnxruntime(self) -> bool:
        return any((one.name, one.status) == (ONNX_RUNTIME, "ok") for one in self.checks)

    to_dict = to_plain  # the object that `--json` prints


def diagnose(index: int, progress: Progress) -> Diagnosis:
    progress("Checking", 0, 0)
    jetson, gpu = find_jetson(), None
    try:
        gpu = find_gpu(index)
        needed = [
            Check("Driver", "ok", f"supports CUDA {gpu.driver_cuda}"),
            Check("GPU", "ok", str(gpu)),
        ]
    except DeviceError as error:
        needed = [Check.problem("Driver and GPU", error)]
    needed += checks.for_tensorrt(gpu, jetson)
    found = [*needed, *checks.for_onnxruntime(gpu, jetson), checks.jetpack(jetson)]
    result = Diagnosis(all(one.status != "problem" for one in needed), None, found)
    if jetson:
        install = jetson_line(gpu.cuda_major if gpu else None, not result.has_onnxruntime)
    else:
        install = workstation_line(gpu) if gpu else None
    advice = "Run the install line." if install else _NO_LINE
    found = [replace(c, fix=c.fix and c.fix.replace(SEE_DOCTOR, advice)) for c in found]
    return replace(result, checks=found, install=install)


def with_self_test(found: Diagnosis, index: int, workdir: Path, progress: Progress) -> Diagnosis:
    """The engines and their logs go to `workdir`. Raises DeviceError if it cannot run."""
    if not (found.ready and found.has_onnxruntime):
        problems = (one for one in found.checks if one.status == "problem")
        lines = [f"{one.name}: {one.detail}. {one.fix or ''}" for one in problems]
        lines += [f"Install line: {found.install}"] if found.install else []
        raise DeviceError("\n".join(["the self-test cannot run.", *lines]))
    gpu: Gpu = find_gpu(index)
    drivers = [one.name for one in found.checks if one.name in DRIVERS and one.status == "ok"]
    tests = [check_kernels(gpu, name, progress) for name in drivers]
    tests += check_engines(gpu, workdir, progress)
    tests = [replace(one, fix=_REPORT_IT) if one.status == "failed" else one for one in tests]
    passed = all(one.status != "failed" for one in tests)
    return replace(found, self_test=passed, checks=[*found.checks, *tests])
