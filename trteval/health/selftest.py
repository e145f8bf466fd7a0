"""Test the GPU path on this device: the kernels against the CPU, then a whole engine."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from trteval.backends.base import device_name
from trteval.boxes import Detections, Floats, pairwise_iou
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.cuda.preprocess import Preprocessor
from trteval.data.images.input_format import STANDARD, InputFormat, to_network_input
from trteval.data.images.letterbox import Size
from trteval.data.paths import find_images
from trteval.engine.versions import TensorRT
from trteval.evaluation.loop import detect
from trteval.model.head import Head
from trteval.model.onnx_file import load_onnx
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress_batch
from trteval.nms.cuda import HostFedNms
from trteval.progress import Progress, Stopwatch
from trteval.runtime.opening import open_artifact
from trteval.runtime.prepare import prepare
from trteval.settings.nms import NmsSettings
from trteval.settings.runtime import BuildSettings, RunSettings
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

_PICTURES, _BATCH = 22, 4  # so that the last batch is not full
_CONFIDENT, _SAME_IOU, _SAME_SCORE = 0.25, 0.99, 0.002
_LEAST_AGREEMENT = 0.98  # rounding may let the other of two nearly equal boxes win


def check_kernels(driver: Driver) -> tuple[bool, str]:
    """Whether both kernels give the CPU's bytes, and a sentence that says so."""
    outcomes = dict([*_preprocessing_outcomes(driver), *_nms_outcomes(driver)])
    if wrong := [name for name, same in outcomes.items() if not same]:
        return False, f"differs from the CPU in: {'; '.join(wrong)}"
    return True, f"the same bytes as the CPU in {len(outcomes)} cases"


def check_engine(trt: TensorRT, gpu: Gpu, progress: Progress) -> tuple[bool, str]:
    """Whether an FP32 engine of the demo model finds what ONNX Runtime finds on the CPU."""
    with tempfile.TemporaryDirectory(prefix="trteval-self-test-") as name:
        folder = Path(name)
        pictures = find_images(write_dataset(folder, _PICTURES).parent)
        quick = BuildSettings(opt_level=0 if trt.has_optimization_level else None)
        on_gpu = RunSettings(
            backend="tensorrt", device=device_name(gpu), batch=_BATCH, build=quick, workdir=folder
        )
        actual = _found(on_gpu, pictures, progress)
        expected = _found(RunSettings(device="cpu"), pictures, progress)
    pairs = list(zip(actual, expected, strict=True))
    matched = np.concatenate([_has_match(a, b) for pair in pairs for a, b in (pair, pair[::-1])])
    share = float(matched.mean())
    return share >= _LEAST_AGREEMENT, f"{share:.1%} of confident detections match ONNX Runtime's"


def _preprocessing_outcomes(driver: Driver) -> Iterator[tuple[str, bool]]:
    stream, done, size = driver.stream(), driver.event(), Size(50, 30)
    staged = driver.pinned((2, size.height, size.width, 3), "uint8")
    staged[:] = np.random.default_rng(0).integers(0, 256, staged.shape)
    pixels = driver.allocate(staged.nbytes)
    driver.upload(pixels, staged, stream)
    for dtype, wanted in itertools.product(
        ("float32", "float16"), (STANDARD, InputFormat("bgr", 255))
    ):
        expected = to_network_input(staged, dtype, wanted)
        actual, planes = driver.pinned(expected.shape, dtype), driver.allocate(expected.nbytes)
        Preprocessor(driver, len(staged), size, dtype, wanted).enqueue(pixels, planes, stream)
        driver.download(actual, planes, stream)
        driver.record(done, stream)
        driver.synchronize(done)
        yield f"preprocessing to {dtype}, {wanted}", actual.tobytes() == expected.tobytes()


def _nms_outcomes(driver: Driver) -> Iterator[tuple[str, bool]]:
    rng = np.random.default_rng(0)
    objects = rng.uniform([0, 0, 10, 10], [640, 640, 200, 200], (12, 4))
    boxes = objects[rng.integers(12, size=(2, 3000))] * rng.normal(1, 0.04, (2, 3000, 4))
    dense = np.concatenate([boxes, rng.random((2, 3000, 31))], axis=2).astype(np.float32)
    sparse, tied = dense.copy(), dense.copy()
    sparse[..., 4:] **= 12
    sparse[:, ::100, 4], sparse[:, 1::50, 2] = np.nan, np.inf
    tied[..., 4:] = (tied[..., 4:] * 2).round() / 2
    plain, transposed = Head("", 3000, 30), Head("", 3000, 31, objectness=False, transposed=True)
    cases: dict[str, tuple[Floats, Head]] = {
        "with non-finite values": (sparse, plain),
        "in FP16": (sparse.astype(np.float16), plain),
        "with tied scores": (tied, plain),
        "with too many candidates": (dense, plain),
        "on a transposed output": (sparse.transpose(0, 2, 1), transposed),
    }
    settings = [NmsSettings(), NmsSettings(0.25, 0.45, multi_label=False, class_agnostic=True)]
    for name, (raw, head) in cases.items():
        actual = HostFedNms(driver, len(raw), head, raw.dtype.name, settings)(raw)
        yield f"NMS {name}", _as_bytes(actual) == _as_bytes(suppress_batch(raw, head, settings))


def _as_bytes(results: list[list[Kept]]) -> list[object]:
    return [
        (counts, found.xyxy.tobytes(), found.score.tobytes(), found.class_id.tobytes())
        for per_image in results
        for found, counts in per_image
    ]


def _found(settings: RunSettings, pictures: list[Path], progress: Progress) -> list[Detections]:
    artifact = prepare(load_onnx(MODEL_PATH), settings, progress)
    with closing(open_artifact(artifact, settings)) as backend:
        return [one.on_canvas[0].detections for one in detect(backend, pictures, 2, Stopwatch())]


def _has_match(detections: Detections, others: Detections) -> Floats:
    confident = detections[detections.score > _CONFIDENT]
    same = pairwise_iou(confident.xyxy, others.xyxy) > _SAME_IOU
    same &= confident.class_id[:, None] == others.class_id
    same &= np.abs(confident.score[:, None] - others.score) < _SAME_SCORE
    return np.asarray(same.any(1), float)
