"""What this machine has for the GPU path, and the fix for what it lacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

from trteval.backends.tensorrt import packages
from trteval.backends.tensorrt.versions import import_tensorrt
from trteval.cuda import preprocess
from trteval.cuda.choose import DRIVERS, driver_version
from trteval.cuda.compiler import compilers, cubin_for
from trteval.cuda.gpus import Gpu
from trteval.errors import SEE_DOCTOR, DeviceError, first_sentence
from trteval.health.install_line import has_onnxruntime_for
from trteval.model.ort_library import import_onnxruntime
from trteval.model.session import require_cuda_provider
from trteval.progress import Progress, silent
from trteval.system.children import CrashError, call_in_child
from trteval.system.jetson import Jetson

Status: TypeAlias = Literal["ok", "note", "problem", "failed"]
ONNX_RUNTIME = "ONNX Runtime"


@dataclass(frozen=True)
class Check:
    """A `note` needs no action, a `problem` blocks something, and `failed` is a wrong result."""

    name: str
    status: Status
    detail: str
    fix: str | None = None

    @classmethod
    def problem(cls, name: str, error: DeviceError) -> "Check":
        return cls(name, "problem", first_sentence(error), str(error).partition(". ")[2] or None)


def for_tensorrt(gpu: Gpu | None, jetson: Jetson | None) -> list[Check]:
    """All that an engine needs, other than the driver."""
    compiler = _attempt("CUDA compiler", lambda: _compiler(gpu))
    if jetson and compiler.status != "ok":
        compiler = replace(compiler, fix="Use JetPack's nvcc: sudo apt install nvidia-jetpack.")
    return [*_driver_packages(gpu), compiler, _tensorrt(gpu, jetson)]


def for_onnxruntime(gpu: Gpu | None, jetson: Jetson | None) -> list[Check]:
    """Each is tried in a child process, since a missing library can abort it."""
    checks = [_attempt(ONNX_RUNTIME, lambda: call_in_child(_onnxruntime, silent))]
    if gpu and checks[0].status == "ok":
        name = f"{ONNX_RUNTIME} on CUDA"
        on_cuda = _attempt(name, partial(_on_cuda, gpu.index))
        if on_cuda.status != "ok" and (jetson or not has_onnxruntime_for(gpu)):
            on_cuda = Check(name, "note", f"{on_cuda.detail}; only TensorRT uses this GPU")
        checks.append(on_cuda)
    return checks


def jetpack(jetson: Jetson | None) -> Check:
    if jetson:
        return Check("JetPack", "ok", f"{jetson.jetpack} (L4T {jetson.l4t}) on {jetson.board}")
    return Check("JetPack", "note", "this is not a Jetson")


def _attempt(name: str, describe: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", describe())
    except CrashError as error:
        printed = " ".join(str(error).splitlines()[1:])
        return Check(name, "problem", f"it {error.ending}. {printed}".strip(". "), SEE_DOCTOR)
    except DeviceError as error:
        return Check.problem(name, error)


def _driver_packages(gpu: Gpu | None) -> list[Check]:
    checks = [_attempt(name, partial(driver_version, name, gpu)) for name in DRIVERS]
    if all(one.status == "problem" for one in checks):
        return checks
    spare = "{}; one of two is enough".format
    return [c if c.status == "ok" else Check(c.name, "note", spare(c.detail)) for c in checks]


def _compiler(gpu: Gpu | None) -> str:
    if gpu:
        return f"{cubin_for(preprocess.SOURCE, gpu)[1]} compiles for sm_{gpu.capability}"
    if found := ", ".join(map(str, compilers())):
        return found
    raise DeviceError(f"neither NVRTC nor nvcc was found. {SEE_DOCTOR}")


def _tensorrt(gpu: Gpu | None, jetson: Jetson | None) -> Check:
    try:
        trt = import_tensorrt()
        if gpu:
            packages.require_fit(trt, gpu)
    except DeviceError as error:
        if not jetson:
            return Check.problem("TensorRT", error)
        fix = (
            "Use JetPack's own: sudo apt install nvidia-jetpack, and make the virtual environment "
            "with --system-site-packages."
        )
        return Check("TensorRT", "problem", first_sentence(error), fix)
    if gpu and trt.is_rtx and gpu.capability not in packages.RTX_CAPABILITIES:
        return Check(
            "TensorRT", "problem", f"{trt} does not support sm_{gpu.capability}", SEE_DOCTOR
        )
    return Check("TensorRT", "ok", str(trt))


def _onnxruntime(_: Progress) -> str:
    if packages.is_installed("onnxruntime") and packages.is_installed("onnxruntime-gpu"):
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. "
            "Uninstall both, then install one."
        )
    runtime = import_onnxruntime()
    names = (name.removesuffix("ExecutionProvider") for name in runtime.get_available_providers())
    return f"{runtime.__version__}, built with the providers {', '.join(names)}"


def _on_cuda(gpu: int) -> str:
    require_cuda_provider(gpu)
    return "it runs a convolution"
