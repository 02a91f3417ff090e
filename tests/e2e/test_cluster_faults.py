"""Servers and agents that stop, die or fall silent."""

import json
import signal

import pytest
from workloads import deploy_server, error_of, release, tier_of

from harness.cluster import Cluster
from harness.footprint import is_running
from harness.instance import checked
from harness.waiting import wait_until_equal


@pytest.fixture
def cluster(launcher):
    cluster = Cluster(launcher)
    cluster.add_agent("node")
    deploy_server(cluster.admin, "web")
    return cluster


def part_of(cluster, role):
    return cluster.server if role == "server" else cluster.agents[0]


@pytest.mark.parametrize("role", ["server", "agent"])
def test_killing_it_restarts_no_replica(cluster, role):
    stoker = cluster.admin
    before = stoker.only_replica("web")
    checked(stoker.call("web"))

    part_of(cluster, role).stop(signal.SIGKILL)
    part_of(cluster, role).start()
    cluster.agents[0].wait_until(connected=True)

    assert tier_of(stoker.call("web")) == "warm"
    assert [(each["id"], each["pid"]) for each in stoker.replicas("web")] == [(before["id"], before["pid"])]


def test_a_call_waits_for_an_agent_that_is_restarting(cluster, background):
    stoker, agent = cluster.admin, cluster.agents[0]
    replica = stoker.only_replica("web")
    agent.stop(signal.SIGKILL)
    agent.wait_until(connected=False)
    call = background(stoker.result, "web")
    stoker.wait_for_load("web", in_flight=0, queued=1)

    agent.start()

    assert call.result()["replica"] == replica["id"]


@pytest.mark.parametrize("role", ["server", "agent"])
def test_sigterm_finishes_the_calls_and_leaves_the_replica(cluster, background, role):
    stoker, part = cluster.admin, part_of(cluster, role)
    replica = stoker.only_replica("web")
    call = background(stoker.result, "web/hold")
    stoker.wait_for_log("web", "holding")

    part.send_signal(signal.SIGTERM)
    part.wait_until_it_says("stopping")
    release(replica)

    assert call.result()["replica"] == replica["id"]
    assert part.wait() == 0
    assert is_running(replica["pid"])


def test_ctrl_c_on_the_server_stops_the_replicas_and_not_the_agents(cluster):
    replica = cluster.admin.only_replica("web")

    assert cluster.server.stop() == 0

    assert not is_running(replica["pid"])
    cluster.agents[0].wait_until_it_says("will keep trying")


def test_ctrl_c_on_an_agent_gives_its_work_to_the_others(cluster):
    stoker, agent = cluster.admin, cluster.agents[0]
    cluster.add_agent("other")

    assert agent.stop() == 0

    assert agent.sandbox_folders() == []
    assert (agent.view()["connected"], agent.view()["cpu_reserved"]) == (False, 0)
    assert "node node was stopped" in stoker.endpoint("web")["exits"][0]["exit"]["message"]
    checked(stoker.call("web"))
    assert stoker.only_replica("web")["node"] == "other"


def test_ctrl_c_on_an_agent_moves_its_job_and_costs_it_no_retry(cluster, tmp_path):
    stoker = cluster.admin
    spec = {"kind": "Job", "name": "long", "command": ["sh", "-c", "echo began; exec sleep infinity"]}
    (tmp_path / "job.json").write_text(json.dumps(spec))
    stoker.cli("submit", tmp_path / "job.json")
    stoker.wait_for_log("long", "began")
    cluster.add_agent("other")

    assert cluster.agents[0].stop() == 0

    wait_until_equal(lambda: stoker.logs("long").count("began"), 2)


def test_both_sides_notice_a_cut_cable(launcher, background):
    cluster = Cluster(launcher, separate_hosts=True)
    stoker, agent = cluster.admin, cluster.add_agent("far")
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")
    call = background(stoker.call, "web/hold")
    stoker.wait_for_log("web", "holding")

    agent.host.unplug()
    agent.wait_until(connected=False)
    agent.wait_until_it_says("has stopped answering")
    assert error_of(call.result(), 502)["code"] in ("node_lost", "bad_gateway")

    agent.host.plug_in()
    assert stoker.result("web")["replica"] == replica["id"]
