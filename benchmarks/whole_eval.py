"""The whole `eval` process on 1,000 images, against nothing but ONNX Runtime's inferences."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import YOLOV5N, many_images, measure

from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.data.images.letterbox import Size
from trteval.data.paths import find_images
from trteval.model.ort_library import import_onnxruntime
from trteval.system.children import usable_cores

IMAGES = 1000


def bare_seconds(image: Path, at_once: int) -> float:
    """With the session open and the input ready. One at a time has the default settings."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 0 if at_once == 1 else max(usable_cores() - 1, 1)
    session = runtime.InferenceSession(YOLOV5N, options, ["CPUExecutionProvider"])
    [batch] = load_batches([image], Size(640, 640), 1, 1)
    inputs = {session.get_inputs()[0].name: to_network_input(batch.pixels)}
    session.run(None, inputs)
    start = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda _: len(session.run(None, inputs)), range(IMAGES)))
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as name:
    data = many_images(Path(name), IMAGES)
    bare, paired = (bare_seconds(find_images(data.parent)[0], at_once) for at_once in (1, 2))
    print(f"bare inference: {bare:.1f} s; two at once, as eval runs them: {paired:.1f} s")
    for scorer in ("pycocotools", "fast"):
        options = ("--data", data, "--device=cpu", "--no-plots", f"--coco-eval={scorer}")
        seconds, megabytes = measure("-m", "trteval", "eval", YOLOV5N, *options)
        ratios = f"{seconds / bare:.2f} and {seconds / paired:.2f} times"
        print(f"eval, {scorer}: {seconds:.1f} s, {ratios}; {megabytes:.0f} MB")
