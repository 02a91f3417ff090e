"""Moves this process into namespaces in which Stoker can run and leave the machine as it was."""

from __future__ import annotations

import ctypes
import fcntl
import functools
import os
import shlex
import socket
import struct
import subprocess
import sys
from pathlib import Path

from rig import NotRun, write_script

CLONE_NEWNS, CLONE_NEWNET = 0x00020000, 0x40000000
SET_LINK_FLAGS, LINK_UP = 0x8914, 1
# Below /usr, which is all that a sandbox on the host image sees, and in the part of it that is overlaid here.
SHOWN = Path("/usr/bin/.gpu-checks")


def _mount(*arguments: object) -> None:
    result = subprocess.run(["mount", "-n", *map(str, arguments)], capture_output=True, text=True)
    if result.returncode != 0:
        raise NotRun(f"sandboxes need mounts: {result.stderr.strip()}")


def _show_this_python() -> None:
    """Makes /usr/bin/python3 this interpreter with its packages, wherever a venv or conda keeps them."""
    moved: dict[Path, Path] = {}

    def shown(path: Path) -> Path:
        path = path.resolve()
        if path.is_relative_to("/usr"):
            return path
        if not any(path.is_relative_to(source) for source in moved):
            moved[path] = SHOWN / str(len(moved))
            moved[path].mkdir()
            _mount("--rbind", path, moved[path])
        source = next(source for source in moved if path.is_relative_to(source))
        return moved[source] / path.relative_to(source)

    venv = SHOWN / "venv"
    packages = venv / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    packages.mkdir(parents=True)
    (venv / "bin").mkdir()
    base = shown(Path(sys.base_prefix))
    interpreter = shown(Path(sys.executable))
    folders = [shown(Path(entry)) for entry in sys.path[1:] if Path(entry).is_dir()]
    (packages / "shown.pth").write_text("".join(f"{folder}\n" for folder in folders))
    (venv / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\ninclude-system-site-packages = false\n")
    (venv / "bin/python3").symlink_to(interpreter)
    # An interpreter that has moved may not find its own libpython.
    library = f'LD_LIBRARY_PATH="$LD_LIBRARY_PATH:"{shlex.quote(str(base / "lib"))} '
    system = Path("/usr/bin/python3")
    system.unlink(missing_ok=True)
    write_script(system, f'{library if base.is_relative_to(SHOWN) else ""}exec {venv}/bin/python3 "$@"')


@functools.cache
def _enter_once(folder: Path) -> str | None:
    if os.geteuid() != 0:
        return "sandboxes need root"
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        return (
            f"sandboxes need namespaces ({os.strerror(ctypes.get_errno())}); a container must be privileged"
        )
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_LINK_FLAGS, struct.pack("16sH22x", b"lo", LINK_UP))
    layers = folder / "layers"
    layers.mkdir()
    try:
        _mount("--make-rprivate", "/")
        _mount("-t", "tmpfs", "layers", layers)
        (layers / "upper").mkdir()
        (layers / "work").mkdir()
        options = f"lowerdir=/usr/bin,upperdir={layers}/upper,workdir={layers}/work"
        try:
            _mount("-t", "overlay", "-o", options, "overlay", "/usr/bin")
        finally:
            # The overlay keeps hold of its layers, and the folder can then be removed.
            subprocess.run(["umount", "-n", "-l", layers], check=True)
        _show_this_python()
    except NotRun as reason:
        return str(reason)
    return None


def enter(folder: Path) -> None:
    obstacle = _enter_once(folder)
    if obstacle:
        raise NotRun(obstacle)
