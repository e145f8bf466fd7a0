"""Recognise a Jetson, and its JetPack, from the files that its system image has."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

ROOT = Path("/")
CPUS = "sys/devices/system/cpu"
_recorded: ContextVar[Mapping[str, str] | None] = ContextVar("recorded", default=None)
# The first L4T release of each JetPack series.
_JETPACKS = {
    (32, 0): "4",
    (34, 0): "5",
    (36, 0): "6.0",
    (36, 4): "6.1 or 6.2",
    (36, 5): "6.2",
    (38, 0): "7",
}


@dataclass(frozen=True)
class Jetson:
    board: str
    l4t: str
    jetpack: str


def find_jetson() -> Jetson | None:
    release = re.match(
        r"# R(\d+).*?REVISION: (\d+)([\d.]*)", read_system_file("etc/nv_tegra_release")
    )
    if not release:
        return None
    version = (int(release[1]), int(release[2]))
    series = [name for first, name in _JETPACKS.items() if first <= version]
    return Jetson(
        board=read_system_file("proc/device-tree/model") or "an unknown Jetson",
        l4t=f"{release[1]}.{release[2]}{release[3]}",
        jetpack=series[-1] if series else "3 or older",
    )


def offline_cores() -> str:
    """Those that a power mode has switched off, as "4-5". Empty if all are on."""
    present, online = (read_system_file(f"{CPUS}/{name}") for name in ("present", "online"))
    return "" if present == online else read_system_file(f"{CPUS}/offline") or "some"


@contextmanager
def as_recorded(files: Mapping[str, str]) -> Iterator[None]:
    """Read these files, which another board wrote down, in place of this machine's."""
    token = _recorded.set(files)
    try:
        yield
    finally:
        _recorded.reset(token)


def read_system_file(name: str) -> str:
    """Empty when it is absent or cannot be read."""
    if (files := _recorded.get()) is not None:
        return files.get(name, "")
    try:
        with (ROOT / name).open("rb") as file:
            # A sensor that is powered down answers EAGAIN, which only this call raises as such.
            return os.read(file.fileno(), 1 << 20).decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def list_system_files(pattern: str) -> list[str]:
    if (files := _recorded.get()) is not None:
        return sorted(name for name in files if PurePosixPath(name).match(pattern))
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))
