"""The path of real hardware, on a fake driver and device nodes that have no driver behind them.

Opening such a node fails with ENXIO if the device cgroup lets the open through, and with EPERM if not.
"""

import inspect
import json
import os
import stat
import subprocess
from pathlib import Path

import pytest
from workloads import deploy_python, deploy_server, run_in, run_python_in, tier_of

from harness.fake_gpus import CUDA_MODULE
from harness.instance import checked
from harness.jobs import Jobs
from harness.paths import PYTHON

pytestmark = pytest.mark.kernel

NODES = ["nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm"]
RDMA_MINORS = {"infiniband/uverbs0": 192, "infiniband/rdma_cm": 58, "infiniband/umad0": 64}
# On real machines a GPU's index and its device number often differ.
MINOR_OF_INDEX = [1, 0]
FIRST_PCI_BUS = 0x1A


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
def cpus_by_socket():
    """Covers parts of /sys, in this run's mount namespace alone, with two sockets that each have a GPU."""
    first, *rest = sorted(os.sched_getaffinity(0))
    sockets = [{first}, set(rest)]
    nodes, cards = Path("/sys/devices/system/node"), Path("/sys/bus/pci/devices")
    for folder in (nodes, cards):
        subprocess.run(["mount", "--no-mtab", "--types", "tmpfs", "fake", folder], check=True)
    for number, cpus in enumerate(sockets):
        node, card = nodes / f"node{number}", cards / f"0000:{FIRST_PCI_BUS + number:02x}:00.0"
        node.mkdir()
        (node / "cpulist").write_text(",".join(map(str, cpus)))
        (node / "meminfo").write_text(f"Node {number} MemTotal: 1048576 kB")
        card.mkdir()
        (card / "numa_node").write_text(str(number))
    yield sockets
    subprocess.run(["umount", "--lazy", nodes, cards], check=True)


@pytest.fixture(scope="module")
def gpus(cpus_by_socket, module_gpu_launcher):
    """A machine with two GPUs and an RDMA adapter."""
    gpus = module_gpu_launcher.machine(gpus=2, minors=MINOR_OF_INDEX, memory_mib=256)
    os.mkdir("/dev/infiniband")
    for name, minor in RDMA_MINORS.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(gpus.majors[0], minor))
        os.chmod(f"/dev/{name}", 0o666)
    return gpus


@pytest.fixture(scope="module")
def instance(gpus, module_gpu_launcher):
    return module_gpu_launcher.launcher.start(env=gpus.env)


def outcomes_in_server(stoker, name):
    script = inspect.getsource(try_gpu_nodes) + "import json; print(json.dumps(try_gpu_nodes()))"
    return json.loads(run_python_in(stoker, name, script))


def outcomes_granted_to(replica):
    held = {f"nvidia{MINOR_OF_INDEX[grant['index']]}" for grant in replica["allocation"]["gpus"]}
    return {name: "ENXIO" if name in {"nvidiactl", "nvidia-uvm", *held} else "EPERM" for name in NODES}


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

    assert outcomes_in_server(stoker, "plain") == dict.fromkeys(NODES, "ENOENT")


def test_a_replica_loads_the_driver_library_by_name(stoker):
    deploy_server(stoker, "model", gpu=1)
    script = """
        import ctypes
        ctypes.CDLL("libnvidia-ml.so.1")
        print(open("/proc/self/maps").read())
    """

    assert "/run/stoker/nvidia/lib64/libnvidia-ml.so" in run_python_in(stoker, "model", script)
    run_in(stoker, "model", "touch /run/stoker/nvidia/lib64/libnvidia-ml.so.1", succeeds=False)


def test_cuda_in_a_replica_finds_its_own_gpu_alone(stoker, gpus):
    deploy_server(stoker, "squatter", gpu=1)
    deploy_server(stoker, "model", gpu=1)
    (grant,) = stoker.only_replica("model")["allocation"]["gpus"]
    script = """
cuda = Cuda()
cuda.write(cuda.alloc(64), b"weights")
print(cuda.make("cuDeviceGetCount"), cuda.uuid())
"""

    printed = run_python_in(stoker, "model", CUDA_MODULE.read_text() + script)

    assert printed.split() == ["1", gpus.uuid(grant["index"])]
    assert gpus.holds(grant["index"], "weights")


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


def test_only_a_worker_that_asks_for_rdma_opens_the_adapter(stoker):
    jobs = Jobs(stoker)
    script = f"""
import errno, os
for name in {list(RDMA_MINORS)}:
    try:
        os.open("/dev/" + name, os.O_RDWR)
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
    for name, rdma in (("asks", True), ("plain", False)):
        jobs.submit(name, [PYTHON, "-c", script], rdma=rdma)
        jobs.wait_for_state(name, "succeeded")

    assert jobs.output("asks") == ["ENXIO", "ENXIO", "ENOENT"]
    assert jobs.output("plain") == ["ENOENT"] * 3


def test_workers_run_on_the_cpus_beside_their_gpus_if_they_fit_there(stoker, cpus_by_socket):
    jobs = Jobs(stoker)

    def cpus_by_gpu(name, memory):
        jobs.start(name, workers=2, gpu=1, cpu=0.5, memory=memory)
        pids = jobs.pids(name)
        (run,) = jobs.get(name)["runs"]
        found = {worker["gpus"][0]: os.sched_getaffinity(pids[worker["rank"]]) for worker in run["workers"]}
        jobs.cancel_all()
        return [found[0], found[1]]

    assert cpus_by_gpu("small", "256Mi") == cpus_by_socket
    assert cpus_by_gpu("large", "1025Mi") == [os.sched_getaffinity(0)] * 2


def test_a_forked_replica_moves_to_the_cpus_beside_its_own_gpu(stoker, cpus_by_socket):
    deploy_python(stoker, "import stoker\n@stoker.function(gpu=1, cpu=0.5, memory='256Mi')\ndef idle(): pass")
    (templates_gpu,) = stoker.only_replica("idle")["allocation"]["gpus"]
    stoker.cool("idle", "fork")
    deploy_server(stoker, "squatter", gpu=1)

    assert tier_of(stoker.call("idle")) == "fork"

    assert (
        os.sched_getaffinity(stoker.only_replica("idle")["pid"]) == cpus_by_socket[1 - templates_gpu["index"]]
    )
