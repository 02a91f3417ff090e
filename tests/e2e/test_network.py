"""A sandbox reaches the world outside its node, and nothing inside it."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from workloads import PROGRAMS, deploy_server, run_python_in

from harness.paths import PYTHON

pytestmark = pytest.mark.kernel

# From a range set aside for documentation. Both ends are in namespaces that this run made.
NODE_ADDRESS = "198.51.100.1"
OUTSIDE_ADDRESS = "198.51.100.2"
OUTSIDE_NAME = "files.example.test"
LOOPBACK_RESOLVER = "127.0.0.53"


@contextlib.contextmanager
def outside_servers(address, prefix=()):
    """Runs programs/outside.py, and makes it the node's name server."""
    settings = Path("/etc/resolv.conf")
    before = settings.read_text()
    command = [*prefix, PYTHON, PROGRAMS / "outside.py", address, OUTSIDE_NAME]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as servers:
        try:
            assert servers.stdout.readline() == "ready\n"
            settings.write_text(f"nameserver {address}\n")
            yield
        finally:
            settings.write_text(before)
            servers.kill()


@pytest.fixture
def outside():
    """A second machine on the node's link. It has no route to a sandbox, so only NAT can reach it."""
    script = f"""
        ip netns add outside
        ip link add uplink type veth peer name eth0 netns outside
        ip address add {NODE_ADDRESS}/24 dev uplink
        ip link set uplink up
        ip -n outside address add {OUTSIDE_ADDRESS}/24 dev eth0
        ip -n outside link set eth0 up
    """
    subprocess.run(["sh", "-ec", script], check=True)
    with outside_servers(OUTSIDE_ADDRESS, ["ip", "netns", "exec", "outside"]):
        yield
    subprocess.run(["sh", "-ec", "ip link delete uplink; ip netns delete outside"], check=True)


@pytest.fixture
def loopback_resolver():
    with outside_servers(LOOPBACK_RESOLVER):
        yield


def can_connect(tenant, name, address, port):
    script = f"""
        import socket
        with socket.socket() as connection:
            connection.settimeout(1)
            print(connection.connect_ex(("{address}", {port})) == 0)
    """
    return run_python_in(tenant, name, script) == "True"


def test_a_replica_resolves_a_name_and_reaches_it_as_the_node(outside, launcher):
    stoker = launcher.start().admin
    deploy_server(stoker, "box")
    script = f"""
        import urllib.request
        print(urllib.request.urlopen("http://{OUTSIDE_NAME}/").read().decode())
    """

    assert run_python_in(stoker, "box", script) == NODE_ADDRESS


def test_a_resolver_on_the_nodes_loopback_works_in_a_sandbox(loopback_resolver, launcher):
    stoker = launcher.start().admin
    deploy_server(stoker, "box")

    script = f"import socket; print(socket.gethostbyname('{OUTSIDE_NAME}'))"

    assert run_python_in(stoker, "box", script) == LOOPBACK_RESOLVER


def test_sandboxes_cannot_reach_each_other(outside, launcher):
    stoker = launcher.start().admin
    deploy_server(stoker, "caller")
    deploy_server(stoker, "target", port=9000, args=["--port", "9000"])
    script = f"""
        import socket
        print(socket.create_connection(("{OUTSIDE_ADDRESS}", 80)).getsockname()[0])
    """
    address = run_python_in(stoker, "target", script)

    assert can_connect(stoker, "target", address, 9000)
    assert can_connect(stoker, "caller", OUTSIDE_ADDRESS, 80)
    assert not can_connect(stoker, "caller", address, 9000)


def test_a_sandbox_does_not_share_the_nodes_loopback(launcher):
    instance = launcher.start()
    deploy_server(instance.admin, "box")

    assert not can_connect(instance.admin, "box", *instance.listen.split(":"))
