"""Whole GPUs and shares, on a node with two simulated GPUs."""

import pytest
from workloads import deploy_server, release

from harness.instance import checked
from harness.waiting import wait_for, wait_until_equal

GIB = 1 << 30


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "2xA100-80GB")


def node_gpus(stoker):
    (node,) = checked(stoker.api("GET", "/v1/nodes")).json()
    return node["gpus"]


def gpus_seen_by(stoker, name):
    return set(filter(None, stoker.result(name)["env"].get("STOKER_GPUS", "").split(",")))


def test_simulated_gpus_are_marked_wherever_they_are_shown(stoker):
    deploy_server(stoker, "model", gpu=1)

    assert [(view["gpu"]["model"], view["gpu"]["simulated"]) for view in node_gpus(stoker)] == [
        ("A100-80GB", True)
    ] * 2
    assert "simulated" in stoker.cli("endpoint", "get", "model").stdout


def test_a_whole_gpu_has_one_holder(stoker):
    deploy_server(stoker, "first", gpu=1)
    deploy_server(stoker, "second", gpu="A100")
    deploy_server(stoker, "plain")

    first, second = gpus_seen_by(stoker, "first"), gpus_seen_by(stoker, "second")

    assert len(first) == len(second) == 1
    assert first | second == {view["gpu"]["uuid"] for view in node_gpus(stoker)}
    assert gpus_seen_by(stoker, "plain") == set()


def test_a_replica_can_hold_several_gpus_and_gives_them_back_at_zero(stoker):
    deploy_server(stoker, "large", gpu="A100:2")
    assert len(gpus_seen_by(stoker, "large")) == 2

    stoker.cool("large", "fresh")

    assert [view["memory_allocated"] for view in node_gpus(stoker)] == [0, 0]


def test_shares_are_packed_so_that_a_whole_gpu_stays_free(stoker):
    deploy_server(stoker, "quarter", gpu=0.25)
    deploy_server(stoker, "sized", gpu={"memory": "10Gi", "compute": "50%"})
    deploy_server(stoker, "whole", gpu=1)

    assert [len(stoker.replicas(name)) for name in ("quarter", "sized", "whole")] == [1, 1, 1]
    assert gpus_seen_by(stoker, "quarter") == gpus_seen_by(stoker, "sized") != gpus_seen_by(stoker, "whole")
    assert sorted(view["compute_allocated"] for view in node_gpus(stoker)) == [750, 1000]


def test_shares_never_overcommit_a_gpu(stoker, background):
    deploy_server(stoker, "model", gpu={"memory": "30Gi"})

    calls = [background(stoker.result, "model/hold") for _ in range(5)]
    stoker.wait_for_load("model", in_flight=4, queued=1)

    assert [view["memory_allocated"] for view in node_gpus(stoker)] == [60 * GIB, 60 * GIB]
    for replica in stoker.replicas("model", "ready"):
        release(replica)
    assert len({call.result()["replica"] for call in calls}) == 4


def test_an_idle_replica_is_stopped_to_make_room(stoker):
    deploy_server(stoker, "idle", gpu=2)
    deploy_server(stoker, "wanted", gpu=1, park=False)
    assert stoker.replicas("idle") == []

    assert len(gpus_seen_by(stoker, "idle")) == 2

    assert stoker.replicas("wanted") == []


def test_a_busy_replica_keeps_its_gpus_and_the_next_call_waits_with_a_reason(stoker, background):
    deploy_server(stoker, "next", gpu=1, park=False)
    deploy_server(stoker, "busy", gpu=2)
    holder = stoker.only_replica("busy")
    held = background(stoker.result, "busy/hold")
    stoker.wait_for_load("busy", in_flight=1, queued=0)

    waiting = background(stoker.result, "next")
    wait_until_equal(lambda: stoker.endpoint("next")["state"], "waiting")
    assert "GPU" in stoker.endpoint("next")["reason"]
    assert stoker.replicas("next") == []
    release(holder)

    assert held.result()["replica"] == holder["id"]
    assert waiting.result()["env"]["STOKER_GPUS"]
    assert stoker.replicas("busy") == []


def test_tenants_do_not_share_a_gpu(instance, stoker):
    other = instance.add_tenant("other")
    deploy_server(stoker, "model", gpu=0.25)
    deploy_server(other, "model", gpu=0.25)

    assert gpus_seen_by(stoker, "model") != gpus_seen_by(other, "model")
    other.delete_endpoints()


def test_a_rollout_ends_when_no_gpu_is_spare(stoker):
    deploy_server(stoker, "model", gpu=2, env={"VERSION": "1"})

    deploy_server(stoker, "model", gpu=2, env={"VERSION": "2"})

    assert stoker.result("model")["env"]["VERSION"] == "2"
    wait_for(lambda: len(stoker.replicas("model")) == 1, "one replica to remain")
