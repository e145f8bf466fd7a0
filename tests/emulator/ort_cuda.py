"""A double of ONNX Runtime's CUDA provider, with I/O binding on a user's stream."""

import inspect
import os

import numpy as np
import onnxruntime

from tests.emulator.inference import enqueue_inference

CUDA = "CUDAExecutionProvider"


class Binding:
    def __init__(self):
        self.image, self.outputs = None, []

    def bind_input(self, *arguments):
        self.image = self._tensor(onnxruntime.IOBinding.bind_input, arguments)

    def bind_output(self, *arguments):
        self.outputs.append(self._tensor(onnxruntime.IOBinding.bind_output, arguments))

    def _tensor(self, real_method, arguments):
        given = inspect.signature(real_method).bind(self, *arguments).arguments
        assert (given["device_type"], given["device_id"]) == ("cuda", 0)
        return [given[key] for key in ("name", "element_type", "shape", "buffer_ptr")]


class Session(onnxruntime.InferenceSession):
    def __init__(self, model, options, providers, **keywords):
        self.cuda = providers[0][1] if providers[0][0] == CUDA else None
        assert self.cuda is None or self.cuda["use_tf32"] == "0"
        super().__init__(model, options, ["CPUExecutionProvider"], **keywords)

    def get_providers(self):
        return [CUDA] * bool(self.cuda) + super().get_providers()

    def run(self, *arguments):
        if self.cuda and os.environ.get("DOUBLE_FAULT") == "no cuDNN":  # it is loaded on first use
            raise RuntimeError("cuDNN is unavailable or disabled for CUDA Execution Provider")
        return super().run(*arguments)

    def io_binding(self):
        return Binding()

    def run_with_iobinding(self, binding, run_options):
        assert run_options.get_run_config_entry("disable_synchronize_execution_providers") == "1"
        stream = int(self.cuda["user_compute_stream"])
        enqueue_inference(self._run_bound, stream, [binding.image], binding.outputs)

    def _run_bound(self, outputs, feed):
        if os.environ.get("DOUBLE_FAULT") == "first node on the CPU":  # it saw the buffer once
            feed = {name: np.zeros_like(array) for name, array in feed.items()}
        return self.run(outputs, feed)


def install(monkeypatch):
    monkeypatch.setattr("trteval.model.session.call_in_child", lambda job, to, **_: job(to))
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
