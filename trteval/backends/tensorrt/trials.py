"""Build cut or changed copies of a graph as its engine was built, and run them."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trteval.backends.runtime import Artifact
from trteval.backends.tensorrt.file import EngineFile
from trteval.backends.tensorrt.jobs import Buildable, make_job, run_job
from trteval.backends.tensorrt.loading import LoadedEngine
from trteval.backends.tensorrt.runtime import TensorRtRuntime
from trteval.backends.tensorrt.store import (
    EngineTarget,
    obtain_engine,
    recipe_of,
    timing_cache_path,
)
from trteval.backends.tensorrt.versions import dtype_name
from trteval.boxes import Floats
from trteval.cuda.driver import Driver
from trteval.model.onnx_file import OnnxFile
from trteval.model.parts import Tensors
from trteval.progress import Progress, within
from trteval.settings.runtime import RunSettings


@dataclass
class TrialBuilder:
    """It counts its `builds`. `folder` is temporary.

    They use the timing cache, so they are quick and get the same kernels.
    """

    runtime: TensorRtRuntime
    settings: RunSettings
    fp16_flag: bool
    folder: Path
    builds: int = 0

    def whole(self, graph: OnnxFile, progress: Progress) -> Artifact:
        """Build a graph that is still a detector."""
        runtime, source = self.runtime, Buildable(graph, self.fp16_flag)
        target = EngineTarget(self.folder / "whole.engine", overwrite=True)
        progress = self._counted(progress)
        engine = obtain_engine(source, self.settings, runtime.trt, runtime.gpu, target, progress)
        return Artifact(graph, runtime, engine)

    def outputs(
        self, graph: OnnxFile, batches: Iterable[Floats], progress: Progress
    ) -> Iterator[Tensors]:
        """Build any graph with one input, and give its outputs for each batch."""
        trt, gpu, settings = self.runtime.trt, self.runtime.gpu, self.settings
        assert gpu and self.runtime.driver
        source = Buildable(graph, self.fp16_flag)
        recipe = recipe_of(source, settings, trt, gpu)
        job = make_job(source, settings, recipe, timing_cache_path(recipe, settings))
        log = self.folder / "part.log"
        built = run_job(graph, job, trt, gpu, log, self._counted(progress))
        file = EngineFile(graph.path, "", built.plan, None, None)
        with closing(self.runtime.driver(gpu)) as driver:
            loaded = LoadedEngine(trt, file, gpu, (), settings.dla_core)
            run = _PlainRun(driver, loaded, job.image, job.shape)
            yield from map(run, batches)

    def _counted(self, progress: Progress) -> Progress:
        self.builds += 1
        return within(progress, f"Build {self.builds}")


class _PlainRun:
    """Runs an engine from one host array to others. Closing the driver releases it."""

    def __init__(
        self, driver: Driver, loaded: LoadedEngine, image: str, shape: tuple[int, ...]
    ) -> None:
        self._driver, self._loaded, self._image = driver, loaded, image
        self._stream = driver.stream()
        self._context: Any
        self._context, self._config = loaded.trt.create_context(loaded.engine)
        driver.on_close(self._release)
        if self._context is None or not self._context.set_input_shape(image, shape):
            raise loaded.failure("prepare it to run")
        self._buffers = {}
        for name in map(loaded.engine.get_tensor_name, range(loaded.engine.num_io_tensors)):
            dtype = dtype_name(loaded.engine.get_tensor_dtype(name))
            host = driver.pinned(tuple(self._context.get_tensor_shape(name)), dtype)
            self._buffers[name] = host, driver.allocate(host.nbytes)
            self._context.set_tensor_address(name, self._buffers[name][1])

    def __call__(self, batch: Floats) -> Tensors:
        driver, stream, outputs = self._driver, self._stream, dict(self._buffers)
        host, address = outputs.pop(self._image)
        np.copyto(host, batch)
        driver.upload(address, host, stream)
        if not self._context.execute_async_v3(stream):
            raise self._loaded.failure("run it")
        for host, address in outputs.values():
            driver.download(host, address, stream)
        driver.record(done := driver.event(), stream)
        driver.synchronize(done)
        return {name: host.astype(np.float32) for name, (host, _) in outputs.items()}

    def _release(self) -> None:
        self._context = self._config = None  # before the engine
        self._loaded.close()
