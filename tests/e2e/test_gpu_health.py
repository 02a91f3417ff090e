"""Telemetry, faults and quarantine, on simulated GPUs and on the fake driver."""

import signal

import pytest
from workloads import deploy_server

from harness.cluster import Cluster
from harness.instance import checked
from harness.jobs import Jobs
from harness.waiting import wait_for, wait_until_equal

SIMULATED = ("--simulate-gpus", "2xL4")
NOT_SUPPORTED = 3
THERMAL_SLOWDOWN = 0x20


def gpu_view(stoker, index):
    (view,) = [view for view in checked(stoker.api("GET", "/v1/gpus")).json() if view["index"] == index]
    return view


def name_of(stoker, index):
    return f"{gpu_view(stoker, index)['node']}:{index}"


def inject(stoker, index, **fault):
    checked(stoker.api("POST", f"/v1/gpus/{name_of(stoker, index)}/inject", json=fault))


def release(stoker, index):
    stoker.cli("gpu", "release", name_of(stoker, index))


def wait_for_state(stoker, index, state):
    wait_until_equal(lambda: gpu_view(stoker, index)["state"], state)


def wait_for_quarantine(stoker, index):
    """Returns its reason."""
    return wait_for(lambda: gpu_view(stoker, index)["quarantine"], "a quarantine")["reason"]


def figure(stoker, index, name):
    return (gpu_view(stoker, index)["reading"] or {}).get(name)


def gpu_of(stoker, name):
    """That serves a call."""
    stoker.result(name)
    return stoker.only_replica(name)["allocation"]["gpus"][0]["index"]


def test_xid_79_moves_an_endpoint_and_a_job_and_lasts_until_the_release(launcher):
    instance = launcher.start(*SIMULATED)
    stoker, jobs = instance.admin, Jobs(instance.admin)
    deploy_server(stoker, "model", gpu=0.25)
    jobs.start("train", gpu=0.25)
    bad = gpu_of(stoker, "model")

    inject(stoker, bad, xid=79)

    assert "Xid 79 (the GPU has fallen off the bus)" in wait_for_quarantine(stoker, bad)
    jobs.wait_for_output("train", "holding", times=2)
    assert [run["workers"][0]["gpus"] for run in jobs.get("train")["runs"]] == [[bad], [1 - bad]]
    assert gpu_of(stoker, "model") == 1 - bad

    instance.stop(signal.SIGKILL)
    instance.start()
    jobs.submit("whole", gpu=1, priority=0)
    assert gpu_view(stoker, bad)["state"] == "quarantined"
    assert jobs.get("whole")["runs"] == []

    release(stoker, bad)
    jobs.wait_for_output("whole", "holding")
    wait_for(lambda: figure(stoker, bad, "last_diagnostic"), "the diagnostic to be shown")


def test_a_diagnostic_that_fails_quarantines_again_after_each_release(launcher):
    stoker = launcher.start(*SIMULATED).admin
    jobs = Jobs(stoker)
    inject(stoker, 0, fault="diagnostic")
    assert "failed its diagnostic" in wait_for_quarantine(stoker, 0)
    jobs.start("earlier", gpu=1)
    jobs.submit("train", gpu=1)

    release(stoker, 0)

    assert "failed its diagnostic" in wait_for_quarantine(stoker, 0)
    assert jobs.output("train") == []
    inject(stoker, 0, fault="clear")
    release(stoker, 0)
    jobs.wait_for_output("train", "holding")


@pytest.mark.parametrize("fault", ["throttle", "saturate"])
def test_placement_avoids_a_strained_gpu_until_no_other_is_free(launcher, fault):
    stoker = launcher.start(*SIMULATED).admin
    deploy_server(stoker, "first", gpu=1)
    favourite = gpu_of(stoker, "first")
    stoker.cool("first", "fresh")

    inject(stoker, favourite, fault=fault)
    wait_for_state(stoker, favourite, "strained")

    assert gpu_of(stoker, "first") == 1 - favourite
    deploy_server(stoker, "second", gpu=1)
    assert gpu_of(stoker, "second") == favourite


def test_an_applications_fault_goes_in_its_log_and_costs_no_gpu(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    deploy_server(stoker, "model", gpu=1)
    replica = stoker.only_replica("model")["id"]
    wait_for(lambda: figure(stoker, 0, "temperature_c"), "a reading")

    gpus.xid(0, 31)

    stoker.wait_for_log("model", "its GPU reported Xid 31")
    wait_until_equal(lambda: figure(stoker, 0, "last_xid"), 31)
    assert gpu_view(stoker, 0)["quarantine"] is None
    assert stoker.result("model")["replica"] == replica

    gpus.xid(0, 79)
    assert "Xid 79" in wait_for_quarantine(stoker, 0)


def test_a_fault_outlasts_an_agent_whose_server_is_away(gpu_launcher):
    gpus = gpu_launcher.machine(gpus=1)
    cluster = Cluster(gpu_launcher.launcher)
    agent = cluster.add_agent("node", env=gpus.env)
    wait_for(lambda: figure(cluster.admin, 0, "temperature_c"), "a reading")
    cluster.server.stop(signal.SIGTERM)

    gpus.xid(0, 48)
    agent.wait_until_it_says("gets no more work")
    agent.stop(signal.SIGKILL)
    cluster.server.start()
    agent.start()

    assert "Xid 48" in wait_for_quarantine(cluster.admin, 0)


def test_bad_memory_is_found_at_start_up_and_a_lost_gpu_at_any_time(gpu_launcher):
    gpus = gpu_launcher.machine(gpus=2)
    gpus.corrupt(0)
    stoker = gpu_launcher.launcher.start(env=gpus.env).admin

    assert "failed its diagnostic" in wait_for_quarantine(stoker, 0)
    wait_for(lambda: figure(stoker, 1, "last_diagnostic"), "the other's diagnostic")
    assert gpu_view(stoker, 1)["state"] == "free"

    gpus.lose(1)
    wait_for_quarantine(stoker, 1)
    release(stoker, 1)
    wait_for_quarantine(stoker, 1)


def test_a_gpu_that_is_broken_at_the_next_start_is_quarantined(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2)
    instance.stop()
    gpus.lose(1)

    instance.start()

    wait_for(lambda: "quarantined" in instance.admin.cli("gpu", "get", gpus.uuid(1)).stdout, "a quarantine")
    assert gpu_view(instance.admin, 0)["state"] == "free"


def test_figures_are_the_drivers_and_an_unsupported_one_is_absent(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    wait_until_equal(lambda: figure(stoker, 0, "encoder_pct"), 0)

    gpus.fail("nvmlDeviceGetEncoderUtilization", NOT_SUPPORTED)
    gpus.set(0, temperature=91, throttle_reasons=THERMAL_SLOWDOWN)

    wait_for_state(stoker, 0, "strained")
    expected = {"temperature_c": 91, "throttles": ["thermal"], "encoder_pct": None, "decoder_pct": 0}
    wait_until_equal(lambda: {name: figure(stoker, 0, name) for name in expected}, expected)


def test_a_hung_driver_hangs_neither_calls_nor_other_starts_nor_shutdown(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    deploy_server(stoker, "model", gpu=1)

    gpus.hang("nvmlDeviceGetPowerUsage")
    wait_for(lambda: gpus.hanging("nvmlDeviceGetPowerUsage"), "a call into the driver to hang")

    stoker.result("model")
    deploy_server(stoker, "plain")
    stoker.result("plain")
    assert instance.stop() == 0
