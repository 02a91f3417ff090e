"""Shares of one fake GPU, in real sandboxes. tests/shim has the shim's own tests."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from workloads import KEEP_WARM, PROGRAMS, deploy_server, python_app, run_in, run_python_in, tier_of

from harness.fake_gpus import CUDA_MODULE
from harness.gpu_time import wait_for_percent
from harness.instance import checked
from harness.waiting import wait_until_equal

MIB = 1 << 20
CONTEXT_MIB = 16

# Both kinds of endpoint have it beside them, as work.py.
WORK = """
from cuda_driver import Cuda, CudaError

def fill():
    cuda = Cuda()
    try:
        while True:
            cuda.alloc(2 << 20)
    except CudaError as error:
        return [error.status, *cuda.mem_info()]

def spin():
    cuda = Cuda()
    while True:
        cuda.spin(2_000_000)
"""

MODEL = """
import json, os, subprocess, sys, threading
import stoker
import work

@stoker.function()
def model(task):
    if task == "spin":
        return threading.Thread(target=work.spin, daemon=True).start()
    if task == "ask a child without variables":
        work.Cuda().alloc(40 << 20)
        command = [sys.executable, "-c", "import work; print(list(work.Cuda().mem_info()))"]
        libraries = {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
        return json.loads(subprocess.check_output(command, env=libraries))
    return work.fill()
"""


@pytest.fixture(scope="module")
def machine(module_gpu_launcher):
    return module_gpu_launcher.start(gpus=1, memory_mib=1024)


@pytest.fixture(scope="module")
def instance(machine):
    return machine[1]


@pytest.fixture
def gpus(machine):
    return machine[0]


def with_work(folder):
    shutil.copy(CUDA_MODULE, folder)
    Path(folder, "work.py").write_text(WORK)
    return str(folder)


def deploy_model(stoker, name, *settings):
    app = python_app(MODEL.replace("def model", f"def {name}"))
    with_work(app.parent)
    flags = [word for setting in (f"keep_warm={KEEP_WARM}", *settings) for word in ("--set", setting)]
    stoker.cli("deploy", app, *flags)


def deploy_shell(stoker, name, **fields):
    source = shutil.copytree(PROGRAMS / "server", Path(tempfile.mkdtemp(), "server"))
    deploy_server(stoker, name, source=with_work(source), **fields)


def full(mib):
    return [2, 0, mib * MIB]


# It is first because it needs a machine of its own, and the others' lasts from their first to their last.
def test_a_share_that_resumes_on_another_gpu_is_capped_there(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2, memory_mib=1024)
    stoker = instance.admin
    deploy_model(stoker, "model", "gpu.fraction=0.25")
    assert stoker.result("model", task="fill") == full(256)
    (before,) = stoker.only_replica("model")["allocation"]["gpus"]
    stoker.cool("model", "parked")
    stoker.cli("gpu", "quarantine", before["uuid"], "--reason", "to move the replica")

    again = stoker.call("model", task="fill")

    assert (tier_of(again), checked(again).json()) == ("parked", full(256))
    assert gpus.processes(1 - before["index"])[str(stoker.only_replica("model")["pid"])] == 256 * MIB


def test_forked_replicas_share_a_gpu_and_each_runs_out_at_its_own_cap(stoker, gpus):
    deploy_model(stoker, "small", "gpu.memory=128Mi")
    deploy_model(stoker, "large", "gpu.memory=256Mi")
    assert stoker.result("small", task="fill") == full(128)
    stoker.cool("small", "fork")

    again = stoker.call("small", task="fill")

    assert (tier_of(again), checked(again).json()) == ("fork", full(128))
    assert stoker.result("large", task="fill") == full(256)
    held = gpus.processes(0)
    assert [held[str(stoker.only_replica(name)["pid"])] for name in ("small", "large")] == [
        128 * MIB,
        256 * MIB,
    ]


def test_replicas_in_one_sandbox_have_a_cap_each_even_for_a_child_without_their_variables(stoker, gpus):
    deploy_model(stoker, "pair", "gpu.memory=128Mi", "min_replicas=2", "max_replicas=2")
    wait_until_equal(lambda: [each["state"] for each in stoker.replicas("pair")], ["ready"] * 2)

    free, total = stoker.result("pair", task="ask a child without variables")

    assert (total - free, total) == ((40 + 2 * CONTEXT_MIB) * MIB, 128 * MIB)


def test_servers_share_a_gpu_and_their_variables_do_not_lift_their_caps(stoker):
    deploy_shell(stoker, "small", gpu={"memory": "128Mi", "compute": 0.3}, env={"LD_PRELOAD": ""})
    deploy_shell(stoker, "large", gpu={"fraction": 0.25})
    script = "import os, work; os.environ.clear(); print(work.fill())"

    assert json.loads(run_python_in(stoker, "small", "import work; print(work.fill())")) == full(128)
    assert json.loads(run_python_in(stoker, "small", script)) == full(128)
    assert json.loads(run_python_in(stoker, "large", script)) == full(256)
    for change in ("echo >> $STOKER_SHARE/limits", "rm $STOKER_SHARE/limits", "echo > /etc/ld.so.preload"):
        run_in(stoker, "small", change, succeeds=False)


def test_a_parked_replica_comes_back_with_its_cap_and_what_it_had_used_of_it(stoker, gpus):
    deploy_model(stoker, "model", "gpu.fraction=0.125")
    assert stoker.result("model", task="fill") == full(128)
    stoker.cool("model", "parked")

    again = stoker.call("model", task="fill")

    assert (tier_of(again), checked(again).json()) == ("parked", full(128))
    assert gpus.processes(0)[str(stoker.only_replica("model")["pid"])] == 128 * MIB


def test_a_replica_with_a_whole_gpu_has_no_shim(stoker):
    deploy_shell(stoker, "whole", gpu=1)

    assert "stoker-share" not in run_in(stoker, "whole", "cat /proc/self/maps")


def test_under_contention_shares_of_30_and_70_percent_get_that(stoker, gpus):
    parts = {"thirty": 30, "seventy": 70}
    for name, percent in parts.items():
        deploy_model(stoker, name, f"gpu.fraction={percent / 100}")
    for name in parts:
        stoker.result(name, task="spin")

    wait_for_percent(gpus, {stoker.only_replica(name)["pid"]: percent for name, percent in parts.items()})
