"""The cgroup hierarchies that this process is in, on v1, v2 or both."""

import contextlib
import errno
from dataclasses import dataclass
from pathlib import Path

from harness.waiting import wait_for

ROOT = Path("/sys/fs/cgroup")
V2_CONTROLLERS = {"cpu", "memory", "pids"}


@dataclass(frozen=True)
class Hierarchy:
    mount: Path
    controllers: str  # As /proc/PID/cgroup spells them; empty on v2.
    own: Path


def is_pure_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def membership(pid: int | str = "self") -> dict[str, str]:
    """A process's cgroup in each hierarchy, by that hierarchy's controllers."""
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}


def hierarchies() -> list[Hierarchy]:
    own = membership()
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind not in ("cgroup", "cgroup2") or not Path(mount).is_relative_to(ROOT):
            continue
        for controllers, path in own.items():
            is_v1_match = kind == "cgroup" and controllers.split(",")[0] in options.split(",")
            if is_v1_match or (kind == "cgroup2" and not controllers):
                found[mount] = Hierarchy(Path(mount), controllers, mount / Path(path).relative_to(root))
    return list(found.values())


def hierarchy_of(controller: str) -> Hierarchy:
    return next(each for each in hierarchies() if is_pure_v2() or controller in each.controllers.split(","))


def folder_of(pid: int, controller: str) -> Path:
    """The cgroup through which `controller` limits a process."""
    hierarchy = hierarchy_of(controller)
    return hierarchy.mount / membership(pid)[hierarchy.controllers].lstrip("/")


def create_child(hierarchy: Hierarchy, name: str) -> Path:
    """Makes a cgroup that can enforce limits, as near to this process's own as the kernel allows."""
    parent = _nearest_delegating_ancestor(hierarchy) if is_pure_v2() else hierarchy.own
    child = parent / name
    child.mkdir()
    if "cpuset" in hierarchy.controllers.split(","):
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (child / setting).write_text((parent / setting).read_text())
    return child


def _nearest_delegating_ancestor(hierarchy: Hierarchy) -> Path:
    # On v2 a cgroup that holds processes, as ours does, cannot give controllers to its children.
    for folder in (hierarchy.own, *hierarchy.own.parents):
        control = folder / "cgroup.subtree_control"
        if control.exists() and V2_CONTROLLERS.issubset(control.read_text().split()):
            return folder
    raise RuntimeError(
        f"no cgroup above {hierarchy.own} offers the cpu, memory and pids controllers; "
        "run this under `systemd-run --scope --property Delegate=yes`, or use `make test-vm`"
    )


def join(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text("0")


def descendants(cgroup: Path) -> list[Path]:
    """Every cgroup below this one, children before their parents."""
    found = []
    with contextlib.suppress(FileNotFoundError):
        for child in filter(Path.is_dir, cgroup.iterdir()):
            found += [*descendants(child), child]
    return found


def is_frozen(pid: int) -> bool:
    folder = folder_of(pid, "freezer")
    if is_pure_v2():
        return "frozen 1" in (folder / "cgroup.events").read_text()
    return (folder / "freezer.state").read_text().strip() == "FROZEN"


def thaw_tree(cgroup: Path) -> None:
    for folder in descendants(cgroup):
        with contextlib.suppress(FileNotFoundError), (folder / "freezer.state").open("r+") as state:
            state.write("THAWED")


def remove_tree(cgroup: Path) -> None:
    def is_removed() -> bool:
        try:
            for folder in [*descendants(cgroup), cgroup]:
                folder.rmdir()
        except OSError as error:
            # A killed process counts as a member until the kernel has finished with it.
            if error.errno != errno.EBUSY:
                raise
        return not cgroup.exists()

    wait_for(is_removed, f"{cgroup} to be empty")
