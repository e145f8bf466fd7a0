"""`trteval check`."""

from pathlib import Path

from trteval.model.qdq import GraphCheck, check_graph
from trteval.progress import Progress, silent
from trteval.runtime.models import load_graph
from trteval.system.files import PathLike


def check(model: PathLike, *, progress: Progress = silent) -> GraphCheck:
    """Check an ONNX file with ONNX's own checker and TensorRT's rules for Q/DQ. Nothing runs."""
    progress("Checking", 0, 0)
    return check_graph(load_graph(Path(model), "check"))
