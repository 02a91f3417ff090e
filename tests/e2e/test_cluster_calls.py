"""Calls to replicas on other nodes, through the connections that their agents dial."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
import test_streaming
from workloads import begin_call, deploy_python, deploy_server, error_of, release, tier_of

from harness.cluster import Cluster
from harness.instance import checked
from harness.waiting import wait_for, wait_until_equal

BURST = 300


@pytest.fixture(scope="module")
def cluster(module_launcher):
    cluster = Cluster(module_launcher)
    cluster.add_agent("small", "--simulate-gpus", "1xL4", "--label", "rack=a")
    cluster.add_agent("large", "--simulate-gpus", "1xH200", "--label", "rack=b", "--pool", "spot")
    return cluster


@pytest.fixture(scope="module")
def instance(cluster):
    return cluster.server


def open_files(agent):
    return len(os.listdir(f"/proc/{agent.pid}/fd"))


@pytest.mark.parametrize("case", [name for name in vars(test_streaming) if name.startswith("test_")])
def test_streaming_is_as_on_one_machine(stoker, case):
    getattr(test_streaming, case)(stoker)


def test_each_node_serves_its_own_replicas(stoker):
    for name, gpu, node in (("one", "L4", "small"), ("two", "H200", "large")):
        deploy_server(stoker, name, gpu=gpu)
        replica = stoker.only_replica(name)
        assert replica["node"] == node
        assert stoker.result(name)["replica"] == replica["id"]
        stoker.result(f"{name}/print", text=f"hello from {node}")
        stoker.wait_for_log(name, f"hello from {node}")


@pytest.mark.parametrize(
    ("fields", "node"),
    [
        ({"pool": "spot"}, "large"),
        ({"pool": "default"}, "small"),
        ({"node_labels": {"rack": "b"}}, "large"),
        ({"node_labels": {"rack": "a"}}, "small"),
    ],
)
def test_a_pool_or_a_label_picks_the_node(stoker, fields, node):
    deploy_server(stoker, "web", **fields)
    assert stoker.only_replica("web")["node"] == node


def test_a_python_function_forks_and_answers(stoker):
    deploy_python(
        stoker,
        """
        import stoker

        @stoker.function()
        def echo(text):
            return text
        """,
    )
    large = "x" * (4 << 20)
    assert stoker.result("echo", text=large) == large
    stoker.cool("echo", "fork")
    assert tier_of(stoker.call("echo", text="")) == "fork"


def test_a_burst_gets_a_connection_for_each_call(stoker, cluster):
    deploy_server(stoker, "web", gpu="L4", concurrency=BURST)
    calls = [begin_call(stoker, "web/hold", {}) for _ in range(BURST)]
    wait_until_equal(lambda: stoker.logs("web").count("holding"), BURST)

    release(stoker.only_replica("web"))
    for call in calls:
        with call:
            assert json.load(test_streaming.response_on(call))["peak_held"] == BURST
    wait_for(lambda: open_files(cluster.agents[0]) < BURST // 2, "the agent to close what the burst opened")


def test_a_hang_up_or_a_half_close_reaches_the_replica(stoker):
    deploy_python(
        stoker,
        """
        import asyncio
        import stoker

        @stoker.function()
        async def wait(name):
            print("began", name, flush=True)
            try:
                await asyncio.Event().wait()
            finally:
                print("cancelled", name, flush=True)
        """,
    )
    for name, leave in (
        ("closing", socket.socket.close),
        ("half", lambda call: call.shutdown(socket.SHUT_WR)),
    ):
        with begin_call(stoker, "wait", {"name": name}) as call:
            stoker.wait_for_log("wait", f"began {name}")
            leave(call)
            stoker.wait_for_log("wait", f"cancelled {name}")
    stoker.wait_for_load("wait", in_flight=0, queued=0)


def test_a_crash_is_told_to_its_call_and_the_next_gets_a_new_replica(stoker):
    deploy_server(stoker, "web")
    first = stoker.only_replica("web")["id"]

    error = error_of(stoker.call("web/exit", code=7), 502)

    assert error["code"] == "replica_ended"
    assert "7" in error["message"]
    assert stoker.result("web")["replica"] != first


def test_a_call_for_a_replica_that_is_gone_goes_to_the_next(stoker):
    deploy_server(stoker, "web")
    gone = stoker.only_replica("web")
    os.kill(gone["pid"], signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{gone['pid']}").exists(), "the replica to be gone")

    assert checked(stoker.call("web")).json()["replica"] != gone["id"]
