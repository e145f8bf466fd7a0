"""Each verb's result as terminal text."""

from importlib import import_module

from rich.console import RenderableType

# By the result's class. Only the one that is needed is imported, since some are slow to load.
_VIEWS = {
    "Acceptance": ("acceptance", "acceptance_view"),
    "Bench": ("bench", "bench_view"),
    "Calibration": ("conversion", "calibration_view"),
    "Comparison": ("comparison", "comparison_view"),
    "Diagnosis": ("device", "diagnosis_view"),
    "Engine": ("device", "engine_view"),
    "GraphCheck": ("conversion", "check_view"),
    "Quantized": ("conversion", "quantized_view"),
    "Report": ("acceptance", "report_view"),
    "Run": ("run", "run_view"),
}


def render(result: object) -> RenderableType:
    module, view = _VIEWS[type(result).__name__]
    text: RenderableType = getattr(import_module(f"{__name__}.{module}"), view)(result)
    return text
