"""The verbs that work on a graph: `calibrate`, `quantize` and `check`."""

from typing import Any

import click

import trteval
from trteval.cli import options
from trteval.cli.running import FAILED, run_verb
from trteval.settings.conversion import PRECISIONS, Int8Settings, Sampling
from trteval.settings.data import DataSettings
from trteval.settings.runtime import RunSettings
from trteval.workflows.keywords import CalibrateOptions, QuantizeOptions


@click.command()
@click.argument("model")
@click.option("--calib", required=True, metavar="PATH", help="Images: a folder, list or dataset.")
@options.of(CalibrateOptions, Sampling, RunSettings)
@options.output("FILE", "The ranges.  [default: a name in ./calib]")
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
@click.option("--precision", required=True, type=click.Choice(PRECISIONS[1:]))
@options.of(QuantizeOptions, RunSettings, Sampling, Int8Settings, DataSettings)
@options.output("FILE", "The new ONNX file.", required=True)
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
    """Check a quantised ONNX file against TensorRT's rules.

    It needs no data and no GPU, and exits with 1 if it finds a fault.
    """
    if not run_verb(trteval.check, settings).passed:
        raise click.exceptions.Exit(FAILED)
