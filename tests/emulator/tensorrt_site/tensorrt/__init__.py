"""A strict double of TensorRT that computes with ONNX Runtime.

It has only the names that trteval uses, and only those that the version in DOUBLE_TENSORRT has;
tests/engine/test_bindings.py holds each to NVIDIA's real bindings. Annotated argument types are
enforced, and so are slots. DOUBLE_FAULT makes it fail in one of the ways that TensorRT does.
"""

from ._base import __version__ as __version__
from ._base import export

export(globals())
