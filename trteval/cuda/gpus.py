"""Ask the NVIDIA driver which GPUs there are. This needs neither pycuda nor cuda-bindings."""

import ctypes
import sys
from dataclasses import dataclass

from trteval.errors import DeviceError

_SM_COUNT, _INTEGRATED, _MAJOR, _MINOR = 16, 18, 75, 76  # values of CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    """`capability` is 87 for sm_87. `driver_cuda` is the newest CUDA that the driver supports."""

    index: int
    name: str
    capability: int
    sm_count: int
    memory_mib: int
    integrated: bool
    driver_cuda: str

    def __str__(self) -> str:
        size = f"{self.sm_count} SMs, {self.memory_mib / 1024:.1f} GiB"
        return f"{self.name} (sm_{self.capability}, {size})"

    @property
    def driver_major(self) -> int:
        return int(self.driver_cuda.partition(".")[0])

    @property
    def cuda_major(self) -> int:
        """The newest CUDA whose packages run here. CUDA 13 dropped the GPUs before Turing."""
        return self.driver_major if self.capability >= 75 else min(self.driver_major, 12)


def find_gpu(index: int = 0) -> Gpu:
    """Describe one GPU, without creating a context. Raises DeviceError, saying why, if absent."""
    _call("cuInit", 0)
    count = _ask("cuDeviceGetCount")
    if index >= count:
        raise DeviceError(f"there is no cuda:{index}; the driver lists {count}, numbered from 0.")
    device = _ask("cuDeviceGet", index)
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    _call("cuDeviceGetName", name, len(name), device)
    _call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    major, minor, sm_count, integrated = (
        _ask("cuDeviceGetAttribute", attribute, device)
        for attribute in (_MAJOR, _MINOR, _SM_COUNT, _INTEGRATED)
    )
    version = _ask("cuDriverGetVersion")
    return Gpu(
        index=index,
        name=name.value.decode(errors="replace"),
        capability=major * 10 + minor,
        sm_count=sm_count,
        memory_mib=memory.value >> 20,
        integrated=bool(integrated),
        driver_cuda=f"{version // 1000}.{version % 1000 // 10}",
    )


def pci_bus_id(index: int) -> str:
    bus = ctypes.create_string_buffer(32)
    _call("cuDeviceGetPCIBusId", bus, len(bus), _ask("cuDeviceGet", index))
    return bus.value.decode()


def _call(function: str, *arguments: object) -> None:
    library = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        driver = ctypes.CDLL(library)
    except OSError:
        raise DeviceError(
            f"there is no NVIDIA driver ({library} was not found). Install it or, in a container, "
            "pass the GPU in with --gpus all or --runtime nvidia."
        ) from None
    if status := getattr(driver, function)(*arguments):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        raise DeviceError(
            f"the NVIDIA driver finds no usable GPU ({function}: "
            f"{name.value.decode() if name.value else status}). "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )


def _ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _call(function, ctypes.byref(answer), *arguments)
    return answer.value
