"""The verbs that prepare a device: `build` and `doctor`."""

from typing import Any

import click

import trteval
from trteval.cli import options
from trteval.cli.running import FAILED, run_verb
from trteval.settings.runtime import RunSettings
from trteval.workflows.keywords import BuildOptions


@click.command()
@click.argument("model")
@options.of(BuildOptions, RunSettings)
@options.gpu
@options.output("FILE", "The engine.  [default: a name in ./engines]")
def build(**settings: Any) -> None:
    """Build a TensorRT engine from an ONNX file.

    An engine that was built from the same model, options, TensorRT version and GPU is reused,
    unless --overwrite is given. With a symbolic batch, the engine takes any batch up to --batch.

    \b
    Example:
      trteval build yolov5s.onnx --precision fp16 --batch 8 --out yolov5s.engine
    """
    run_verb(trteval.build, settings)


@click.command()
@click.option("--self-test", is_flag=True, help="Also run the kernels and a small engine.")
@options.gpu
@options.as_json
def doctor(**settings: Any) -> None:
    """Check the driver, CUDA, TensorRT and ONNX Runtime, and say how to fix them.

    The self-test exits with 1 if the GPU gives a wrong result, and 2 if it cannot run.
    """
    if run_verb(trteval.doctor, settings).self_test is False:
        raise click.exceptions.Exit(FAILED)
