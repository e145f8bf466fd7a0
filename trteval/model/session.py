"""The one place that opens ONNX Runtime's sessions."""

import contextlib
import io
import re
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

from trteval.errors import (
    SEE_DOCTOR,
    DeviceError,
    InputError,
    TrtevalError,
    describe_failure,
    lacks_memory,
)
from trteval.model.graph_nms import refuse_plugin_nms
from trteval.model.inputs import with_one_input
from trteval.model.ort_library import import_onnxruntime, one_convolution
from trteval.model.rounding import with_fp16_rounding
from trteval.progress import Progress, silent
from trteval.system.children import CrashError, call_in_child

DeviceTensor: TypeAlias = tuple[str, str, tuple[int, ...], int]  # name, dtype, shape, address

CUDA_PROVIDER = "CUDAExecutionProvider"
_CANNOT_START = r"Failed to load (shared )?library|CUDA failure (35|100|209)\b|cuDNN is unavailable"
_FULL_GPU = r"out of memory|ALLOC_FAILED"
_FATAL_ONLY = 4  # its errors reach us as exceptions, and need not be printed as well


class ProviderError(DeviceError):
    """ONNX Runtime cannot use CUDA here at all, whatever the model."""


def require_cuda_provider(gpu: int) -> None:
    """Run one convolution. Without cuDNN a session starts, and then fails or aborts as it runs."""
    try:
        call_in_child(partial(_convolve, gpu), silent, cleans_up=False)
    except CrashError as error:
        cause = f"{error.ending} on CUDA, as it does with a part of cuDNN missing"
        raise ProviderError(f"ONNX Runtime {cause}. {SEE_DOCTOR} {error}") from None


def _convolve(gpu: int, _: Progress) -> None:
    try:
        with closing(Session(one_convolution(), Path("A test convolution"), gpu=gpu)) as session:
            session.run(None, {"x": np.ones((1, 1, 4, 4), np.float32)})
    except DeviceError as error:
        if isinstance(error, ProviderError) or lacks_memory(error) or _is_full(error):
            raise
        cause = "finds no usable cuDNN" if "cudnn" in str(error).lower() else "cannot run on CUDA"
        raise ProviderError(f"ONNX Runtime {cause}. {SEE_DOCTOR} {error}") from None


def _is_full(error: Exception) -> bool:
    return bool(re.search(_FULL_GPU, str(error)))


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
        profile: Path | None = None,
    ) -> None:
        """With `arena`, runs are quicker, but keeping an output keeps much more memory.

        `profile` is a folder, in which each node's time is recorded until `end_profile`.
        """
        refuse_plugin_nms(graph.graph, path)
        graph = with_one_input(graph)
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = arena
        # From its second run, 1.18's memory plan corrupts a graph in which a result is never read.
        nodes = graph.graph.node
        read = {"", *(one.name for one in graph.graph.output), *(n for x in nodes for n in x.input)}
        options.enable_mem_pattern = all(name in read for node in nodes for name in node.output)
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile / "profile")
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
                    message = f"ONNX Runtime cannot start on CUDA. {SEE_DOCTOR} {error}"
                    raise ProviderError(message) from None
                raise self._failure("load", error) from None
        self._native.disable_fallback()
        if gpu is not None and self._native.get_providers()[0] != CUDA_PROVIDER:
            raise ProviderError(
                f"ONNX Runtime {runtime.__version__} could not start on cuda:{gpu}, which needs "
                f"the CUDA and cuDNN that it was built for. {SEE_DOCTOR} "
                + " ".join(complaints.getvalue().split())
            )

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> list[Any]:
        try:
            return list(self._native.run(outputs, inputs))
        except Exception as error:
            raise self._failure("run", error) from None

    def bind(self, image: DeviceTensor, outputs: Sequence[DeviceTensor]) -> None:
        """Have `enqueue` read and write these buffers on the session's GPU."""
        self._binding = self._native.io_binding()
        for bind, (name, dtype, shape, address) in (
            (self._binding.bind_input, image),
            *((self._binding.bind_output, output) for output in outputs),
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

    def end_profile(self) -> Path:
        return Path(self._native.end_profiling())

    def close(self) -> None:
        self._binding = self._native = None

    def _providers(self, runtime: Any) -> list[Any]:
        if self._gpu is None:
            return ["CPUExecutionProvider"]
        if CUDA_PROVIDER not in runtime.get_available_providers():
            raise ProviderError(
                f"ONNX Runtime {runtime.__version__} was built without CUDA. {SEE_DOCTOR}"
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
