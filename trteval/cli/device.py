"""The verbs that prepare a device: `build` and `doctor`."""

from typing import Any

import click

import trteval
from trteval.cli import options
from trteval.cli.running import FAILED, run_verb


@click.command()
@click.argument("model")
@options.group(options.precision, options.shape, options.preprocessing, options.gpu, options.engine)
@click.option("--out", metavar="FILE", help="The engine.  [default: a name in ./engines]")
@click.option("--overwrite", is_flag=True, help="Build afresh, over whatever is there.")
@options.as_json
def build(**settings: Any) -> None:
    """Build a TensorRT engine from an ONNX file.

    An engine that was built from the same model, options, TensorRT version and GPU is reused.
    With a symbolic batch, the engine takes any batch up to --batch.

    \b
    Example:
      trteval build yolov5s.onnx --precision fp16 --batch 8 --out yolov5s.engine
    """
    run_verb(trteval.build, settings)


@click.command()
@click.option("--self-test", is_flag=True, help="Also run the kernels and a small engine.")
@options.group(options.gpu, options.as_json)
def doctor(**settings: Any) -> None:
    """Check the driver, CUDA, TensorRT and ONNX Runtime, and say how to mend them.

    The self-test exits with 1 if the GPU gives a wrong result, and 2 if it cannot run.
    """
    if run_verb(trteval.doctor, settings).self_test is False:
        raise click.exceptions.Exit(FAILED)
