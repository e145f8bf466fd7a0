"""What a graph computes in, and whether it is valid ONNX whose Q/DQ suits TensorRT."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import onnx

from trteval.model.detector import Precision
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import OnnxFile
from trteval.model.qdq import Finding, check_qdq
from trteval.system.json_files import to_plain


@dataclass(frozen=True)
class GraphCheck:
    """`convolutions` counts them by precision. It has `passed` when no finding is a fault."""

    file: str
    precision: Precision
    convolutions: dict[Precision, int]
    findings: list[Finding]
    passed: bool

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return to_plain(self)


def check_graph(file: OnnxFile) -> GraphCheck:
    findings = check_qdq(file.proto)
    try:
        onnx.checker.check_model(file.proto)
    except onnx.checker.ValidationError as error:
        reason = " ".join(str(error).split())[:300]
        findings.append(Finding("onnx", "fault", f"onnx.checker says: {reason}", []))
    counts = Counter(precision for _, precision in conv_precisions(file.proto))
    passed = all(finding.severity != "fault" for finding in findings)
    return GraphCheck(str(file.path), file.precision, dict(counts.most_common()), findings, passed)
