"""Everything that Stoker could leave on a machine, each thing as a line of text."""

import contextlib
import socket
import subprocess
from pathlib import Path

from harness import cgroups


def status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid: int) -> bool:
    try:
        return not status(pid)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return False


def processes() -> dict[int, list[str]]:
    """The command line of each process in this pid namespace. Zombies have none, and are left out."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if command := (folder / "cmdline").read_text():
                found[int(folder.name)] = command.rstrip("\0").split("\0")
    return found


def keepers() -> list[int]:
    return [pid for pid, command in processes().items() if command[1:2] == ["keeper"]]


def footprint() -> set[str]:
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    tables = subprocess.check_output(["nft", "list", "tables"], text=True).splitlines()
    return {
        *(f"process {pid} {' '.join(command)}" for pid, command in processes().items()),
        *(f"mount {line.split(' ')[4]}" for line in mounts),
        *(f"cgroup {path}" for each in cgroups.hierarchies() for path in cgroups.descendants(each.mount)),
        *(f"link {name}" for _, name in socket.if_nameindex()),
        *(f"nft {table}" for table in tables),
    }
