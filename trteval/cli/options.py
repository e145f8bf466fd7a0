"""Options that several verbs share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for value in values:
        name, equals, target = value.rpartition("=")
        if not equals or pairs.setdefault(name, target) != target:
            raise click.BadParameter(f"expected DATASET=MODEL, once for each class, not {value!r}")
    return pairs


as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and no tables."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
images = click.option(
    "--images", metavar="DIR", help="The dataset's images, if they are not found unaided."
)
preprocessing = group(
    click.option(
        "--resize",
        type=click.Choice(["yolov5", "round-up", "linear", "stretch"]),
        help="How an image is fitted to the input.  [default: yolov5]",
    ),
    click.option(
        "--exif/--no-exif", default=None, help="Turn images as their EXIF says.  [default: exif]"
    ),
)
reading = group(
    images,
    click.option(
        "--split",
        multiple=True,
        metavar="NAME[,NAME...]",
        help="Several are pooled.  [default: val]",
    ),
    click.option("--subset", type=int, metavar="N", help="Draw this many of the images."),
    click.option("--subset-seed", type=int, help="Which images are drawn.  [default: 0]"),
    click.option("--skip-bad-images", is_flag=True, help="Leave out missing and unreadable ones."),
    click.option("--names", metavar="FILE", help="Class names by index, for what has none."),
    click.option(
        "--voc-origin",
        type=int,
        metavar="0|1",
        help="A VOC file's first pixel.  [default: as its boxes show]",
    ),
    preprocessing,
)
data = group(
    click.option("--data", required=True, metavar="PATH", help="A dataset's file or folder."),
    reading,
)
class_map = click.option(
    "--class-map",
    multiple=True,
    callback=_pairs,
    metavar="DATASET=MODEL",
    help="Pair a dataset class with a model's name or index, or leave it out with nothing. "
    "Repeatable.",
)
imgsz = click.option("--imgsz", type=int, help="The input's side.  [default: the model's, or 640]")
shape = group(
    click.option("--batch", type=int, help="Images in a batch.  [default: the model's, or 1]"),
    imgsz,
)
calib = click.option(
    "--calib", metavar="PATH", help="For INT8: unlabelled images, or a file from `calibrate`."
)
calibrator = click.option(
    "--calibrator",
    type=click.Choice(["entropy", "minmax"]),
    help="Have TensorRT 8 or 10 calibrate, in place of Q/DQ. --calib may be its cache.",
)
precision = group(
    click.option(
        "--precision",
        type=click.Choice(["fp32", "fp16", "int8"]),
        help="Convert the graph first.  [default: its own]",
    ),
    calib,
    calibrator,
)
sampling = group(
    click.option(
        "--method",
        type=click.Choice(["mse", "minmax", "percentile", "entropy"]),
        help="How ranges are clipped.  [default: mse]",
    ),
    click.option("--samples", type=int, help="The most images to calibrate on.  [default: 512]"),
    click.option("--seed", type=int, help="Which images are sampled.  [default: 0]"),
    imgsz,
)
runtime = group(
    click.option(
        "--backend",
        type=click.Choice(["auto", "tensorrt", "onnxruntime"]),
        help="What runs the model. auto takes TensorRT if it can.  [default: auto]",
    ),
    click.option(
        "--device", metavar="cpu|cuda[:N]", help="[default: a GPU if one works, else cpu]"
    ),
    click.option(
        "--nms-device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        help="Where NMS runs.  [default: auto, beside the model]",
    ),
    click.option(
        "--driver",
        type=click.Choice(["auto", "cuda-bindings", "pycuda"]),
        help="The package that drives the GPU.  [default: auto]",
    ),
    click.option("--cuda-graph/--no-cuda-graph", default=True, help="[default: cuda-graph]"),
    click.option("--threads", type=int, help="ONNX Runtime's threads.  [default: its own choice]"),
)
gpu = click.option("--device", metavar="cuda[:N]", help="The GPU.  [default: cuda:0]")
engine = group(
    click.option(
        "--workspace", type=int, metavar="MIB", help="The builder's scratch memory limit."
    ),
    click.option("--opt-level", type=int, metavar="0-5", help="Higher builds slower, runs faster."),
    click.option("--timing-cache", metavar="FILE", help="[default: one in ./engines for each GPU]"),
    click.option("--dla-core", type=int, metavar="N", help="Use this DLA core, and else the GPU."),
    click.option("--plugin", "plugins", multiple=True, metavar="FILE", help="A plugin library."),
)
nms = group(
    click.option("--conf", type=float, help="Keep scores above this.  [default: 0.001]"),
    click.option("--iou", type=float, help="Suppress overlaps above this.  [default: 0.65]"),
    click.option("--max-det", type=int, help="Detections kept in an image.  [default: 300]"),
    click.option("--max-candidates", type=int, help="Boxes that NMS looks at.  [default: 30000]"),
    click.option(
        "--single-label",
        "multi_label",
        flag_value=False,
        default=True,
        help="Take one class from each anchor.",
    ),
)
method = group(
    click.option(
        "--nms",
        type=click.Choice(["hard", "merge", "and", "diou", "soft", "or", "vision", "batched"]),
        metavar="METHOD",
        help="hard (also called or, vision and batched); or, on the CPU only, merge, and, diou "
        "or soft.  [default: hard]",
    ),
    click.option(
        "--class-agnostic", is_flag=True, default=None, help="Let a box suppress other classes too."
    ),
)
numbering = group(
    click.option(
        "--image-ids",
        type=click.Choice(["dataset", "stem"]),
        help="What the image ids are.  [default: the first that fits]",
    ),
    click.option(
        "--class-ids",
        type=click.Choice(["dataset", "from0", "from1", "coco"]),
        help="How the classes are numbered.  [default: the first that fits]",
    ),
)
explain_gap = click.option(
    "--explain-gap", is_flag=True, help="Show, rule by rule, why the yolov5 and coco mAPs differ."
)
workers = click.option(
    "--workers", type=int, help="Threads that decode images.  [default: one a core]"
)
deployed = group(
    click.option(
        "--deploy-conf", type=float, help="The application's confidence.  [default: 0.25]"
    ),
    click.option("--deploy-iou", type=float, help="The application's NMS IoU.  [default: 0.45]"),
)
limits = group(
    click.option("--max-drop", type=float, metavar="POINTS", help="The COCO AP that may be lost."),
    click.option("--limits", metavar="FILE", help="A YAML file of limits."),
    click.option(
        "--confidence",
        type=float,
        help="Of the interval. At 0 the measured difference decides.  [default: 0.95]",
    ),
    click.option("--resamples", type=int, help="For the interval.  [default: 1000]"),
    click.option("--seed", type=int, help="For the resamples.  [default: 0]"),
    click.option(
        "--group-by",
        metavar="folder|PATTERN",
        help="Resample whole videos or scenes: by folder, or by a pattern's match in the name.",
    ),
)
timing = group(
    click.option("--frames", type=int, help="Batches to time.  [default: 200, and at least 2 s]"),
    click.option(
        "--warmup", type=int, help="Batches before those.  [default: 10, and at least 0.5 s]"
    ),
    click.option("--fps", type=float, help="Let frames arrive at this rate, as from a camera."),
    click.option(
        "--duration", type=float, metavar="SECONDS", help="Run this long, and show drift."
    ),
)
coco_eval = click.option(
    "--coco-eval",
    type=click.Choice(["pycocotools", "fast"]),
    help="What computes COCO AP. Both give the same figures.  [default: pycocotools]",
)
scoring = group(
    click.option(
        "--protocol",
        "protocols",
        multiple=True,
        type=click.Choice(["yolov5", "coco", "voc", "voc07", "yolov3"]),
        help="A metric to compute. Repeatable.  [default: yolov5 and coco]",
    ),
    click.option(
        "--match-iou", type=float, help="The one threshold of voc and voc07.  [default: 0.5]"
    ),
    coco_eval,
    explain_gap,
    click.option("--plots/--no-plots", default=True, help="Draw the plots.  [default: plots]"),
)
output = group(
    click.option("--out", metavar="DIR", help="The run folder.  [default: a new one in ./runs]"),
    click.option("--overwrite", is_flag=True, help="Replace an earlier run in that folder."),
    as_json,
)
