"""Who can reach a worker: its own gang, on any node, and nobody else."""

import os
import signal
import subprocess

import pytest
from workloads import PROGRAMS

from harness.cluster import Cluster
from harness.instance import Launcher
from harness.jobs import HOLD, Jobs
from harness.paths import PYTHON

pytestmark = pytest.mark.kernel

PEER = [PYTHON, "-c", (PROGRAMS / "peer.py").read_text()]
SECOND_WORKER = "240.83.0.2"
INBOX = """
import socket
inbox = socket.socket(type=socket.SOCK_DGRAM)
inbox.bind(("", 9))
print(flush=True)
print(inbox.recv(100).decode())
"""
SEND = (
    "import socket, sys; socket.socket(type=socket.SOCK_DGRAM).sendto(sys.argv[1].encode(), (sys.argv[2], 9))"
)
MEET = """
import os, signal, socket, time
env = os.environ
master = (env["MASTER_ADDR"], int(env["MASTER_PORT"]))
assert os.path.exists("/sys/class/net/" + env["GLOO_SOCKET_IFNAME"]) and not os.listdir("/sys/fs/cgroup")
if env["RANK"] == "0":
    listener = socket.create_server(master)
    print(env["STOKER_JOB"], "met", listener.accept()[0].recv(100).decode())
else:
    while (connection := socket.socket()).connect_ex(master):
        time.sleep(0.05)
    connection.sendall(env["STOKER_JOB"].encode())
print("holding")
signal.pause()
"""


@pytest.fixture(scope="module", params=["separate hosts", "one host"])
def cluster(request):
    with Launcher() as launcher:
        cluster = Cluster(launcher, separate_hosts=request.param == "separate hosts")
        for name in ("first", "second"):
            cluster.add_agent(name, "--simulate-gpus", "2xL4")
        yield cluster


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster.admin)
    yield jobs
    jobs.cancel_all()


def nodes_of(job):
    return [worker["node"] for worker in job["runs"][-1]["workers"]]


def in_network_of(pid, script, *arguments):
    return ["nsenter", f"--net=/proc/{pid}/ns/net", PYTHON, "-c", script, *arguments]


def test_every_worker_reaches_every_other_by_name(jobs):
    job = jobs.start("gang", PEER, workers=4, gpu=1)

    assert sorted(nodes_of(job)) == ["first", "first", "second", "second"]
    assert {f"{rank} heard gang-0 gang-1 gang-2 gang-3" for rank in range(4)} <= set(jobs.output("gang"))


def test_gangs_with_the_same_addresses_hear_only_their_own(jobs):
    for name in ("red", "blue"):
        jobs.start(name, PEER, workers=2, gpu=1)
    jobs.start("alone", HOLD)
    red, blue, (alone,) = jobs.pids("red"), jobs.pids("blue"), jobs.pids("alone")

    with subprocess.Popen(in_network_of(red[1], INBOX), stdout=subprocess.PIPE, text=True) as inbox:
        inbox.stdout.readline()
        for sender, text in ((blue[0], "from blue"), (alone, "from alone"), (red[0], "from red")):
            subprocess.run(in_network_of(sender, SEND, text, SECOND_WORKER), check=True)
        assert inbox.stdout.read() == "from red\n"
    assert "0 heard blue-0 blue-1" in jobs.output("blue")


def test_a_gang_keeps_its_network_while_its_agents_restart(cluster, jobs):
    jobs.start("gang", PEER, workers=2, gpu=2)
    pids = jobs.pids("gang")

    for agent in cluster.agents:
        agent.stop(signal.SIGKILL)
        agent.start()

    greet = f"import socket; print(socket.create_connection(('{SECOND_WORKER}', 80)).recv(100).decode())"
    assert subprocess.check_output(in_network_of(pids[0], greet), text=True) == "gang-1\n"
    jobs.release("gang")
    (run,) = jobs.wait_for_state("gang", "succeeded")["runs"]
    assert [worker["pid"] for worker in run["workers"]] == pids


def test_on_the_hosts_network_gangs_meet_at_ports_of_their_own(cluster, jobs):
    cluster.admin.cli("tenant", "set", "default", "--host-network")

    for name in ("red", "blue"):
        job = jobs.start(name, [PYTHON, "-c", MEET], workers=2, gpu=1, host_network=True)

        for node, pid in zip(nodes_of(job), jobs.pids(name), strict=True):
            (agent,) = (agent for agent in cluster.agents if agent.name == node)
            assert os.readlink(f"/proc/{pid}/ns/net") == os.readlink(f"/proc/{agent.pid}/ns/net")
        assert f"{name} met {name}" in jobs.output(name)
