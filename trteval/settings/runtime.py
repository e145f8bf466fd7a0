"""How a model is built and run."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from trteval.errors import InputError
from trteval.settings.conversion import ConversionSettings
from trteval.settings.data import AS_USUAL, ImageSize, Preprocessing, image_size
from trteval.settings.nms import METHODS, Thresholds
from trteval.settings.option import AT_LEAST_1, NOT_NEGATIVE, between, option

DEFAULT_SIDE = 640
# The folders are listed and not imported, so that --help stays quick.
RUNTIMES = sorted(
    path.parent.name for path in Path(__file__).parents[1].glob("backends/*/runtime.py")
)


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    """What only TensorRT's builder uses. None leaves the choice to it."""

    workspace: int | None = option(
        None, "The builder's scratch memory limit.", metavar="MIB", bounds=between(1, 2**30 - 1)
    )
    opt_level: int | None = option(
        None, "Higher builds slower, and runs faster.", metavar="0-5", bounds=between(0, 5)
    )
    timing_cache: Path | None = option(
        None, "The builder's timing cache.", metavar="FILE", shown="one in ./engines for each GPU"
    )


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """`workdir` holds `engines/` and `calib/`."""

    conversion: ConversionSettings = ConversionSettings()
    backend: str = option(
        "auto",
        "What runs the model. auto takes TensorRT if it can.",
        choices=("auto", *RUNTIMES),
    )
    device: str | None = option(
        None, "Where the model runs.", metavar="cpu|cuda[:N]", shown="a GPU if one works, else cpu"
    )
    nms_device: str = option(
        "auto", "Where NMS runs. auto is beside the model.", choices=("auto", "cpu", "cuda")
    )
    driver: str = option(
        "auto", "The package that drives the GPU.", choices=("auto", "cuda-bindings", "pycuda")
    )
    cuda_graph: bool = option(True, "Replay the GPU's work as a CUDA graph.")
    threads: int | None = option(
        None, "ONNX Runtime's threads.", bounds=AT_LEAST_1, shown="its own choice"
    )
    batch: int | None = option(
        None, "Images in a batch.", bounds=AT_LEAST_1, shown="the model's, or 1"
    )
    imgsz: ImageSize | None = option(
        None,
        "The input's side, or its height and width.",
        metavar="SIDE|HxW",
        parse=image_size,
        shown=f"the model's, or {DEFAULT_SIDE}",
    )
    rect: bool = option(False, "Pad as little as YOLOv5's rectangular validation does.")
    anchors: str | None = option(
        None,
        "Decode raw grids or undecoded boxes with these anchors.",
        metavar="yolov5|FILE",
        parse=os.fspath,
    )
    build: BuildSettings = BuildSettings()
    dla_core: int | None = option(
        None, "Run on this DLA core, falling back to the GPU.", metavar="N", bounds=NOT_NEGATIVE
    )
    plugins: tuple[Path, ...] = option((), "A plugin library.", keyword="plugin", metavar="FILE")
    preprocessing: Preprocessing = AS_USUAL
    thresholds: Thresholds = Thresholds()
    workdir: Path = Path()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", self.device or "cpu"):
            raise InputError(f"--device must be cpu, cuda or cuda:N, not {self.device!r}.")
        if self.rect and (
            isinstance(self.imgsz, tuple)
            or (self.batch or 1) > 1
            or self.preprocessing.resize == "stretch"
        ):
            raise InputError(
                "--rect chooses each image's input itself. Leave --batch and --resize stretch out, "
                "and give --imgsz one side."
            )
        if self.nms_needs_cpu and self.nms_device == "cuda":
            method = self.thresholds.scored.method
            raise InputError(f"--nms {method} runs on the CPU only. Leave --nms-device cuda out.")

    @property
    def needs_gpu(self) -> bool:
        return self.device not in (None, "cpu")

    @property
    def gpu_index(self) -> int:
        return int((self.device or "").partition(":")[2] or 0)

    @property
    def nms_needs_cpu(self) -> bool:
        return self.thresholds.scored.method in METHODS[1:]

    @property
    def engines_folder(self) -> Path:
        return self.workdir / "engines"

    @property
    def calib_folder(self) -> Path:
        return self.workdir / "calib"

    def for_prepared_file(self) -> "RunSettings":
        """For the file that these settings have converted and built already."""
        return replace(self, conversion=ConversionSettings(), build=BuildSettings(), anchors=None)
