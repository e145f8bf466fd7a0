"""The one place that imports ONNX Runtime and opens its sessions."""

import contextlib
import io
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

from trteval.errors import DeviceError, InputError, TrtevalError, describe_failure, lacks_memory
from trteval.model.rounding import with_fp16_rounding

DeviceTensor: TypeAlias = tuple[str, str, tuple[int, ...], int]  # name, dtype, shape, address

CUDA_PROVIDER = "CUDAExecutionProvider"
_CANNOT_START = r"Failed to load (shared )?library|CUDA failure (35|100|209)\b|cuDNN is unavailable"
_FATAL_ONLY = 4  # its errors reach us as exceptions, and need not be printed as well


class ProviderError(DeviceError):
    """ONNX Runtime cannot use CUDA here at all, whatever the model."""


def import_onnxruntime() -> Any:
    """The module, imported late so that telemetry is off before its library loads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        if lacks_memory(error):
            raise
        raise DeviceError(
            f"ONNX Runtime cannot be imported: {error}. "
            "Install exactly one of onnxruntime and onnxruntime-gpu."
        ) from None
    return onnxruntime


class Session:
    """An ONNX Runtime session that stays on the device it was opened for, or fails."""

    def __init__(
        self,
        graph: onnx.ModelProto,
        path: Path,
        *,
        gpu: int | None = None,
        stream: int | None = None,
        threads: int = 0,
        arena: bool = True,
    ) -> None:
        """With `arena`, runs are quicker, but keeping an output keeps much more memory."""
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = arena
        # Its idle threads would spin on the cores that decoding and NMS need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Q/DQ is computed as written. The fused integer kernels saturate on CPUs without VNNI.
        for key in ("disable_quant_qdq", "disable_double_qdq_remover", "x64quantprecision"):
            options.add_session_config_entry(f"session.{key}", "1")
        if gpu is None:
            graph = with_fp16_rounding(graph)
        self._path, self._gpu, self._stream = path, gpu, stream
        # It prints its complaints about providers, and stdout belongs to the results.
        with contextlib.redirect_stdout(io.StringIO()) as complaints:
            providers = self._providers(runtime)
            try:
                self._native = runtime.InferenceSession(
                    graph.SerializeToString(), options, providers, enable_fallback=False
                )
            except Exception as error:  # its exceptions share no base class
                if gpu is not None and re.search(_CANNOT_START, str(error)):
                    raise ProviderError(f"ONNX Runtime cannot start on CUDA. {error}") from None
                raise self._failure("load", error) from None
        self._native.disable_fallback()
        if gpu is not None and self._native.get_providers()[0] != CUDA_PROVIDER:
            raise ProviderError(
                f"ONNX Runtime {runtime.__version__} could not start on cuda:{gpu}. Install the "
                "CUDA and cuDNN that it was built for: pip install 'onnxruntime-gpu[cuda,cudnn]'. "
                + " ".join(complaints.getvalue().split())
            )

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> list[Any]:
        try:
            return list(self._native.run(outputs, inputs))
        except Exception as error:
            raise self._failure("run", error) from None

    def bind(self, image: DeviceTensor, output: DeviceTensor) -> None:
        """Have `enqueue` read and write these buffers on the session's GPU."""
        self._binding = self._native.io_binding()
        for bind, (name, dtype, shape, address) in (
            (self._binding.bind_input, image),
            (self._binding.bind_output, output),
        ):
            bind(name, "cuda", self._gpu, np.dtype(dtype).type, list(shape), address)
        self._run_options = import_onnxruntime().RunOptions()
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def enqueue(self) -> None:
        """Queue one run on the session's stream, and do not wait for it."""
        try:
            self._native.run_with_iobinding(self._binding, self._run_options)
        except Exception as error:
            raise self._failure("run", error) from None

    def close(self) -> None:
        self._binding = self._native = None

    def _providers(self, runtime: Any) -> list[Any]:
        if self._gpu is None:
            return ["CPUExecutionProvider"]
        if CUDA_PROVIDER not in runtime.get_available_providers():
            raise ProviderError(
                f"ONNX Runtime {runtime.__version__} was built without CUDA. "
                "Uninstall it, and install onnxruntime-gpu."
            )
        if hasattr(runtime, "preload_dlls"):  # from 1.21; finds CUDA and cuDNN in their wheels
            runtime.preload_dlls()
        # TF32 would round an FP32 graph's operands to 10 bits.
        settings = {"device_id": str(self._gpu), "use_tf32": "0"}
        if self._stream is not None:
            settings["user_compute_stream"] = str(self._stream)
        return [(CUDA_PROVIDER, settings), "CPUExecutionProvider"]

    def _failure(self, action: str, error: Exception) -> Exception:
        reason = " ".join(str(error).split())
        if self._gpu is None and lacks_memory(error):
            return TrtevalError(f"{self._path}: {describe_failure(error)}")
        if self._gpu is None:
            return InputError(f"{self._path}: ONNX Runtime cannot {action} this model: {reason}")
        return DeviceError(
            f"{self._path}: ONNX Runtime cannot {action} this model on cuda:{self._gpu}: {reason}"
        )
