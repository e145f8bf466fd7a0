"""Evaluate YOLOv5 exports exactly. The names in `__all__` are the whole public API.

They load on first use, so that importing the package, and `trteval --help`, is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from trteval.errors import DeviceError, InputError, TrtevalError

if TYPE_CHECKING:
    from trteval.acceptance.record import Acceptance
    from trteval.engine.store import Engine
    from trteval.health.checks import Diagnosis
    from trteval.model.graph_check import GraphCheck
    from trteval.quantization.calibration import Calibration
    from trteval.quantization.quantized import Quantized
    from trteval.run.bench import Bench
    from trteval.run.folder import Run, load_run
    from trteval.summary.results import Report
    from trteval.verdict.comparison import Comparison
    from trteval.workflows.accept import accept
    from trteval.workflows.bench import bench
    from trteval.workflows.build import build
    from trteval.workflows.calibrate import calibrate
    from trteval.workflows.check import check
    from trteval.workflows.compare import compare
    from trteval.workflows.demo import demo
    from trteval.workflows.doctor import doctor
    from trteval.workflows.evaluate import evaluate
    from trteval.workflows.quantize import quantize
    from trteval.workflows.report import report
    from trteval.workflows.score import score

__version__ = "0.2.0"
__all__ = [
    "Acceptance",
    "Bench",
    "Calibration",
    "Comparison",
    "DeviceError",
    "Diagnosis",
    "Engine",
    "GraphCheck",
    "InputError",
    "Quantized",
    "Report",
    "Run",
    "TrtevalError",
    "accept",
    "bench",
    "build",
    "calibrate",
    "check",
    "compare",
    "demo",
    "doctor",
    "evaluate",
    "load_run",
    "quantize",
    "report",
    "score",
]

# The verbs are not listed: each has a module of its own name among the workflows.
_HOMES = {
    "Acceptance": "acceptance.record",
    "Bench": "run.bench",
    "Calibration": "quantization.calibration",
    "Comparison": "verdict.comparison",
    "Diagnosis": "health.checks",
    "Engine": "engine.store",
    "GraphCheck": "model.graph_check",
    "Quantized": "quantization.quantized",
    "Report": "summary.results",
    "Run": "run.folder",
    "load_run": "run.folder",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'trteval' has no attribute {name!r}")
        return getattr(import_module(f"trteval.{_HOMES.get(name, f'workflows.{name}')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
