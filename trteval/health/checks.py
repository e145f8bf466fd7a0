"""What this machine has for the GPU path, and the fix for what it lacks."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Literal, TypeAlias

from trteval.cuda import preprocess
from trteval.cuda.choose import DRIVERS, choose_driver, driver_version
from trteval.cuda.compiler import compilers, cubin_for
from trteval.cuda.gpus import Gpu, find_gpu
from trteval.cuda.jetson import find_jetson
from trteval.engine.versions import import_tensorrt
from trteval.errors import DeviceError, first_sentence
from trteval.health import selftest
from trteval.model.onnx_file import load_onnx
from trteval.model.session import Session, import_onnxruntime
from trteval.progress import Progress
from trteval.synthetic import MODEL_PATH
from trteval.system.json_files import to_plain

Status: TypeAlias = Literal["ok", "note", "problem", "failed"]


@dataclass(frozen=True)
class Check:
    """A `note` needs no action, a `problem` blocks something, and `failed` is a wrong result."""

    name: str
    status: Status
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """`ready`: nothing stands in the way of TensorRT. `self_test` is None unless it was run."""

    ready: bool
    self_test: bool | None
    checks: list[Check]

    to_dict = to_plain  # the object that `--json` prints


def diagnose(index: int, self_test: bool, progress: Progress) -> Diagnosis:
    progress("Checking", 0, 0)
    try:
        gpu = find_gpu(index)
        needed = [
            Check("Driver", "ok", f"supports CUDA {gpu.driver_cuda}"),
            Check("GPU", "ok", str(gpu)),
        ]
    except DeviceError as error:
        gpu, needed = None, [_problem("Driver and GPU", error)]
    needed += _driver_packages(gpu)
    needed.append(_attempt("CUDA compiler", lambda: _compiler(gpu)))
    needed.append(_attempt("TensorRT", lambda: str(import_tensorrt())))
    problems = [check for check in needed if check.status == "problem"]
    checks = [*needed, *_onnxruntime(gpu), _jetpack()]
    if not self_test:
        return Diagnosis(not problems, None, checks)
    if problems or gpu is None:
        lines = (f"{check.name}: {check.detail}. {check.fix or ''}" for check in problems)
        raise DeviceError("\n".join(["the self-test cannot run.", *lines]))

    outcomes = {}
    for name in (check.name for check in needed if check.name in DRIVERS and check.status == "ok"):
        progress(f"Testing the kernels with {name}", 0, 0)
        with closing(choose_driver(gpu, name)(gpu)) as driver:
            outcomes[f"Kernels, {name}"] = selftest.check_kernels(driver)
    outcomes["Engine"] = selftest.check_engine(import_tensorrt(), gpu, progress)
    fix = "Do not trust this device's figures. Report this output as a fault."
    checks += [
        Check(name, "ok", detail) if passed else Check(name, "failed", detail, fix)
        for name, (passed, detail) in outcomes.items()
    ]
    return Diagnosis(True, all(passed for passed, _ in outcomes.values()), checks)


def _attempt(name: str, describe: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", describe())
    except DeviceError as error:
        return _problem(name, error)


def _problem(name: str, error: DeviceError) -> Check:
    return Check(name, "problem", first_sentence(error), str(error).partition(". ")[2] or None)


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
    raise DeviceError(
        "neither NVRTC nor nvcc was found. Install trteval's extra cuda12 or cuda13, "
        "or install the CUDA toolkit and set CUDA_HOME."
    )


def _onnxruntime(gpu: Gpu | None) -> list[Check]:
    def version() -> str:
        if all(list(metadata.distributions(name=n)) for n in ("onnxruntime", "onnxruntime-gpu")):
            raise DeviceError(
                "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. "
                "Uninstall both, then install one."
            )
        runtime = import_onnxruntime()
        providers = (
            name.removesuffix("ExecutionProvider") for name in runtime.get_available_providers()
        )
        return f"{runtime.__version__}, built with the providers {', '.join(providers)}"

    def on_cuda() -> str:
        # ONNX Runtime lists CUDA even where it cannot start, so open a session to find out.
        assert gpu is not None
        Session(load_onnx(MODEL_PATH).proto, MODEL_PATH, gpu=gpu.index).close()
        return "a session starts"

    checks = [_attempt("ONNX Runtime", version)]
    return [*checks, _attempt("ONNX Runtime on CUDA", on_cuda)] if gpu else checks


def _jetpack() -> Check:
    if jetson := find_jetson():
        return Check("JetPack", "ok", f"{jetson.jetpack} (L4T {jetson.l4t}) on {jetson.board}")
    return Check("JetPack", "note", "this is not a Jetson")
