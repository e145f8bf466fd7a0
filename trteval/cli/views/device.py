"""An engine and a diagnosis as terminal text."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from trteval.cli.views.parts import facts, precisions
from trteval.engine.layers import count_precisions, dla_use
from trteval.engine.manifest import log_path, manifest_path
from trteval.engine.store import Engine
from trteval.health.diagnosis import Diagnosis
from trteval.system.text import printable

_COLOURS = {"ok": "green", "note": "dim", "problem": "yellow", "failed": "bold red"}


def engine_view(engine: Engine) -> RenderableType:
    manifest, recipe = engine.manifest, engine.manifest.recipe
    how = "reused" if engine.reused else f"built in {manifest.build_s:.1f} s"
    source = "as the engine reports" if manifest.layers_verified else "as in the graph, unverified"
    tensors = [("Input", manifest.input), *(("Output", tensor) for tensor in manifest.outputs)]
    shape = [recipe.batch, 3, recipe.size.height, recipe.size.width]
    dla = dla_use(manifest.layers)
    counted = "convolutions and DLA parts" if dla else "convolutions"
    return facts(
        [
            ("Engine", f"{engine.path}, {engine.path.stat().st_size / 1e6:.1f} MB, {how}"),
            ("SHA-256", manifest.sha256),
            ("Runtime", f"{recipe.runtime.replace('_', '-')} {recipe.runtime_version}"),
            (
                "GPU",
                f"{recipe.gpu.name}, sm_{recipe.gpu.capability}" if recipe.gpu else "none used",
            ),
            *((role, f"{t.name}, {t.dtype}, {t.shape}") for role, t in tensors),
            *([("Profile", f"up to {shape}")] if -1 in manifest.input.shape else []),
            ("Layers", f"{precisions(count_precisions(manifest.layers))} {counted}, {source}"),
            *([("Plan", str(manifest.plan))] if manifest.plan else []),
            *([("DLA", str(dla))] if dla else []),
            ("Manifest", str(manifest_path(engine.path))),
            ("Log", str(log_path(engine.path))),
        ]
    )


def diagnosis_view(diagnosis: Diagnosis) -> RenderableType:
    grid = Table.grid(Column(style="bold"), Column(), Column(overflow="fold"), padding=(0, 2))
    for check in diagnosis.checks:
        detail = Text(printable(check.detail))
        if check.fix:
            detail.append(f"\nFix: {printable(check.fix)}", "bold")
        grid.add_row(check.name, Text(check.status, _COLOURS[check.status]), detail)
    if diagnosis.self_test is not None:
        summary = f"The self-test {'passed' if diagnosis.self_test else 'FAILED'}."
    elif diagnosis.ready:
        summary = "TensorRT can run here. Prove it with: trteval doctor --self-test"
    else:
        summary = "TensorRT cannot run here yet."
        summary += (
            " ONNX Runtime on the CPU needs none of that." if diagnosis.has_onnxruntime else ""
        )
    if not diagnosis.has_onnxruntime:
        summary += " Without ONNX Runtime, nothing can be calibrated, simulated or run on the CPU."
    parts: list[RenderableType] = [grid, Text()]
    if diagnosis.install:
        parts += [
            Text("The install line for this machine:", "bold"),
            _Unbroken(diagnosis.install),
            Text(),
        ]
    if diagnosis.bundle:
        holds = "It holds versions, system facts, file paths, class names and build logs."
        parts.append(Text(f"Wrote {printable(diagnosis.bundle)}. {holds}"))
    return Group(*parts, Text(summary))


@dataclass(frozen=True)
class _Unbroken:
    """A line to copy, which only the terminal itself may wrap."""

    text: str

    def __rich_console__(self, *_: object) -> Iterator[Segment]:
        yield Segment(f"{self.text}\n")
