"""How machines join a cluster, and what they are told when they cannot."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess

import httpx
import pytest
from workloads import deploy_server

from harness.cluster import Cluster
from harness.instance import checked, run_stoker, unused_port
from harness.paths import EXECUTABLE
from harness.waiting import wait_for

NOBODY = 65534


@pytest.fixture
def cluster(launcher):
    return Cluster(launcher)


def node_names(cluster):
    return [node["name"] for node in json.loads(cluster.admin.cli("node", "list", "--json").stdout)]


def test_a_server_needs_no_root_no_program_and_no_node(launcher):
    folder = launcher.create().folder
    os.chown(folder, NOBODY, NOBODY)
    api = f"127.0.0.1:{unused_port()}"
    command = [shutil.copy(EXECUTABLE, folder), "server", "--listen", api, "--gateway-listen", "127.0.0.1:0"]

    with subprocess.Popen(
        [*command, "--data-dir", folder / "data"],
        user=NOBODY,
        env={"PATH": ""},
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        assert "the API is at" in server.stderr.readline()
        status = httpx.get(f"http://{api}/healthz").status_code
        server.terminate()

    assert (status, server.returncode) == (200, 0)


def test_one_token_joins_several_nodes_and_is_good_for_nothing_else(cluster):
    token = cluster.admin.cli("node", "join-token").stdout.strip()
    agents = [cluster.create_agent(None, "--token", token) for _ in range(2)]
    for agent in agents:
        agent.start()

    host = socket.gethostname()
    wait_for(lambda: node_names(cluster) == [host, f"{host}-2"], "both nodes")
    file = agents[0].data_dir / "node.credential"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    for secret in (token, json.loads(file.read_text())["credential"]):
        holder = cluster.server.as_tenant("default", secret)
        assert holder.api("GET", "/v1/nodes").status_code == 401
        assert holder.call("web").status_code == 401
    assert cluster.server.as_tenant("default", token).api("GET", "/v1/agent/stream").status_code == 401


def test_an_expired_token_joins_no_node_and_stops_no_restart(cluster):
    agent = cluster.add_agent("early")
    token = json.loads(cluster.admin.cli("node", "join-token", "--ttl", "1s", "--json").stdout)["token"]
    holder = cluster.server.as_tenant("default", token)
    wait_for(lambda: holder.api("POST", "/v1/agent/join").status_code == 401, "the token to expire")

    late = cluster.create_agent("late", "--token", token)
    assert "expired" in run_stoker(*late.arguments, status=1).stderr
    for flags in (["--token", token], []):
        assert agent.stop(signal.SIGTERM) == 0
        agent.arguments[agent.arguments.index("--token") :] = flags
        agent.start()
    assert node_names(cluster) == ["early"]


def test_a_mistake_fails_at_once_with_its_cause(cluster):
    cluster.add_agent("taken")
    api, gateway = cluster.admin.api_url, cluster.admin.gateway_url
    good = ["--token", cluster.join_token()]
    data_dir = cluster.create_agent(None).data_dir

    for flags, status, words in (
        (["--server", api], 2, "stoker node join-token"),
        (["--server", api, "--token", "guess"], 1, "does not know the join token"),
        (["--server", api, "--token", cluster.admin.token], 1, "not a join token"),
        (["--server", api, *good, "--name", "taken"], 1, "another node is named taken"),
        (["--server", gateway, *good], 2, "is not Stoker's API"),
        (["--server", f"{api},{api}/v1", *good], 2, "is not Stoker's API"),
        ([*good], 2, "--server"),
        (["--server", api, *good, "--label", "rack"], 2, "--label"),
        (["--server", api, *good, "--address", "gpu-1"], 2, "--address"),
        (["--server", api, *good, "--pool", "Big Ones"], 2, "--pool"),
    ):
        assert words in run_stoker("agent", "--data-dir", data_dir, *flags, status=status).stderr
    assert node_names(cluster) == ["taken"]


def test_an_agent_waits_for_its_server_and_takes_the_address_that_answers(cluster):
    patient, impatient = (cluster.create_agent(name, "--token", cluster.join_token()) for name in ("a", "b"))
    servers = patient.arguments.index("--server") + 1
    patient.arguments[servers] = f"127.0.0.1:{unused_port()},{patient.arguments[servers]}"
    assert cluster.server.stop(signal.SIGTERM) == 0
    for agent in (patient, impatient):
        agent.launch()
        agent.wait_until_it_says("will keep trying: cannot reach")
    assert impatient.stop(signal.SIGTERM) == 0

    cluster.server.start()
    patient.wait_until(connected=True)
    deploy_server(cluster.admin, "web")
    checked(cluster.admin.call("web"))


def test_an_agent_joins_an_up_and_reports_where_it_is(launcher):
    cluster = Cluster(launcher, "--name", "own", "--label", "rack=a", command="up", separate_hosts=True)
    agent = cluster.add_agent("guest", "--pool", "spot", "--label", "rack=b", "--label", "zone=")

    guest, own = json.loads(cluster.admin.cli("node", "list", "--json").stdout)
    assert (own["address"], own["pool"], own["labels"]) == (
        cluster.server.host.address,
        "default",
        {"rack": "a"},
    )
    assert (guest["address"], guest["pool"]) == (agent.host.address, "spot")
    assert guest["labels"] == {"rack": "b", "zone": ""}


def test_an_up_becomes_a_server_and_an_agent_that_share_its_folder(launcher):
    cluster = Cluster(launcher, command="up")
    deploy_server(cluster.admin, "web")
    replica = cluster.admin.only_replica("web")
    assert cluster.server.stop(signal.SIGTERM) == 0

    cluster.server.arguments[0] = "server"
    cluster.server.start()
    agent = cluster.create_agent(None, "--token", cluster.join_token())
    agent.arguments[agent.arguments.index("--data-dir") + 1] = str(cluster.server.data_dir)
    agent.start()

    assert cluster.admin.result("web")["replica"] == replica["id"]
    assert node_names(cluster) == [replica["node"]]
