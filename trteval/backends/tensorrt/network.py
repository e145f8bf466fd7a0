"""A TensorRT engine as a network. One runtime API serves every version from 8.5 on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trteval.backends.gpu import Network
from trteval.backends.layer_times import RUNS, LayerTime, medians
from trteval.backends.tensorrt.layers import Layer, inspect_layers, lowest_precision, require_dla
from trteval.backends.tensorrt.loading import LoadedEngine
from trteval.backends.tensorrt.versions import DTYPE_BYTES, dtype_name
from trteval.cuda.driver import Driver, Stream
from trteval.data.images.input_format import InputFormat, image_shape
from trteval.data.images.letterbox import Size
from trteval.errors import InputError
from trteval.model.describe import INPUT_TYPES, OUTPUT_TYPES, choose_shape, input_format_of
from trteval.model.detector import Detector
from trteval.model.head import GraphNms, Output
from trteval.model.head_layout import Signature
from trteval.model.heads import find_head, settle
from trteval.model.inputs import (
    Declared,
    find_image_input,
    find_size_input,
    has_channels_last,
)
from trteval.model.onnx_file import OnnxFile
from trteval.progress import Stopwatch
from trteval.settings.data import AS_USUAL, ImageSize
from trteval.settings.runtime import RunSettings

_READABLE = (*OUTPUT_TYPES, "int32", "int64", "uint8")
_MOST_BYTES = 64 << 20


class TrtNetwork(Network):
    """Types and shapes come from the engine. The batch and size default to its profile's best.

    With `least_batch`, the batch defaults to the profile's least. `graph` is what the engine was
    built from, if that is at hand.
    """

    _context: Any

    def __init__(
        self,
        driver: Driver,
        loaded: LoadedEngine,
        graph: OnnxFile | None,
        settings: RunSettings,
        least_batch: bool = False,
    ) -> None:
        self._loaded = loaded
        file, stream = loaded.file, driver.stream()
        self._context = self._runtime_config = self._profiler = None
        driver.on_close(self._release)
        inputs, outputs = self._tensors()
        image, size_input = find_image_input(file.path, inputs), find_size_input(inputs)
        profile, shape = self._choose_profile(
            image, inputs[image], settings.batch, settings.imgsz, least_batch
        )
        batch, size = choose_shape(file.path, shape, None, None)
        shapes = {image: shape} | ({size_input: (batch, 2)} if size_input else {})
        self._start_context(shapes, profile, stream)

        described = [self._output(name) for name in outputs]
        manifest = file.manifest
        nms = manifest.graph_nms if manifest else GraphNms()
        signature = Signature(described, batch, size, file.names, nms, self._at_most)
        head = find_head(file.path, signature)
        self._open_ended = [one.name for one in described if -1 in one.shape]
        if head.anchors and (self._open_ended or set(head.outputs.values()) - set(described)):
            raise InputError(
                f"{file.path}: its outputs, {', '.join(map(str, described))}, do not follow from "
                f"an input of {list(shape)}. Export the detector again, and do not edit its axes."
            )
        self.layers: Sequence[Layer] = inspect_layers(loaded.trt, loaded.engine)
        require_dla(file.path, self.layers, loaded.dla_core)
        detector = Detector(
            path=str(file.path.absolute()),
            sha256=file.sha256,
            precision=manifest.recipe.precision if manifest else lowest_precision(self.layers),
            input=image,
            input_type=self._plain_type(image, INPUT_TYPES),
            output_type=self._plain_type(head.output, OUTPUT_TYPES),
            batch=batch,
            size=size,
            head=head,
            names=file.names,
            other_outputs=head.others_among([one for one in described if one.dtype in _READABLE]),
            channels_last=has_channels_last(shape),
            size_input=size_input,
        )
        super().__init__(driver, stream, detector)

        addresses = dict(zip((one.name for one in detector.outputs), self.outputs, strict=True))
        addresses[image] = self.input
        if size_input:
            sizes = np.array([size] * batch, dtype_name(loaded.engine.get_tensor_dtype(size_input)))
            addresses[size_input] = driver.constant(sizes, stream)
        for one in described:  # TensorRT writes every output, wanted or not
            if one.name not in addresses:
                nbytes = max(math.prod(one.shape), 1) * DTYPE_BYTES.get(one.dtype, 1)
                addresses[one.name] = driver.allocate(nbytes)
        for name, address in addresses.items():
            if not self._context.set_tensor_address(name, address):
                raise loaded.failure(f"bind {name}")
        self._others = {
            one: addresses[one.name] for one in described if one.name in detector.other_outputs
        }
        cold = Stopwatch()
        settled = settle(detector, graph, self.run_blank)
        self.cold_ms = cold.elapsed_ms
        known = self._known_input(graph, size)
        self.detector = settled.fed(known or settled.input_format, settings.preprocessing)

    def _known_input(self, graph: OnnxFile | None, size: Size) -> InputFormat | None:
        if graph:
            return input_format_of(graph, size[::-1], AS_USUAL)
        manifest = self._loaded.file.manifest
        return manifest.input_format if manifest else None

    def enqueue(self) -> None:
        # Clear variable-length outputs, so that no row of the last image is left in them.
        for output, address in zip(self.detector.outputs, self.outputs, strict=True):
            if output.name in self._open_ended:
                self._driver.zero(address, output.nbytes, self.stream)
        if not self._context.execute_async_v3(self.stream):
            raise self._loaded.failure("run it")

    def can_capture(self) -> bool:
        # For a variable-length output TensorRT waits for the GPU, which a capture forbids.
        return not self._open_ended and self._loaded.trt.can_capture(self._context, self.stream)

    def time_layers(self) -> list[LayerTime]:
        reports: list[tuple[str, float]] = []
        self._profiler = self._loaded.trt.profile(self._context, lambda *one: reports.append(one))
        for _ in range(RUNS):
            self.enqueue()  # with a profiler, it waits for the GPU and then reports
        return _layer_times(reports, self.layers)

    def _output(self, name: str) -> Output:
        dtype = dtype_name(self._loaded.engine.get_tensor_dtype(name))
        return Output(name, dtype, tuple(self._context.get_tensor_shape(name)))

    def _at_most(self, output: Output) -> Output:
        """With room for the most rows that TensorRT can write. They must follow one another."""
        if -1 not in output.shape:
            return output
        lead = output.shape.index(-1)
        row = replace(output, shape=output.shape[lead + 1 :])
        most = self._context.get_max_output_size(output.name)
        if -1 in row.shape or math.prod(output.shape[:lead]) > 1 or not 0 < most <= _MOST_BYTES:
            raise InputError(
                f"{self._loaded.file.path}: its output {output} has no bounded list of rows. "
                "Export it with a cap on the detections and a batch of 1, or without NMS."
            )
        return replace(output, shape=(*output.shape[:lead], -(-most // row.nbytes), *row.shape))

    def _release(self) -> None:
        self._context = None  # before all that it uses, and the engine before its runtime
        self._runtime_config = self._profiler = None
        self._loaded.close()

    def _tensors(self) -> tuple[dict[str, Declared], list[str]]:
        """Give each input's shape, and the outputs' names."""
        engine = self._loaded.engine
        names = [engine.get_tensor_name(n) for n in range(engine.num_io_tensors)]
        inputs: dict[str, Declared] = {
            name: [side if side > 0 else None for side in engine.get_tensor_shape(name)]
            for name in names
            if engine.get_tensor_mode(name) == self._loaded.trt.api.TensorIOMode.INPUT
        }
        return inputs, [name for name in names if name not in inputs]

    def _choose_profile(
        self,
        image: str,
        declared: Declared,
        batch: int | None,
        imgsz: ImageSize | None,
        least_batch: bool,
    ) -> tuple[int, tuple[int, ...]]:
        """The first profile that holds the shape asked for, and that shape."""
        loaded, path = self._loaded, self._loaded.file.path
        fixed_batch, size = choose_shape(path, declared, batch, imgsz)
        channels_last = has_channels_last(declared)
        if None not in declared:
            return 0, image_shape(fixed_batch, size, channels_last)
        ranges = []
        for profile in range(loaded.engine.num_optimization_profiles):
            low, best, high = map(list, loaded.engine.get_tensor_profile_shape(image, profile))
            sides = size if imgsz else choose_shape(path, best, None, None)[1]
            shape = image_shape(batch or (low if least_batch else best)[0], sides, channels_last)
            if all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True)):
                return profile, shape
            ranges.append(f"{low} to {high}")
        raise InputError(
            f"{path}: an input of {list(shape)} is outside its profile, {' or '.join(ranges)}. "
            "Change --batch or --imgsz, or build the engine again with them."
        )

    def _start_context(
        self, shapes: Mapping[str, tuple[int, ...]], profile: int, stream: Stream
    ) -> None:
        self._context, self._runtime_config = self._loaded.trt.create_context(self._loaded.engine)
        if self._context is None:
            raise self._loaded.failure("prepare it to run")
        if profile and not self._context.set_optimization_profile_async(profile, stream):
            raise self._loaded.failure(f"select profile {profile}")
        for name, shape in shapes.items():
            if not self._context.set_input_shape(name, shape):
                raise self._loaded.failure(f"take an input of {list(shape)}")

    def _plain_type(self, name: str, types: Sequence[str]) -> str:
        loaded = self._loaded
        dtype = dtype_name(loaded.engine.get_tensor_dtype(name))
        layout = loaded.engine.get_tensor_format(name).name
        if dtype not in types or layout != "LINEAR":
            raise InputError(
                f"{loaded.file.path}: its tensor {name} is {dtype} in the format {layout}. "
                "Build it with linear FP32 or FP16 inputs and outputs."
            )
        return dtype


def _layer_times(reports: Iterable[tuple[str, float]], layers: Sequence[Layer]) -> list[LayerTime]:
    """Turn what TensorRT's profiler reported in RUNS runs into a time for each kernel."""
    known = {layer.name: layer for layer in layers}
    times = []
    for name, ms in medians(reports).items():
        own = known.get(name, Layer(name, "", None))
        if own.is_kernel:
            times.append(LayerTime(name, ms, own.precision, own.type, own.is_reformat, own.nodes))
    return times
