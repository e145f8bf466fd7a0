"""The CUDA NMS against the usual PyTorch filter with torchvision.ops.nms. Needs a GPU.

Both start from YOLOv5n's raw outputs on the GPU, at conf 0.001, and end with boxes on the host.
The results are checked against the CPU NMS before anything is timed.
"""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
import torchvision
from common import data_folder, raw_outputs

from trteval.cuda.choose import choose_driver
from trteval.cuda.driver import Driver, Pointer
from trteval.cuda.gpus import find_gpu
from trteval.data.paths import find_images
from trteval.model.head import Head
from trteval.nms.contract import Kept
from trteval.nms.cpu import suppress
from trteval.nms.cuda import CudaNms
from trteval.settings.nms import NmsSettings

SETTINGS = NmsSettings()
IMAGES, REPEATS = 32, 30
TARGETS = {1: 3, IMAGES: 10}
CLASS_GAP = 4096  # moving each class this far apart lets one call serve them all


def with_torchvision(raw: torch.Tensor) -> list[torch.Tensor]:
    results = []
    for image, is_live in zip(raw, raw[..., 4] > SETTINGS.conf, strict=True):
        rows = image[is_live].float()
        scores = rows[:, 5:] * rows[:, 4:5]
        row, class_id = (scores > SETTINGS.conf).nonzero(as_tuple=True)
        centre, half = rows[row, :2], rows[row, 2:4] / 2
        table = torch.column_stack([centre - half, centre + half, scores[row, class_id], class_id])
        if len(table) > SETTINGS.max_candidates:
            table = table[table[:, 4].topk(SETTINGS.max_candidates).indices]
        apart = table[:, :4] + table[:, 5:] * CLASS_GAP
        kept = torchvision.ops.nms(apart, table[:, 4], SETTINGS.iou)[: SETTINGS.max_det]
        results.append(table[kept].cpu())
    return results


class Ours:
    def __init__(self, driver: Driver, raw: torch.Tensor, head: Head, dtype: str) -> None:
        self._driver, self._stream, self._images = driver, driver.stream(), len(raw)
        self._start, self._computed, self._done = (driver.event() for _ in range(3))
        self._nms = CudaNms(driver, Pointer(raw.data_ptr()), len(raw), head, dtype, SETTINGS)
        self._host = self._nms.host_buffer()

    def __call__(self) -> list[Kept]:
        self._driver.record(self._start, self._stream)
        self._nms.enqueue(self._stream)
        self._driver.record(self._computed, self._stream)
        self._nms.download(self._host, self._stream)
        self._driver.record(self._done, self._stream)
        self._driver.synchronize(self._done)
        return self._nms.read(self._host, self._images)

    def kernel_ms(self) -> float:
        return self._driver.elapsed_ms(self._start, self._computed)


def median_ms(run: Callable[[], object], flush: torch.Tensor) -> float:
    times = []
    for _ in range(REPEATS):
        flush.zero_()  # empties the L2 cache
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def measure(driver: Driver, outputs: np.ndarray, head: Head, flush: torch.Tensor) -> list[float]:
    raw = torch.from_numpy(outputs).cuda()
    torch.cuda.synchronize()
    ours = Ours(driver, raw, head, outputs.dtype.name)
    for (found, counts), image in zip(ours(), outputs, strict=True):
        expected = suppress(image, head, SETTINGS)
        pairs = zip(vars(found).values(), vars(expected.detections).values(), strict=True)
        if counts != expected.counts or any(a.tobytes() != b.tobytes() for a, b in pairs):
            sys.exit("The CUDA NMS differs from the CPU's.")
    theirs_ms = median_ms(lambda: with_torchvision(raw), flush)
    return [theirs_ms, median_ms(ours, flush), ours.kernel_ms()]


def main() -> None:
    gpu = find_gpu()
    images = find_images(data_folder() / "coco400" / "images")[:IMAGES]
    arrays, detectors = zip(*raw_outputs(images), strict=True)
    flush = torch.empty(256 << 20, dtype=torch.uint8).cuda()
    print(f"{gpu}; the mean over batches of the median of {REPEATS} runs")
    for dtype in ("float32", "float16"):
        for batch in (1, IMAGES):
            batches = np.array(arrays, dtype).reshape(-1, batch, *arrays[0].shape)
            with closing(choose_driver(gpu)(gpu)) as driver:
                rows = [measure(driver, outputs, detectors[0].head, flush) for outputs in batches]
            theirs, ours, kernels = np.mean(rows, axis=0)
            print(
                f"{dtype}, batch {batch}: torchvision {theirs:.3f} ms, trteval {ours:.3f} ms: "
                f"{theirs / ours:.1f}x (target {TARGETS[batch]}x). "
                f"Kernels alone {kernels:.3f} ms, or "
                f"{batches[0].nbytes / kernels / 1e6:.0f} GB/s of raw tensor."
            )


if __name__ == "__main__":
    main()
