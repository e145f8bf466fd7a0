"""Write what a bug report needs into one zip file. It holds text only: no images and no weights."""

import io
import os
import shutil
import subprocess
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from trteval.health.diagnosis import Diagnosis
from trteval.run.environment import describe_environment
from trteval.system.files import read_bytes, write_atomically
from trteval.system.jetson import CPUS, list_system_files, read_system_file
from trteval.system.json_files import to_json

# Named one by one, since other variables may hold secrets.
_VARIABLES = (
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_MODULE_LOADING",
    "LD_LIBRARY_PATH",
)
_SYSTEM_FILES = (
    "etc/os-release",
    "etc/nv_tegra_release",
    "proc/driver/nvidia/version",
    "proc/device-tree/model",
    "proc/meminfo",
    "var/lib/nvpmodel/status",
    f"{CPUS}/present",
    f"{CPUS}/online",
    "sys/class/devfreq/*/m??_freq",
)
_LATEST_BUILDS = 10
_WAIT_S = 20


def write_bundle(
    path: Path, diagnosis: Diagnosis, engines: Mapping[str, Path], failure: str | None
) -> None:
    """`engines` are the folders whose build logs and manifests go in, by their names in the zip."""
    packages = sorted(
        {f"{one.name}=={one.version}" for one in metadata.distributions()}, key=str.lower
    )
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    system = (name for pattern in _SYSTEM_FILES for name in list_system_files(pattern))
    files: dict[str, str | bytes | None] = {
        "doctor.json": to_json(diagnosis),
        "self-test-error.txt": failure,
        "environment.json": to_json({**describe_environment(), **variables}),
        "packages.txt": "\n".join(packages) + "\n",
        "system.txt": "".join(f"== /{name}\n{read_system_file(name)}\n" for name in system),
        "nvidia-smi.txt": _nvidia_smi(),
    }
    for name, folder in engines.items():
        files |= {f"{name}/{one.name}": read_bytes(one, "file") for one in _build_records(folder)}
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            if text:
                archive.writestr(name, text)
    write_atomically(path, content.getvalue())


def _build_records(folder: Path) -> Iterator[Path]:
    logs = sorted(filter(Path.is_file, folder.glob("*.engine.log")), key=os.path.getmtime)
    for log in logs[-_LATEST_BUILDS:]:
        yield from filter(Path.is_file, map(log.with_suffix, (".log", ".first.log", ".json")))


def _nvidia_smi() -> bytes | None:
    if program := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.TimeoutExpired):
            result = subprocess.run([program], capture_output=True, timeout=_WAIT_S)
            return result.stdout + result.stderr
    return None
