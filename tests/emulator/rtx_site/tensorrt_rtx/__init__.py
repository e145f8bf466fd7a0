"""The double of TensorRT, under TensorRT-RTX's name and with its differences."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "tensorrt_site" / "tensorrt")]

from ._base import __version__ as __version__
from ._base import export

export(globals())
