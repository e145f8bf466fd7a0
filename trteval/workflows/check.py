"""`trteval check`."""

from dataclasses import replace
from pathlib import Path

from trteval.acceptance.verifying import FolderCheck, check_folder
from trteval.model.qdq import GraphCheck, check_graph
from trteval.preparation.models import load_graph
from trteval.progress import Progress, silent
from trteval.quantization.advice import advice_on
from trteval.system.files import PathLike
from trteval.workflows.verb import verb


@verb
def check(model: PathLike, *, progress: Progress = silent) -> GraphCheck | FolderCheck:
    """Check an ONNX file against TensorRT's rules, or verify a shipped `model` folder."""
    progress("Checking", 0, 0)
    if Path(model).is_dir():
        return check_folder(Path(model), progress)
    found = check_graph(graph := load_graph(Path(model), "check"))
    return replace(found, advice=advice_on(graph)) if found.passed else found
