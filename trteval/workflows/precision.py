"""`--precision` on the verbs that run a model: convert it, and keep the result in `engines/`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import trteval
from trteval.data.classes import left_out
from trteval.data.dataset import Dataset
from trteval.data.letterbox import AS_YOLOV5, Preprocessing
from trteval.data.load import load_dataset
from trteval.data.options import DataOptions
from trteval.data.unlabelled import calibration_sample
from trteval.engine.calibration import CALIBRATORS, from_cache, from_images, is_cache
from trteval.engine.file import EngineFile
from trteval.engine.store import ENGINES, BuildOptions
from trteval.engine.versions import TensorRT
from trteval.errors import InputError, require_choice
from trteval.files import PathLike, sha256_of, write_atomically
from trteval.json_files import to_json
from trteval.model.detector import PRECISIONS
from trteval.model.onnx_file import OnnxFile, load_onnx
from trteval.progress import Progress
from trteval.quantization.convert import DEFAULT_SHARE, Int8Maker, convert_float
from trteval.quantization.prepare import require_float
from trteval.quantization.subject import Subject
from trteval.workflows.calibrate import SAMPLES, obtain_ranges
from trteval.workflows.models import pair_classes
from trteval.workflows.search import SEARCH_FLOOR, search

log = logging.getLogger(__name__)
NEEDS_CALIBRATION = (
    "INT8 needs calibration data. Give --calib a folder of unlabelled images like those that the "
    "model will see, or a file from `trteval calibrate`."
)


@dataclass(frozen=True)
class Tuning:
    """The labelled set on which the INT8 is searched for, and the AP points that it may lose."""

    data: str
    max_drop: float
    class_map: dict[str, str]
    names: list[str] | None
    exif: bool

    def load(self) -> Dataset:
        without = left_out(self.class_map)
        options = DataOptions(names=self.names, exif=self.exif, without_classes=without)
        return load_dataset(Path(self.data), options)


@dataclass(frozen=True)
class PrecisionOptions:
    """Without a `precision`, a graph keeps its own."""

    precision: str | None = None
    calib: PathLike | None = None
    calibrator: str | None = None
    preprocessing: Preprocessing = AS_YOLOV5
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        require_choice("--precision", self.precision, (None, *PRECISIONS))
        require_choice("--calibrator", self.calibrator, (None, *CALIBRATORS))
        if (self.calib is not None or self.calibrator) and self.precision != "int8":
            raise InputError("--calib and --calibrator are for INT8. Add --precision int8.")

    @property
    def is_implicit(self) -> bool:
        """Whether TensorRT itself is to calibrate."""
        return bool(self.calibrator) or (self.calib is not None and is_cache(Path(self.calib)))

    def check(self, model: OnnxFile | EngineFile) -> None:
        """Refuse now what would fail only after a GPU has been found."""
        if isinstance(model, EngineFile):
            if self.precision:
                raise InputError(
                    f"{model.path}: an engine has the precision that it was built with. Leave "
                    "--precision out, or give its ONNX file."
                )
        elif self.precision and not self._keeps(model):
            require_float(model)
            if self.precision == "int8" and self.calib is None:
                raise InputError(NEEDS_CALIBRATION)

    def apply(self, model: OnnxFile, imgsz: int | None, base: str, progress: Progress) -> OnnxFile:
        if not self.precision or self._keeps(model):
            return model
        if self.calib is None:
            return _kept(convert_float(model, self.precision))

        subject = Subject(model, imgsz, self.preprocessing)
        maker = Int8Maker(subject, obtain_ranges(subject, Path(self.calib), progress).ranges, base)
        if self.tuning:
            return _searched(maker, self.tuning, progress)
        ranges = maker.ranges
        recipe = [ranges.conditions.key(ranges.images), ranges.limits, ranges.harm, maker.can_refit]
        path = _place(model, "int8", sha256_of(to_json([trteval.__version__, base, recipe])))
        int8 = maker.choose(DEFAULT_SHARE)
        if path.exists():
            log.info("Reusing %s", path)
        else:
            write_atomically(path, maker.make(int8, progress).proto.SerializeToString())
        log.info(
            "%.1f%% of the multiply-adds are in INT8. In float: %s.",
            100 * maker.layout.share(int8),
            ", ".join(layer.name for layer in maker.float_layers(int8)) or "only the decode tail",
        )
        return load_onnx(path)

    def for_tensorrt(
        self, model: OnnxFile, build: BuildOptions, trt: TensorRT, progress: Progress
    ) -> tuple[OnnxFile, BuildOptions]:
        """The graph, and the options, that give this precision on this version."""
        if self.calib is None:
            return self.apply(model, build.imgsz, "fp32", progress), build
        if self.is_implicit:
            trt.require_calibrators()
            plain = PrecisionOptions("fp32").apply(model, build.imgsz, "fp32", progress)
            if is_cache(calib := Path(self.calib)):
                calibration = from_cache(calib, plain, self.calibrator)
            else:
                images = calibration_sample(calib, SAMPLES, seed=0)
                calibration = from_images(images, plain, self.calibrator or "", self.preprocessing)
            return plain, replace(build, calibration=calibration, fp16_flag=True)
        # Where flags set the precision, Q/DQ must be in FP32 and a flag lets the rest be FP16.
        by_flags = trt.is_weakly_typed(needs_flags=build.dla_core is not None)
        graph = self.apply(model, build.imgsz, "fp32" if by_flags else "fp16", progress)
        return graph, replace(build, fp16_flag=by_flags)

    def _keeps(self, model: OnnxFile) -> bool:
        """An FP16 export is converted all the same, since that takes its decode tail to FP32."""
        if self.precision != model.precision or self.calib is not None or self.calibrator:
            return False
        return self.precision != "fp16" or model.provenance is not None


def _searched(maker: Int8Maker, tuning: Tuning, progress: Progress) -> OnnxFile:
    """The last step's graph, even if it missed: the verdict is for other images to give."""
    dataset = tuning.load()
    classes = pair_classes(dataset, maker.subject.detector, tuning.names, tuning.class_map)
    found = search(maker, dataset, classes, tuning.max_drop / 100, SEARCH_FLOOR, progress)
    last = found.search.steps[-1]
    log.log(
        logging.INFO if found.search.passed else logging.WARNING,
        "The search ended with %.0f%% in INT8, which loses %.2f points on the tuning set.",
        100 * last.int8_share,
        100 * last.drop,
    )
    return _kept(found.model)


def _kept(converted: OnnxFile) -> OnnxFile:
    path = _place(converted, converted.precision, converted.sha256)
    write_atomically(path, converted.proto.SerializeToString())
    return replace(converted, path=path)


def _place(model: OnnxFile, precision: str, key: str) -> Path:
    return ENGINES / f"{model.path.stem[:80]}-{precision}-{key[:12]}.onnx"
