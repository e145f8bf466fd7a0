"""An engine, and a machine's diagnosis."""

from collections.abc import Iterator

from trteval.backends.tensorrt.layers import count_precisions, dla_use
from trteval.backends.tensorrt.manifest import log_path, manifest_path
from trteval.backends.tensorrt.store import Engine
from trteval.health.diagnosis import Diagnosis
from trteval.reports.document import (
    Blocks,
    Card,
    Cell,
    Command,
    Facts,
    Lines,
    Paragraph,
    Span,
    Table,
)
from trteval.reports.present.parts import precisions, with_size

_STYLES = {"ok": "pass", "note": "soft", "problem": "inconclusive", "failed": "fail"}


def engine_blocks(engine: Engine) -> Blocks:
    yield Facts(list(_engine_facts(engine)))


def _engine_facts(engine: Engine) -> Iterator[tuple[str, str]]:
    manifest = engine.manifest
    recipe = manifest.recipe
    how = "reused" if engine.reused else f"built in {manifest.build_s:.1f} s"
    yield "Engine", f"{with_size(engine.path)}, {how}"
    yield "SHA-256", manifest.sha256
    yield "Runtime", f"{recipe.runtime.replace('_', '-')} {recipe.runtime_version}"
    yield "GPU", f"{recipe.gpu.name}, sm_{recipe.gpu.capability}" if recipe.gpu else "none used"
    for role, tensors in (("Input", [manifest.input]), ("Output", manifest.outputs)):
        yield from ((role, f"{one.name}, {one.dtype}, {one.shape}") for one in tensors)
    if -1 in manifest.input.shape:
        yield "Profile", f"up to {[recipe.batch, 3, recipe.size.height, recipe.size.width]}"
    dla = dla_use(manifest.layers)
    counted = "convolutions and DLA parts" if dla else "convolutions"
    source = "as the engine reports" if manifest.layers_verified else "as in the graph, unverified"
    yield "Layers", f"{precisions(count_precisions(manifest.layers))} {counted}, {source}"
    if manifest.plan:
        yield "Plan", str(manifest.plan)
    if dla:
        yield "DLA", str(dla)
    yield "Manifest", str(manifest_path(engine.path))
    yield "Log", str(log_path(engine.path))


def diagnosis_blocks(diagnosis: Diagnosis) -> Blocks:
    rows: list[list[Cell]] = [
        [
            Span(check.name, "strong"),
            Span(check.status, _STYLES[check.status]),
            Lines([check.detail, *([Span(f"Fix: {check.fix}", "strong")] if check.fix else [])]),
        ]
        for check in diagnosis.checks
    ]
    yield Table("", ["", "", ""], rows, words=range(3))
    if diagnosis.install:
        yield Card("The install line for this machine:", [Command(diagnosis.install)])
    if diagnosis.bundle:
        holds = "It holds versions, system facts, file paths, class names and build logs."
        yield Paragraph(f"Wrote {diagnosis.bundle}. {holds}")
    yield Paragraph(_summary(diagnosis))


def _summary(diagnosis: Diagnosis) -> str:
    if diagnosis.self_test is not None:
        text = f"The self-test {'passed' if diagnosis.self_test else 'FAILED'}."
    elif diagnosis.ready:
        text = "TensorRT can run here. Prove it with: trteval doctor --self-test"
    elif diagnosis.has_onnxruntime:
        text = "TensorRT cannot run here yet. ONNX Runtime on the CPU needs none of that."
    else:
        text = "TensorRT cannot run here yet."
    if not diagnosis.has_onnxruntime:
        text += " Without ONNX Runtime, nothing can be calibrated, simulated or run on the CPU."
    return text
