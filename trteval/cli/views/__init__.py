"""Each verb's result as terminal text."""

from functools import singledispatch

from rich.console import RenderableType

from trteval.cli.views import acceptance, bench, comparison, conversion, device
from trteval.cli.views.run import render_run


@singledispatch
def render(result: object) -> RenderableType:
    raise TypeError(f"no view for {type(result).__name__}")


for _view in (
    render_run,
    *(conversion.calibration_view, conversion.quantized_view, conversion.check_view),
    *(comparison.comparison_view, bench.bench_view),
    *(acceptance.acceptance_view, acceptance.report_view),
    *(device.engine_view, device.diagnosis_view),
):
    render.register(_view)
