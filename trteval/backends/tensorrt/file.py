"""Recognise an engine file by its content, and gather what is known about it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trteval.backends.tensorrt.manifest import Manifest, manifest_path, read_manifest
from trteval.errors import InputError
from trteval.model.describe import refuse_other_tasks
from trteval.model.onnx_file import OnnxFile, identify_other_file, load_onnx, parse_names
from trteval.progress import log
from trteval.system.files import read_bytes, reading, sha256_of

# The header is undocumented, so it only gives hints. TensorRT decides whether an engine loads.
_MAGICS = (b"ftrt", b"ptrt", b"vtrt")
_RTX_MAGIC = b"vtrt"
_VERSION_BYTES = slice(24, 28)
ENGINE_SUFFIXES = (".engine", ".trt", ".plan")


@dataclass(frozen=True, eq=False)
class EngineFile:
    """`plan` is what TensorRT reads: the file without any prefix. `sha256` is the whole file's."""

    path: Path
    sha256: str
    plan: bytes
    names: list[str] | None
    manifest: Manifest | None

    @property
    def has_known_header(self) -> bool:
        return self.plan.startswith(_MAGICS)

    @property
    def is_rtx(self) -> bool:
        return self.plan.startswith(_RTX_MAGIC)

    def source_graph(self) -> OnnxFile | None:
        """The graph that it was built from, if that is beside it or still where it was."""
        if not self.manifest:
            return None
        for path in (self.path.with_suffix(".onnx"), Path(self.manifest.model)):
            with suppress(InputError):
                if (graph := load_onnx(path)).sha256 == self.manifest.recipe.model_sha256:
                    return graph
        return None

    @property
    def built_with(self) -> str | None:
        """The TensorRT version, and the GPU if the manifest has it, as a phrase."""
        product = "TensorRT-RTX" if self.is_rtx else "TensorRT"
        if self.manifest:
            gpu = self.manifest.recipe.gpu
            where = f" on {gpu.name} (sm_{gpu.capability}, {gpu.sm_count} SMs)" if gpu else ""
            return f"{product} {self.manifest.recipe.runtime_version}{where}"
        version = self.plan[_VERSION_BYTES]
        if self.plan.startswith((b"ftrt", _RTX_MAGIC)) and version and version[0]:
            return f"{product} {'.'.join(map(str, version))}, going by its header"
        return None


def is_engine(path: Path) -> bool:
    """By content. The suffix decides only if the content is of no known kind."""
    with reading(path, "model"), path.open("rb") as file:
        start = file.read(32)
    if start.startswith(_MAGICS):
        return True
    if start[4:5] == b"{" and _split_prefix(read_bytes(path, "model"))[0] is not None:
        return True
    return path.suffix.lower() in ENGINE_SUFFIXES and identify_other_file(start) is None


def read_engine(path: Path) -> EngineFile:
    content = read_bytes(path, "engine")
    sha256 = sha256_of(content)
    metadata, plan = _split_prefix(content)
    if not plan:
        raise InputError(f"{path}: this engine is cut off after its metadata. Copy it again.")
    refuse_other_tasks(path, metadata or {})
    manifest = read_manifest(path) if _has_own_manifest(path) else None
    if manifest and manifest.sha256 != sha256:
        log.warning("%s describes another file, so it is ignored.", manifest_path(path))
        manifest = None
    names = manifest.names if manifest else parse_names(path, (metadata or {}).get("names"))
    return EngineFile(path, sha256, plan, names, manifest)


def _has_own_manifest(engine: Path) -> bool:
    """Other tools leave their own JSON under this name, such as trtexec's layer list."""
    path = manifest_path(engine)
    return path.is_file() and b'"trteval.engine"' in read_bytes(path, "manifest")


def _split_prefix(content: bytes) -> tuple[dict[str, Any] | None, bytes]:
    """Ultralytics puts a four-byte length and that much JSON before the engine."""
    end = 4 + int.from_bytes(content[:4], "little")
    try:
        metadata = json.loads(content[4:end]) if end <= len(content) else None
    except (ValueError, RecursionError):
        metadata = None
    return (metadata, content[end:]) if isinstance(metadata, dict) else (None, content)
