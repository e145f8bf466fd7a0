"""Choose between the two driver packages."""

from importlib import import_module

from trteval.cuda.bindings_driver import BindingsDriver
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.cuda.pycuda_driver import PycudaDriver
from trteval.errors import SEE_DOCTOR, DeviceError

# cuda-bindings comes first, since only it has CUDA graphs.
DRIVERS: dict[str, type[Driver]] = {one.name: one for one in (BindingsDriver, PycudaDriver)}


def driver_version(name: str, gpu: Gpu | None) -> str:
    """The package's version. Raises DeviceError if it is absent, or too new for this driver."""
    major = gpu.driver_major if gpu else None
    try:
        if name == "pycuda":
            version = import_module("pycuda").VERSION_TEXT
            built_for = import_module("pycuda.driver").get_version()[0]
        else:
            built_for = import_module("cuda.bindings.driver").CUDA_VERSION // 1000
            version = import_module("cuda.bindings").__version__
    except ImportError as error:
        cause = "is not installed" if isinstance(error, ModuleNotFoundError) else f"fails ({error})"
        fix = "Run pip install pycuda." if name == "pycuda" else SEE_DOCTOR
        raise DeviceError(f"{name} {cause}. {fix}") from None
    if major and built_for > major:
        rebuild = f"Build it again with the CUDA {major} toolkit."
        raise DeviceError(
            f"{name} {version} is for CUDA {built_for}, and the driver has only CUDA {major}. "
            + (rebuild if name == "pycuda" else SEE_DOCTOR)
        )
    return str(version)


def choose_driver(gpu: Gpu, wanted: str = "auto") -> type[Driver]:
    faults = []
    for name in DRIVERS if wanted == "auto" else [wanted]:
        try:
            driver_version(name, gpu)
            return DRIVERS[name]
        except DeviceError as error:
            faults.append(str(error))
    lead = "neither cuda-bindings nor pycuda can be used. One is enough: " if faults[1:] else ""
    raise DeviceError(lead + " ".join(faults))
