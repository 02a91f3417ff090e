"""The path of real hardware, on a fake NVML and device nodes that have no driver behind them.

Opening such a node fails with ENXIO if the device cgroup lets the open through, and with EPERM if not.
"""

import inspect
import json
import os
import re
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from workloads import deploy_python, deploy_server, run_in, run_python_in, tier_of

from harness.instance import checked
from harness.paths import BUILD

pytestmark = pytest.mark.kernel

LOCAL_USE_MAJORS = range(60, 64)
MINORS = {"nvidia0": 0, "nvidia1": 1, "nvidiactl": 255, "nvidia-uvm": 128}
# On real machines a GPU's index and its device number often differ.
MINOR_OF_INDEX = [1, 0]
ORDINARY_NODES = "null zero full random urandom tty ptmx fd"


def try_gpu_nodes():
    """Runs in a replica."""
    import errno
    import os

    outcomes = {}
    for name in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm"):
        try:
            os.close(os.open(f"/dev/{name}", os.O_RDWR))
        except OSError as error:
            outcomes[name] = errno.errorcode[error.errno]
    return outcomes


@pytest.fixture(scope="module")
def fake_dev():
    """Covers /dev, in this run's mount namespace alone, with one that has two GPUs."""
    taken = {
        int(major) for major in re.findall(r"^ *(\d+) ", Path("/proc/devices").read_text(), re.MULTILINE)
    }
    major = next(major for major in LOCAL_USE_MAJORS if major not in taken)
    folder = tempfile.mkdtemp()
    script = f"""
        mount -t tmpfs -o mode=755 dev {folder}
        cd /dev
        cp -a {ORDINARY_NODES} {folder}
        for name in pts shm; do mkdir {folder}/$name; mount --bind $name {folder}/$name; done
        mount --no-mtab --move {folder} /dev
    """
    subprocess.run(["sh", "-ec", script], check=True)
    for name, minor in MINORS.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(major, minor))
        os.chmod(f"/dev/{name}", 0o666)
    yield
    subprocess.run(["umount", "--lazy", "/dev"], check=True)


@pytest.fixture(scope="module")
def module_launcher(fake_dev, module_launcher):
    """The launcher must not take the fake /dev for something that Stoker left behind."""
    return module_launcher


@pytest.fixture(scope="module")
def instance(module_launcher):
    fake = {"FAKE_NVML_GPUS": "2", "FAKE_NVML_MINORS": ",".join(map(str, MINOR_OF_INDEX))}
    return module_launcher.start(env={"LD_LIBRARY_PATH": str(BUILD / "fakes"), **fake})


def outcomes_in_server(stoker, name):
    script = inspect.getsource(try_gpu_nodes) + "import json; print(json.dumps(try_gpu_nodes()))"
    return json.loads(run_python_in(stoker, name, script))


def outcomes_granted_to(replica):
    held = {f"nvidia{MINOR_OF_INDEX[grant['index']]}" for grant in replica["allocation"]["gpus"]}
    return {name: "ENXIO" if name in {"nvidiactl", "nvidia-uvm", *held} else "EPERM" for name in MINORS}


def test_gpus_are_discovered_through_nvml(stoker):
    (node,) = checked(stoker.api("GET", "/v1/nodes")).json()

    assert [(view["gpu"]["index"], view["gpu"]["simulated"]) for view in node["gpus"]] == [
        (0, False),
        (1, False),
    ]


def test_a_replica_opens_its_own_gpu_and_no_other(stoker):
    deploy_server(stoker, "first", gpu=1)
    deploy_server(stoker, "second", gpu=1, env={"NVIDIA_VISIBLE_DEVICES": "all"})

    first, second = outcomes_in_server(stoker, "first"), outcomes_in_server(stoker, "second")

    assert first == outcomes_granted_to(stoker.only_replica("first"))
    assert second == outcomes_granted_to(stoker.only_replica("second"))
    assert first != second


def test_a_replica_without_a_gpu_has_no_gpu_nodes(stoker):
    deploy_server(stoker, "plain")

    assert outcomes_in_server(stoker, "plain") == dict.fromkeys(MINORS, "ENOENT")


def test_a_replica_loads_the_driver_library_by_name(stoker):
    deploy_server(stoker, "model", gpu=1)
    script = """
        import ctypes
        ctypes.CDLL("libnvidia-ml.so.1")
        print(open("/proc/self/maps").read())
    """

    assert "/run/stoker/nvidia/lib64/libnvidia-ml.so" in run_python_in(stoker, "model", script)
    run_in(stoker, "model", "touch /run/stoker/nvidia/lib64/libnvidia-ml.so.1", succeeds=False)


def test_a_forked_replica_opens_the_gpu_that_it_was_given_and_not_the_templates(stoker):
    deploy_python(stoker, "import stoker\n@stoker.function(gpu=1)\n" + inspect.getsource(try_gpu_nodes))
    first_gpus = stoker.only_replica("try-gpu-nodes")["allocation"]["gpus"]
    stoker.cool("try-gpu-nodes", "fork")
    deploy_server(stoker, "squatter", gpu=1)
    assert stoker.only_replica("squatter")["allocation"]["gpus"] == first_gpus

    response = stoker.call("try-gpu-nodes")

    replica = stoker.only_replica("try-gpu-nodes")
    assert tier_of(response) == "fork"
    assert replica["allocation"]["gpus"] != first_gpus
    assert response.json() == outcomes_granted_to(replica)
