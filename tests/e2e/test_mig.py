"""MIG on the fake driver. Opening one of its nodes fails with ENXIO if the device cgroup allows it."""

import json
import os
import re
import signal
import subprocess

import pytest
from workloads import deploy_python, deploy_server, run_python_in, server_spec, tier_of

from harness.fake_gpus import CUDA_MODULE
from harness.instance import run_stoker
from harness.jobs import Jobs
from harness.paths import PYTHON
from harness.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.kernel

SMALL, HALF = {"mig": "1g.10gb"}, {"mig": "3g.40gb"}
OPEN_CAPABILITIES = """
def open_capabilities():
    import errno, os

    opened = []
    for name in os.listdir("/dev/nvidia-caps"):
        try:
            os.open(f"/dev/nvidia-caps/{name}", os.O_RDONLY)
        except OSError as error:
            if error.errno != errno.EPERM:
                opened.append(f"{name} {errno.errorcode[error.errno]}")
    return sorted(opened)
"""
USE_CUDA = """
cuda = Cuda()
cuda.write(cuda.alloc(64), b"weights")
print(cuda.uuid(), flush=True)
"""


def slice_of(gpus, replica):
    """The fake's record of the slice that the scheduler planned."""
    (grant,) = replica["allocation"]["gpus"]
    (cut,) = (each for each in gpus.slices(grant["index"]) if each["start"] == grant["slice"]["start"])
    assert cut["profile"] == grant["slice"]["profile"]
    return cut


def capabilities_of(gpus, cut):
    numbers = re.findall(
        rf"^gpu0/gi{cut['id']}/(?:ci0/)?access (\d+)$", gpus.mig_minors.read_text(), re.MULTILINE
    )
    assert len(numbers) == 2
    return sorted(f"nvidia-cap{number} ENXIO" for number in numbers)


def assert_uses_its_slice(stoker, gpus, name):
    printed = run_python_in(stoker, name, CUDA_MODULE.read_text() + USE_CUDA)
    uuid = slice_of(gpus, stoker.only_replica(name))["uuid"]
    assert printed.replace("GPU", "MIG") == uuid
    assert stoker.result(name)["env"]["STOKER_GPUS"] == uuid


def submit_cuda_job(jobs, name, gpu):
    jobs.submit(
        name, [PYTHON, "-c", CUDA_MODULE.read_text() + USE_CUDA + "import signal; signal.pause()"], gpu=gpu
    )


def keep_busy(jobs, name, gpu):
    submit_cuda_job(jobs, name, gpu)
    jobs.wait_for_state(name, "running")
    wait_for(lambda: jobs.output(name), f"{name} to use CUDA")


def gpu_view(stoker):
    (node,) = stoker.api("GET", "/v1/nodes").json()
    return node["gpus"][0]["gpu"]


def test_a_slice_is_cut_beside_a_busy_one(gpu_launcher):
    gpus, instance = gpu_launcher.start(mig=[0])
    stoker = instance.admin
    keep_busy(Jobs(stoker), "busy", HALF)
    (busy,) = gpus.slices(0)
    assert busy["pids"]

    deploy_server(stoker, "beside", gpu=SMALL)

    assert_uses_its_slice(stoker, gpus, "beside")
    assert len(gpus.slices(0)) == 2
    assert busy in gpus.slices(0)


def test_a_replica_opens_the_capabilities_of_its_own_slice_alone(gpu_launcher):
    gpus, instance = gpu_launcher.start(mig=[0], cap_nodes=False)
    stoker = instance.admin
    deploy_python(stoker, f"import stoker\n@stoker.function(gpu=stoker.GPU(**{SMALL})){OPEN_CAPABILITIES}")
    stoker.cool("open-capabilities", "fork")
    deploy_server(stoker, "neighbour", gpu=SMALL)

    # Its slice is cut after its sandbox was made.
    response = stoker.call("open-capabilities")
    script = f"{OPEN_CAPABILITIES}\nimport json\nprint(json.dumps(open_capabilities()))"
    neighbours = json.loads(run_python_in(stoker, "neighbour", script))

    assert tier_of(response) == "fork"
    assert response.json() == capabilities_of(gpus, slice_of(gpus, stoker.only_replica("open-capabilities")))
    assert neighbours == capabilities_of(gpus, slice_of(gpus, stoker.only_replica("neighbour")))
    assert neighbours != response.json()


def test_a_new_agent_keeps_the_slices_of_its_replicas_and_reuses_the_room_of_others(gpu_launcher):
    gpus, instance = gpu_launcher.start(mig=[0])
    stoker = instance.admin
    deploy_server(stoker, "kept", gpu=HALF)
    kept = stoker.only_replica("kept")
    kept_slice = slice_of(gpus, kept)

    instance.stop(signal.SIGKILL)
    gpus.cut(0, 19, (kept_slice["start"] + 5) % 8)
    instance.start()
    deploy_server(stoker, "later", gpu=HALF)

    assert stoker.only_replica("kept")["id"] == kept["id"]
    assert kept_slice in gpus.slices(0)
    assert [each["profile"] for each in gpus.slices(0)] == ["3g.40gb"] * 2
    assert_uses_its_slice(stoker, gpus, "kept")
    assert_uses_its_slice(stoker, gpus, "later")


def test_the_mode_changes_both_ways_but_only_with_consent_and_when_drained(gpu_launcher):
    gpus, instance = gpu_launcher.start()
    stoker = instance.admin
    jobs = Jobs(stoker)

    refusal = stoker.cli("deploy", server_spec("early", gpu=SMALL), status=1)
    assert "MIG" in refusal.stderr
    keep_busy(jobs, "whole", 1)
    stoker.cli("pool", "set", "default", "--change-mig-mode")
    submit_cuda_job(jobs, "sliced", SMALL)
    wait_for(lambda: jobs.get("sliced")["reason"], "a reason for the wait")
    assert gpus.calls("nvmlDeviceSetMigMode") == 0

    stoker.cli("job", "cancel", "whole")
    wait_for(lambda: jobs.output("sliced"), "the slice to be used")
    assert gpus.mig_mode(0)
    wait_until_equal(lambda: gpu_view(stoker)["mig_mode"], "on")

    submit_cuda_job(jobs, "share", 0.5)
    wait_for(lambda: jobs.get("share")["reason"], "a reason for the wait")
    assert gpus.mig_mode(0)
    stoker.cli("job", "cancel", "sliced")
    wait_for(lambda: jobs.output("share"), "the share to be used")
    assert not gpus.mig_mode(0)


def test_work_goes_elsewhere_when_a_mode_will_not_change(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2, model=["A100", "H100"], passthrough=True)
    stoker = instance.admin
    stoker.cli("pool", "set", "default", "--change-mig-mode")
    jobs = Jobs(stoker)

    submit_cuda_job(jobs, "stuck", {**SMALL, "models": ["A100"]})

    assert "reboot" in wait_for(lambda: gpu_view(stoker)["mig_mode_stuck"], "the GPU to be reported")
    keep_busy(jobs, "elsewhere", SMALL)
    assert gpus.slices(1)
    assert gpus.calls("nvmlDeviceSetMigMode") == 3, "one try and its undoing, and the other GPU's change"
    gpus.reset(0)
    assert not gpus.mig_mode(0)


def test_work_goes_around_a_slice_that_another_program_uses(gpu_launcher):
    gpus, instance = gpu_launcher.start(mig=[0])
    jobs = Jobs(instance.admin)
    keep_busy(jobs, "first", HALF)
    (favourite,) = gpus.slices(0)
    jobs.cancel_all()
    command = [PYTHON, "-c", CUDA_MODULE.read_text() + USE_CUDA + "import sys; sys.stdin.read()"]
    env = {**os.environ, **gpus.env, "CUDA_VISIBLE_DEVICES": favourite["uuid"]}

    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        assert stranger.stdout.readline()
        keep_busy(jobs, "second", HALF)

        assert len(gpus.slices(0)) == 2
        assert {**favourite, "pids": [stranger.pid]} in gpus.slices(0)


def test_doctor_tells_of_mig_an_old_driver_and_a_faulty_gpu(gpu_launcher, tmp_path):
    gpus = gpu_launcher.machine(gpus=2, mig=[0], driver="550.54.15")
    gpus.set(1, remap_failed=1)

    said = run_stoker("doctor", "--data-dir", tmp_path, env={**os.environ, **gpus.env}).stdout

    assert "GPU 0 is in MIG mode" in said
    assert "570 and later can" in said
    assert f"{gpus.uuid(1)}: it failed to remap" in said
