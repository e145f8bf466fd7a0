"""Raw outputs of real models on real images."""

import functools

from trteval.data.images.batches import load_batches
from trteval.data.images.input_format import to_network_input
from trteval.data.paths import find_images
from trteval.model.describe import describe_onnx
from trteval.model.onnx_file import load_onnx
from trteval.model.session import Session


@functools.cache
def raw_outputs(real, model_name, count):
    model = load_onnx(real / "models" / f"{model_name}.onnx")
    detector, session = describe_onnx(model), Session(model.proto, model.path)
    paths = find_images(real / "coco400" / "images")[:count]
    inputs = (
        {detector.input: to_network_input(batch.pixels, detector.input_type)}
        for batch in load_batches(paths, detector.size, 1, 1)
    )
    return [session.run([detector.head.output], feed)[0][0] for feed in inputs], detector.head
