"""Which of TensorRT's pip packages are installed, and whether they can run on a GPU."""

from importlib import metadata

from trteval.backends.tensorrt.versions import TensorRT
from trteval.cuda.gpus import Gpu
from trteval.errors import SEE_DOCTOR, DeviceError

RTX_CAPABILITIES = (75, 80, 86, 89, 120, 121)
# The first compute capability that each version no longer goes below.
_OLDEST_GPU = {(10, 5): 75, (10, 0): 70}


def is_installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))


def installed_cuda_majors(module: str) -> list[int]:
    """Of this module's libraries from pip. A Jetson's come from the system, and have none."""
    return [major for major in (11, 12, 13) if is_installed(f"{module}_cu{major}_libs")]


def require_fit(trt: TensorRT, gpu: Gpu) -> None:
    """A TensorRT that does not fit imports well, and fails or crashes only when it is used."""
    newer = [major for major in installed_cuda_majors(trt.module) if major > gpu.cuda_major]
    oldest = (
        75
        if trt.is_rtx
        else max((sm for v, sm in _OLDEST_GPU.items() if trt.release >= v), default=0)
    )
    if gpu.capability < oldest:
        cause = f"needs a GPU of sm_{oldest} or later, and {gpu.name} is sm_{gpu.capability}"
    elif newer:
        cause = f"is for CUDA {newer[-1]}, and this driver and GPU run only CUDA {gpu.cuda_major}"
    else:
        return
    raise DeviceError(f"{trt} {cause}. {SEE_DOCTOR}")
