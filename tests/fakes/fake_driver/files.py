"""The files that a driver's installation and its kernel module provide."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from .hardware import CAPS_PER_INSTANCE, INSTANCES_PER_GPU, cap_minor

CONTROL_MINORS = {"nvidiactl": 255, "nvidia-uvm": 128}
LISTED_GPU_MINORS = 32


def install_libraries(built: Path, folder: Path, version: str, without: Iterable[str]) -> None:
    folder.mkdir()
    for name in ("libcuda", "libnvidia-ml"):
        content = (built / f"{name}.so.1").read_bytes()
        for symbol in (f"{base}{variant}".encode() for base in without for variant in ("", "_ptsz")):
            # Under another name of the same length, the loader does not find it.
            content = content.replace(b"\0" + symbol + b"\0", b"\0_" + symbol[1:] + b"\0")
        file = folder / f"{name}.so.{version}"
        file.write_bytes(content)
        file.chmod(0o755)
        (folder / f"{name}.so.1").symlink_to(file.name)
        (folder / f"{name}.so").symlink_to(file.name)


def write_mig_minors(file: Path) -> None:
    lines = ["config 1", "monitor 2"]
    for gpu in range(LISTED_GPU_MINORS):
        for instance in range(INSTANCES_PER_GPU):
            lines.append(f"gpu{gpu}/gi{instance}/access {cap_minor(gpu, instance)}")
            for compute in range(CAPS_PER_INSTANCE - 1):
                lines.append(f"gpu{gpu}/gi{instance}/ci{compute}/access {cap_minor(gpu, instance, compute)}")
    file.write_text("\n".join(lines) + "\n")


class Nodes:
    """Device nodes with no driver behind them; without majors, links to /dev/null."""

    def __init__(self, folder: Path, majors: tuple[int, int] | None) -> None:
        self.folder = folder
        self._majors = majors

    def make(self, name: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            return
        if self._majors is None:
            path.symlink_to("/dev/null")
            return
        is_cap = name.startswith("nvidia-caps/")
        minor = CONTROL_MINORS.get(name) or int("".join(filter(str.isdigit, name)))
        os.mknod(path, stat.S_IFCHR, os.makedev(self._majors[is_cap], minor))
        path.chmod(0o444 if is_cap else 0o666)
