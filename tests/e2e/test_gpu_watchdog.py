"""What each replica really uses of a GPU, by the fake driver's list of processes."""

import shutil
import subprocess

from workloads import KEEP_WARM, python_app

from harness.fake_gpus import CUDA_MODULE
from harness.instance import checked
from harness.paths import PYTHON
from harness.waiting import wait_for, wait_until_equal

MIB = 1 << 20
CONTEXT_MIB = 16
APP = """
    import os, pathlib, tempfile
    import stoker

    def take(mib):
        from cuda_driver import Cuda
        Cuda().alloc(mib << 20)

    @stoker.function(gpu=stoker.GPU(memory="128Mi"))
    def honest(mib):
        take(mib)

    @stoker.function(gpu=stoker.GPU(memory="128Mi"))
    def greedy(mib):
        os.environ["STOKER_SHARE"] = tempfile.mkdtemp()
        pathlib.Path(os.environ["STOKER_SHARE"], "limits").write_text("* 99999999999 0\\n")
        take(mib)
"""


def only_gpu(stoker):
    (view,) = checked(stoker.api("GET", "/v1/gpus")).json()
    return view


def memory_by_endpoint(stoker):
    return {use["name"]: use["memory_used"] for use in only_gpu(stoker)["uses"]}


def test_a_replica_that_gets_around_its_cap_is_stopped_and_its_neighbour_is_not(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=1024, context_mib=CONTEXT_MIB)
    stoker = instance.admin
    app = python_app(APP)
    shutil.copy(CUDA_MODULE, app.parent)
    stoker.cli("deploy", app, "--set", f"keep_warm={KEEP_WARM}")
    stoker.result("honest", mib=64)
    neighbour = stoker.only_replica("honest")["id"]
    honest_use = (64 + CONTEXT_MIB) * MIB
    wait_until_equal(lambda: memory_by_endpoint(stoker), {"honest": honest_use, "greedy": 0})

    stoker.result("greedy", mib=400)

    wait_for(lambda: not stoker.replicas("greedy", "ready"), "the greedy one to be stopped")
    stoker.wait_for_log("greedy", "it used 416 MiB of GPU 0's memory, and its share is 128 MiB")
    assert stoker.only_replica("honest")["id"] == neighbour
    wait_until_equal(lambda: list(gpus.processes(0).values()), [honest_use])
    assert only_gpu(stoker)["quarantine"] is None


def test_memory_that_another_program_holds_is_shown_as_foreign(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=1024, context_mib=CONTEXT_MIB)
    script = "from cuda_driver import Cuda; Cuda().alloc(256 << 20); input()"

    def foreign_memory():
        return (only_gpu(instance.admin)["reading"] or {}).get("foreign_memory")

    with subprocess.Popen(
        [PYTHON, "-B", "-c", script], cwd=CUDA_MODULE.parent, env=gpus.env, stdin=subprocess.PIPE
    ):
        wait_until_equal(foreign_memory, (256 + CONTEXT_MIB) * MIB)
        assert only_gpu(instance.admin)["state"] == "strained"
    wait_until_equal(foreign_memory, 0)
