"""The one pip line that gives this machine the packages that can run on it."""

import platform
import sys
from importlib import metadata

from trteval.backends.tensorrt.packages import RTX_CAPABILITIES, installed_cuda_majors, is_installed
from trteval.backends.tensorrt.versions import MODULES
from trteval.cuda.gpus import Gpu

# PyPI's builds are for CUDA 11 up to 1.18, for CUDA 12 up to 1.26, and then for CUDA 13.
_ONNXRUNTIME = {
    11: "onnxruntime-gpu==1.18.1",
    12: "onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27",
    13: "onnxruntime-gpu[cuda,cudnn]>=1.21",
}


def has_onnxruntime_for(gpu: Gpu) -> bool:
    """On PyPI, for every Python. Before Volta, it needs cuDNN 9 where TensorRT needs cuDNN 8."""
    return gpu.capability >= 70 and platform.machine() in ("x86_64", "AMD64")


def workstation_line(gpu: Gpu) -> str:
    cuda = min(max(gpu.cuda_major, 11), 13)
    only_rtx = is_installed("tensorrt_rtx") and not _has_tensorrt()
    module = MODULES[only_rtx and cuda > 11 and gpu.capability in RTX_CAPABILITIES]
    wanted = [*_tensorrt(module, cuda, gpu.capability), f"cuda-bindings=={cuda}.*"]
    wanted.append("nvidia-cuda-nvrtc==13.*" if cuda == 13 else f"nvidia-cuda-nvrtc-cu{cuda}")
    # Builds for two CUDA versions share one folder, as do ONNX Runtime's for the CPU and the GPU.
    stale = [name for name in _distributions(module) if _is_stale(name, module, cuda, gpu)]
    if has_onnxruntime_for(gpu):
        wanted += [_ONNXRUNTIME[cuda], *(["numpy<2"] if cuda == 11 else [])]
        stale += ["onnxruntime", "onnxruntime-gpu"] if is_installed("onnxruntime") else []
    return _line(stale, wanted)


def jetson_line(cuda_major: int | None, replaces_onnxruntime: bool) -> str | None:
    """TensorRT and nvcc come with JetPack. An ONNX Runtime that works is kept."""
    wanted = [f"cuda-bindings=={cuda_major}.*"] if cuda_major else []
    stale = [name for module in MODULES for name in _distributions(module) if "-cu" in name]
    if replaces_onnxruntime:
        sound = "onnxruntime==1.18.1" if sys.version_info < (3, 11) else "onnxruntime>=1.28"
        wanted += [sound, "numpy<2"]
        stale += [name for name in ("onnxruntime", "onnxruntime-gpu") if is_installed(name)]
    return _line(stale, wanted) if wanted else None


def _tensorrt(module: str, cuda: int, capability: int) -> list[str]:
    """Volta needs TensorRT 10.4 and cuDNN 9.10 at the latest, and older GPUs TensorRT 8."""
    name = f"{module.replace('_', '-')}-cu{cuda}"
    if capability >= 75:
        return [name]
    if capability >= 70:
        return [f"{name}==10.4.*", *(["nvidia-cudnn-cu12<9.11"] if cuda == 12 else [])]
    version = "8.6.1" if cuda == 12 else "8.5.3.1"
    return [f"tensorrt=={version}", f"nvidia-cudnn-cu{cuda}==8.9.*"]


def _has_tensorrt() -> bool:
    return is_installed("tensorrt") or bool(installed_cuda_majors("tensorrt"))


def _distributions(module: str) -> list[str]:
    stem = module.replace("_", "-")
    names = {str(one.name).lower().replace("_", "-") for one in metadata.distributions()}
    return sorted(name for name in names if name == stem or name.startswith(f"{stem}-cu"))


def _is_stale(name: str, module: str, cuda: int, gpu: Gpu) -> bool:
    has_other = any(major != cuda for major in installed_cuda_majors(module))
    return has_other or (gpu.capability < 70 and "-cu" in name)


def _line(stale: list[str], wanted: list[str]) -> str:
    """In double quotes, which every shell reads alike."""
    quoted = (f'"{name}"' if set(name) & set("<>*[") else name for name in wanted)
    removal = f"pip uninstall -y {' '.join(stale)} && " if stale else ""
    return f"{removal}pip install {' '.join(quoted)}"
