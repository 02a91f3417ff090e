"""The other tests are only safe and meaningful if their surroundings are what they assume."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import cgroups
from harness.waiting import wait_for

pytestmark = pytest.mark.kernel


def test_the_network_has_no_way_out():
    routes = subprocess.check_output(["ip", "route", "show", "default"], text=True)

    assert routes == ""
    assert not [link for link in Path("/sys/class/net").iterdir() if (link / "device").exists()]


def test_pid_one_is_ours_and_reaps_orphans():
    orphan = subprocess.check_output(["sh", "-c", "true & echo $!"], text=True).strip()

    assert os.getppid() == 1
    wait_for(lambda: not Path("/proc", orphan).exists(), "the orphan to be reaped")


def test_a_child_cgroup_enforces_its_memory_limit():
    cgroup = cgroups.create_child(cgroups.hierarchy_of("memory"), "probe")
    try:
        (cgroup / ("memory.max" if cgroups.is_pure_v2() else "memory.limit_in_bytes")).write_text("16M")
        fill = f"echo 0 >{cgroup}/cgroup.procs && dd if=/dev/zero of=/dev/null bs=64M count=1"
        subprocess.run(["sh", "-c", fill], capture_output=True)

        # Swap may save the process, so the count of times that it met the limit is the evidence.
        if cgroups.is_pure_v2():
            assert "max 0" not in (cgroup / "memory.events").read_text()
        else:
            assert int((cgroup / "memory.failcnt").read_text()) > 0
    finally:
        cgroups.remove_tree(cgroup)


def test_the_kernel_has_what_sandboxes_need(tmp_path):
    script = """
        ip link add one type veth peer name two
        nft 'add table ip probe; add chain ip probe out { type nat hook postrouting priority 100; }'
        nft add rule ip probe out masquerade
        mkdir lower upper work merged
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged
        unshare --user --map-root-user true
    """

    result = subprocess.run(
        ["unshare", "--net", "--mount", "sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True
    )

    assert (result.returncode, result.stderr) == (0, "")
