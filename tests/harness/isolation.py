"""Runs the current command again in mount, pid, network and cgroup namespaces of its own.

Inside, the network is loopback alone and the cgroup root is a fresh child. When the command ends, its
pid 1 ends, the kernel kills what is left and drops the mounts, links and firewall rules with the
namespaces; the process outside then removes the cgroups and the scratch folder.
"""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from harness import cgroups
from harness.paths import REPO

MARKER = "STOKER_TEST_ISOLATED"
# Not /tmp, which may be held in memory: an image with PyTorch takes several gigabytes.
SCRATCH_PARENT = "/var/tmp"
# Settings that point at servers which cannot be reached from inside, or at the user's own Stoker.
OUTSIDE_SETTINGS = re.compile(r"(?i:.*_proxy)|(PIP|UV|HF|XDG|SUDO)_.*|STOKER_(?!TEST_).*")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def is_inside() -> bool:
    return MARKER in os.environ


def rerun_inside() -> NoReturn:
    """Exits with the status of this process's own command line, run again as root in isolation."""
    sys.stdout.flush()
    command = [sys.executable, *sys.orig_argv[1:]]
    if os.geteuid() != 0:
        print("Sandboxes need root, so this runs again under sudo.", file=sys.stderr)
        settings = ["PYTHONDONTWRITEBYTECODE=1", f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}"]
        os.execv(REPO / "scripts/as-root.sh", ["as-root.sh", "env", *settings, *command])

    scratch = Path(tempfile.mkdtemp(prefix="stoker-", dir=SCRATCH_PARENT))
    scratch.chmod(0o755)
    created: list[Path] = []
    try:
        for hierarchy in cgroups.hierarchies():
            created.append(cgroups.create_child(hierarchy, f"test-{scratch.name}"))
        status = _supervise(command, scratch, created)
    finally:
        for cgroup in created:
            cgroups.remove_tree(cgroup)
        shutil.rmtree(scratch)
    os._exit(status)


def _supervise(command: list[str], scratch: Path, own_cgroups: list[Path]) -> int:
    # Ctrl-C reaches the command from the terminal; this process stays to clean up after it.
    signal.signal(signal.SIGINT, lambda *_: None)
    _unshare(CLONE_NEWPID)
    ending, held_by_init = os.pipe()
    init = os.fork()
    if init == 0:
        try:
            _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            _set_environment(scratch)
            _isolate(own_cgroups)
            os._exit(_run_and_reap(command))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(init, signal.SIGKILL))
    os.close(held_by_init)
    os.read(ending, 1)
    # Pid 1 has begun to end, and waits for the rest. On cgroup v1 a frozen process cannot die.
    for cgroup in own_cgroups:
        cgroups.thaw_tree(cgroup)
    return _exit_code(os.waitpid(init, 0)[1])


def _set_environment(scratch: Path) -> None:
    for name in list(filter(OUTSIDE_SETTINGS.fullmatch, os.environ)):
        del os.environ[name]
    home = scratch / "home"
    home.mkdir()
    os.environ.update(
        {MARKER: "1"}, HOME=str(home), TMPDIR=str(scratch), PATH=SYSTEM_PATH, PYTHONDONTWRITEBYTECODE="1"
    )


def _isolate(own_cgroups: list[Path]) -> None:
    hierarchies = cgroups.hierarchies()
    is_pure_v2 = cgroups.is_pure_v2()
    for cgroup in own_cgroups:
        cgroups.join(cgroup)
    _unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWCGROUP)
    _run("mount", "--no-mtab", "--make-rprivate", "/")
    _mount("proc", "/proc")
    _mount("tmpfs", "/dev/shm")
    _mount("tmpfs", "/run", "mode=755")
    _run("umount", "--lazy", "/sys")
    _mount("sysfs", "/sys")
    if is_pure_v2:
        _mount_v2()
    else:
        _mount_v1(hierarchies)
    _replace_resolver()
    _run("ip", "link", "set", "lo", "up")


def _mount_v2() -> None:
    _mount("cgroup2", cgroups.ROOT)
    leaf = cgroups.ROOT / "tests"
    leaf.mkdir()
    cgroups.join(leaf)
    (cgroups.ROOT / "cgroup.subtree_control").write_text(
        " ".join(f"+{name}" for name in cgroups.V2_CONTROLLERS)
    )


def _mount_v1(hierarchies: list[cgroups.Hierarchy]) -> None:
    _mount("tmpfs", cgroups.ROOT, "mode=755")
    for hierarchy in hierarchies:
        hierarchy.mount.mkdir()
        if not hierarchy.controllers:
            _mount("cgroup2", hierarchy.mount)
        elif hierarchy.controllers.startswith("name="):
            _mount("cgroup", hierarchy.mount, f"none,{hierarchy.controllers}")
        else:
            _mount("cgroup", hierarchy.mount, hierarchy.controllers)
        if "," in hierarchy.mount.name:
            for alias in hierarchy.mount.name.split(","):
                (cgroups.ROOT / alias).symlink_to(hierarchy.mount.name)


def _replace_resolver() -> None:
    """Gives the run a resolv.conf that tests may rewrite, and that names no real server."""
    private = Path("/run/resolv.conf.private")
    private.write_text("nameserver 127.0.0.1\n")
    target = Path("/etc/resolv.conf").resolve()
    if target.is_relative_to("/run"):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _run("mount", "--bind", private, target)


def _run_and_reap(command: list[str]) -> int:
    child = os.posix_spawn(command[0], command, os.environ)
    while True:
        pid, status = os.wait()
        if pid == child:
            return _exit_code(status)


def _exit_code(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _unshare(flags: int) -> None:
    if _libc.unshare(flags) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise RuntimeError(f"cannot make namespaces ({reason}); a container must be privileged to run this")


def _mount(kind: str, target: Path | str, options: str = "rw") -> None:
    _run("mount", "--no-mtab", "--types", kind, "--options", options, kind, target)


def _run(*command: Path | str) -> None:
    subprocess.run(command, check=True)
