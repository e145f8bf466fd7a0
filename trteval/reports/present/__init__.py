"""Word finished results as blocks. A presenter formats figures, and computes none."""

import pkgutil

from trteval.reports.document import Block

# By the result's class. Each is imported when it is needed, so that `score` never loads ONNX.
_PRESENTERS = {
    "Run": "run:run_blocks",
    "RunRecord": "run:record_blocks",
    "Bench": "bench:bench_blocks",
    "Comparison": "comparison:comparison_blocks",
    "Explanation": "explanation:explanation_blocks",
    "SuggestedThresholds": "thresholds:thresholds_blocks",
    "Acceptance": "acceptance:acceptance_blocks",
    "FolderCheck": "acceptance:folder_check_blocks",
    "BoardFolder": "acceptance:pack_blocks",
    "Report": "table:report_blocks",
    "SweepReport": "table:sweep_blocks",
    "Calibration": "conversion:calibration_blocks",
    "Quantized": "conversion:quantized_blocks",
    "GraphCheck": "conversion:check_blocks",
    "Engine": "device:engine_blocks",
    "Diagnosis": "device:diagnosis_blocks",
}


def blocks_of(result: object) -> list[Block]:
    """Word any result. A part of one, which has no presenter, is shown field by field."""
    name = _PRESENTERS.get(type(result).__name__, "fields:field_blocks")
    return list(pkgutil.resolve_name(f"{__name__}.{name}")(result))
