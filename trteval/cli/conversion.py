"""The verbs that work on a graph: `calibrate`, `quantize` and `check`."""

from typing import Any

import click

import trteval
from trteval.cli import options
from trteval.cli.running import FAILED, run_verb


@click.command()
@click.argument("model")
@click.option("--calib", required=True, metavar="PATH", help="Images: a folder, list or dataset.")
@options.group(options.sampling, options.preprocessing)
@click.option("--out", metavar="FILE", help="The ranges.  [default: a name in ./calib]")
@options.group(options.overwrite, options.as_json)
def calibrate(**settings: Any) -> None:
    """Measure activation ranges for INT8, on unlabelled images.

    Ranges that were measured with the same model, images and preprocessing are reused. The verbs
    that take --calib do this by themselves.

    \b
    Example:
      trteval calibrate yolov5s.onnx --calib images/train --out ranges.json
    """
    run_verb(trteval.calibrate, settings)


@click.command()
@click.argument("model")
@click.option("--precision", required=True, type=click.Choice(["fp16", "int8"]))
@options.group(options.calib, options.sampling)
@click.option(
    "--base",
    type=click.Choice(["fp32", "fp16"]),
    help="The type of what is not INT8. fp16 needs TensorRT 10.  [default: fp32]",
)
@click.option(
    "--min-int8",
    type=float,
    metavar="SHARE",
    help="The least share of multiply-adds in INT8.  [default: 0.85, or 0.5 in a search]",
)
@click.option("--max-drop", type=float, metavar="POINTS", help="Search until AP drops no more.")
@click.option("--tune-data", metavar="PATH", help="The labelled set that the search measures on.")
@options.group(options.reading, options.class_map)
@click.option("--out", required=True, metavar="FILE", help="The new ONNX file.")
@options.group(options.overwrite, options.as_json)
def quantize(**settings: Any) -> None:
    """Convert an ONNX file to FP16, or to INT8 with Q/DQ.

    The decode tail stays in FP32. For INT8, the layers that do the most harm for their cost stay in
    float too. A search that cannot keep --min-int8 writes nothing, and exits with 1.

    \b
    Examples:
      trteval quantize yolov5s.onnx --precision fp16 --out fp16.onnx
      trteval quantize yolov5s.onnx --precision int8 --calib images/train --out int8.onnx
      trteval quantize yolov5s.onnx --precision int8 --calib images/train --out int8.onnx \\
          --max-drop 0.5 --tune-data tune.yaml
    """
    if run_verb(trteval.quantize, settings).path is None:
        raise click.exceptions.Exit(FAILED)


@click.command()
@click.argument("model")
@options.as_json
def check(**settings: Any) -> None:
    """Hold a quantised ONNX file to TensorRT's rules.

    It needs no data and no GPU, and exits with 1 if it finds a fault.
    """
    if not run_verb(trteval.check, settings).passed:
        raise click.exceptions.Exit(FAILED)
