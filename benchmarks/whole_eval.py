"""The whole `eval` process on 1,000 images, against nothing but ONNX Runtime's inferences."""

import tempfile
import time
from pathlib import Path

from common import YOLOV5N, many_images, measure

from trteval.data.batches import load_batches, to_network_input
from trteval.data.letterbox import Size
from trteval.data.paths import find_images
from trteval.model.session import import_onnxruntime

IMAGES = 1000


def bare_seconds(image: Path) -> float:
    """With its default settings, and with the session open and the input ready."""
    session = import_onnxruntime().InferenceSession(YOLOV5N, providers=["CPUExecutionProvider"])
    [batch] = load_batches([image], Size(640, 640), 1, 1)
    inputs = {session.get_inputs()[0].name: to_network_input(batch.pixels)}
    session.run(None, inputs)
    start = time.perf_counter()
    for _ in range(IMAGES):
        session.run(None, inputs)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as name:
    data = many_images(Path(name), IMAGES)
    bare = bare_seconds(find_images(data.parent)[0])
    print(f"bare inference: {bare:.1f} s")
    for scorer in ("pycocotools", "fast"):
        options = ("--data", data, "--device=cpu", "--no-plots", f"--coco-eval={scorer}")
        seconds, megabytes = measure("-m", "trteval", "eval", YOLOV5N, *options)
        print(f"eval, {scorer}: {seconds:.1f} s, {seconds / bare:.2f} times; {megabytes:.0f} MB")
