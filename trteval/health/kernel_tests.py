"""The self-test's kernels: preprocessing and NMS must give the CPU's very bytes."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from trteval.boxes import Floats
from trteval.cuda.choose import choose_driver
from trteval.cuda.driver import Driver
from trteval.cuda.gpus import Gpu
from trteval.cuda.preprocess import Preprocessor
from trteval.data.images.input_format import IMAGENET, STANDARD, InputFormat, to_network_input
from trteval.data.images.letterbox import Size
from trteval.health.checks import Check
from trteval.model.head import Head
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress_batch
from trteval.nms.cuda import HostFedNms
from trteval.progress import Progress
from trteval.settings.nms import NmsSettings


def check_kernels(gpu: Gpu, driver_name: str, progress: Progress) -> Check:
    progress(f"Testing the kernels with {driver_name}", 0, 0)
    with closing(choose_driver(gpu, driver_name)(gpu)) as driver:
        outcomes = dict([*_preprocessing_outcomes(driver), *_nms_outcomes(driver)])
    name = f"Kernels, {driver_name}"
    if wrong := [case for case, same in outcomes.items() if not same]:
        return Check(name, "failed", f"differs from the CPU in: {'; '.join(wrong)}")
    return Check(name, "ok", f"the same bytes as the CPU in {len(outcomes)} cases")


def _preprocessing_outcomes(driver: Driver) -> Iterator[tuple[str, bool]]:
    stream, done, size = driver.stream(), driver.event(), Size(50, 30)
    staged = driver.pinned((2, size.height, size.width, 3), "uint8")
    staged[:] = np.random.default_rng(0).integers(0, 256, staged.shape)
    pixels = driver.allocate(staged.nbytes)
    driver.upload(pixels, staged, stream)
    for dtype, wanted, channels_last in (
        ("float32", STANDARD, False),
        ("float16", STANDARD, False),
        ("float32", InputFormat("bgr", 255), False),
        ("float16", replace(IMAGENET, channels="bgr"), True),
        ("uint8", InputFormat("rgb", 255), True),
    ):
        expected = to_network_input(staged, dtype, wanted, channels_last)
        actual, planes = driver.pinned(expected.shape, dtype), driver.allocate(expected.nbytes)
        kernel = Preprocessor(driver, stream, len(staged), size, dtype, wanted, channels_last)
        kernel.enqueue(pixels, planes)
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
        yield f"NMS {name}", as_bytes(actual) == as_bytes(suppress_batch(raw, head, settings))


def as_bytes(results: list[list[Kept]]) -> list[object]:
    return [
        (counts, found.xyxy.tobytes(), found.score.tobytes(), found.class_id.tobytes())
        for per_image in results
        for found, counts in per_image
    ]
