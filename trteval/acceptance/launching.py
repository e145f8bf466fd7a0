"""The DeepStream configuration and the trtexec commands that go with a tested file."""

import shlex
from pathlib import Path

from trteval.engine.file import read_engine
from trteval.model.head_layout import layout_of
from trteval.model.onnx_file import declared_shape, load_onnx
from trteval.run.record import RunRecord
from trteval.settings.nms import OperatingPoint
from trteval.system.text import printable

_NETWORK_MODES = {"fp32": 0, "int8": 1, "fp16": 2}
_BILINEAR, _NMS, _NO_CLUSTERING = 1, 2, 4


def nvinfer_config(
    file: Path, record: RunRecord, point: OperatingPoint, class_conf: dict[int, float], classes: int
) -> str:
    """With an engine it names no ONNX file, so that DeepStream cannot build another in silence."""
    model, resize, nms = record.model, record.settings.resize, record.settings.deployed
    assert model and record.backend
    dla = record.backend.engine and record.backend.engine.dla
    keys: dict[str, object] = {
        "gie-unique-id": 1,
        "process-mode": 1,
        "network-type": 0,
        "onnx-file" if file.suffix == ".onnx" else "model-engine-file": file.name,
        "labelfile-path": "classes.txt",
        "num-detected-classes": classes,
        "batch-size": model.batch,
        **({"network-mode": _NETWORK_MODES[model.precision]} if model.precision else {}),
        **({"enable-dla": 1} if dla else {}),
        "infer-dims": f"3;{model.size.height};{model.size.width}",
        "net-scale-factor": repr(1 / model.input_format.divisor),
        "model-color-format": int(model.input_format.channels == "bgr"),
        "maintain-aspect-ratio": int(resize != "stretch"),
        "symmetric-padding": int(resize not in ("stretch", "top-left")),
        "scaling-filter": _BILINEAR,
        "cluster-mode": _NO_CLUSTERING if model.head.graph_nms else _NMS,
    }
    parser = [
        "parse-bbox-func-name=NvDsInferParseYolo",
        "custom-lib-path=libnvdsinfer_custom_impl_Yolo.so",
    ]
    if model.head.best_class:
        parser.insert(
            0, "# Build the parser from the DeepStream-Yolo version that exported this model."
        )
    else:
        parser = [
            f"# Name a parser for this output: {printable(layout_of(model).columns)}.",
            "#parse-bbox-func-name=",
            "#custom-lib-path=",
        ]
    is_other_nms = not model.head.graph_nms and (nms.class_agnostic or nms.method != "hard")
    lines = [
        "# Gst-nvinfer's settings for the tested file. DeepStream scales and pads in its own way,",
        "# so check the application too: trteval score reads its gie-kitti-output-dir.",
        *(["# Its NMS is the plain one by class, unlike the tested one."] if is_other_nms else []),
        "[property]",
        *(f"{key}={value}" for key, value in keys.items()),
        *parser,
    ]
    for group, conf in [("all", point.conf), *class_conf.items()]:
        lines += ["", f"[class-attrs-{group}]", f"pre-cluster-threshold={conf:g}"]
        lines += (
            []
            if model.head.graph_nms
            else [f"nms-iou-threshold={point.iou:g}", f"topk={nms.max_det}"]
        )
    return "".join(f"{line}\n" for line in lines)


def trtexec_commands(file: Path, record: RunRecord) -> str:
    model, backend, graph = record.model, record.backend, file.with_suffix(".onnx")
    assert model and backend
    engine, text = file.with_suffix(".engine").name, ""
    dla = ["--useDLACore=0"] if backend.engine and backend.engine.dla else []
    is_fixed = graph.exists() and None not in declared_shape(load_onnx(graph).input)
    shapes = (
        [f"--shapes={model.input}:{'x'.join(map(str, model.input_shape))}"]
        if graph.exists() and not is_fixed
        else []
    )
    if graph.exists():
        stated = backend.version.partition(".")[0]
        is_tensorrt = backend.engine and backend.name == "tensorrt" and stated.isdecimal()
        major = int(stated) if is_tensorrt else 8
        flags = {"int8": ["--int8", "--fp16"], "fp16": ["--fp16"]}.get(model.precision or "", [])
        manifest = read_engine(file).manifest if file != graph else None
        is_weak = (
            not manifest
            or dla
            or manifest.recipe.fp16_flag
            or manifest.recipe.calibrator
            or manifest.retried
        )
        if major > 10 or backend.name == "tensorrt-rtx" or (major == 10 and not is_weak):
            flags = ["--stronglyTyped"] if major == 10 else []
        build = [
            f"--onnx={graph.name}",
            f"--saveEngine={engine if file == graph else f'rebuilt-{engine}'}",
            "--noTF32",
            *flags,
        ]
        text = (
            "# Build an engine like the tested one. No two builds are the same, so test it too.\n"
        )
        if "--fp16" in flags:
            text += (
                "# The tested engine decodes its boxes in FP32, and --fp16 alone may not. From\n"
                "# TensorRT 8.4, --precisionConstraints=prefer and --layerPrecisions do that.\n"
            )
        if manifest and manifest.recipe.calibrator:
            text += "# Add --calib= with its cache, which is in calib/.\n"
        text += (
            shlex.join(["trtexec", *build, *shapes, *dla, *(["--allowGPUFallback"] if dla else [])])
            + "\n"
        )
    timing = ["trtexec", f"--loadEngine={engine}", *shapes, *dla, "--exportTimes=times.json"]
    text += "# Time its inference. `trteval attach` stores the times in a run.\n"
    return f"{text}{shlex.join(timing)}\n"
