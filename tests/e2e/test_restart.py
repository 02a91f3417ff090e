"""Stopping, killing and restarting `stoker up` and its keepers."""

import os
import signal
import socket

import pytest
from workloads import deploy_python, deploy_server, release, run_in, tier_of

from harness.footprint import is_running, keepers
from harness.instance import checked, run_stoker, unused_port
from harness.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.kernel

COUNTER = """
    import itertools, os, stoker

    calls = itertools.count(1)

    @stoker.cls()
    class Counter:
        @stoker.enter(snapshot=True)
        def load(self):
            self.template = os.urandom(8).hex()

        @stoker.method()
        def count(self):
            return dict(calls=next(calls), template=self.template)
"""


def exit_of(stoker, name, replica):
    def recorded():
        return [each["exit"] for each in stoker.endpoint(name)["exits"] if each["id"] == replica["id"]]

    return wait_for(recorded, "the exit to be recorded")[0]


def refuses_connections(address):
    host, port = address.split(":")
    with socket.socket() as connection:
        return connection.connect_ex((host, int(port))) != 0


def test_the_same_replicas_serve_after_kill_9(launcher):
    instance = launcher.start("--simulate-gpus", "1xL4")
    stoker = instance.admin
    deploy_server(stoker, "web", gpu=1)
    deploy_python(stoker, COUNTER)
    assert stoker.result("counter/count")["calls"] == 1
    before = [stoker.only_replica(name) for name in ("web", "counter")]

    instance.stop(signal.SIGKILL)
    instance.start()

    served, counted = stoker.call("web"), stoker.call("counter/count")
    assert (tier_of(served), served.json()["replica"]) == ("warm", before[0]["id"])
    assert (tier_of(counted), counted.json()["calls"]) == ("warm", 2)
    assert [stoker.only_replica(name)["pid"] for name in ("web", "counter")] == [r["pid"] for r in before]
    (node,) = checked(stoker.api("GET", "/v1/nodes")).json()
    assert node["gpus"][0]["compute_allocated"] == 1000


def test_the_same_template_forks_after_kill_9(launcher):
    instance = launcher.start()
    stoker = instance.admin
    deploy_python(stoker, COUNTER)
    stoker.cool("counter", "fork")
    template = stoker.result("counter/count")["template"]
    stoker.cool("counter", "fork")

    instance.stop(signal.SIGKILL)
    instance.start()

    response = stoker.call("counter/count")
    assert (tier_of(response), response.json()) == ("fork", {"calls": 1, "template": template})


def test_an_exit_and_output_while_stoker_is_down_are_recorded_once(launcher):
    instance = launcher.start()
    stoker = instance.admin
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")
    stoker.result("web/print", text="first words")
    stoker.wait_for_log("web", "first words")

    instance.stop(signal.SIGKILL)
    os.kill(replica["pid"], signal.SIGUSR2)
    wait_for(lambda: not is_running(replica["pid"]), "the replica to exit")
    instance.start()

    ending = exit_of(stoker, "web", replica)
    assert (ending["kind"], ending["code"]) == ("crashed", 7)
    stoker.wait_for_log("web", "last words")
    lines = stoker.api("GET", "/v1/endpoints/web/logs").json()["lines"]
    assert [line["text"] for line in lines if line["stream"] == "stdout"] == ["first words", "last words"]
    assert stoker.result("web")["replica"] != replica["id"]


def test_sigterm_finishes_calls_and_leaves_replicas_running(launcher, background):
    instance = launcher.start()
    stoker = instance.admin
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")
    held = background(stoker.result, "web/hold")
    stoker.wait_for_log("web", "holding")

    instance.send_signal(signal.SIGTERM)
    wait_for(lambda: refuses_connections(instance.gateway_listen), "the gateway to stop listening")
    release(replica)

    assert held.result()["replica"] == replica["id"]
    assert instance.wait() == 0
    instance.start()
    assert stoker.result("web")["replica"] == replica["id"]


def test_sigint_leaves_nothing_but_the_data(launcher):
    instance = launcher.start()
    stoker = instance.admin
    deploy_server(stoker, "web", volumes={"/data": "kept"})
    deploy_python(stoker, COUNTER)
    run_in(stoker, "web", "echo hello >/data/note")

    assert instance.stop(signal.SIGINT) == 0

    assert launcher.leftovers() == set()
    assert instance.sandbox_folders() == []
    instance.start()
    assert run_in(stoker, "web", "cat /data/note") == "hello"
    assert tier_of(stoker.call("counter/count")) in ("fresh", "fork")


def test_two_instances_run_side_by_side(launcher):
    first, second = launcher.start(), launcher.start()
    deploy_server(first.admin, "web")
    deploy_server(second.admin, "web")
    replica = second.admin.result("web")["replica"]
    assert first.admin.result("web")["replica"] != replica

    assert first.stop() == 0
    first.start()

    assert second.admin.result("web")["replica"] == replica


def test_a_data_folder_has_one_instance(launcher):
    instance = launcher.start()
    deploy_server(instance.admin, "web")
    ports = ("--listen", f"127.0.0.1:{unused_port()}", "--gateway-listen", f"127.0.0.1:{unused_port()}")

    refused = run_stoker("up", "--data-dir", instance.data_dir, *ports, status=1)

    assert str(instance.data_dir) in refused.stderr
    assert tier_of(instance.admin.call("web")) == "warm"


@pytest.mark.parametrize("stoker_is_down", [False, True])
def test_a_killed_keeper_takes_its_sandbox_with_it(launcher, stoker_is_down):
    instance = launcher.start()
    stoker = instance.admin
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")
    (keeper,) = keepers()

    if stoker_is_down:
        instance.stop(signal.SIGKILL)
    os.kill(keeper, signal.SIGKILL)
    if stoker_is_down:
        instance.start()

    assert exit_of(stoker, "web", replica)["kind"] in ("lost", "crashed")
    assert not is_running(replica["pid"])
    wait_until_equal(instance.leftovers, set())
    assert stoker.result("web")["replica"] != replica["id"]


def test_a_template_made_under_other_gpus_serves_on_but_forks_no_more(launcher):
    instance = launcher.start("--simulate-gpus", "1xL4")
    stoker = instance.admin
    deploy_python(stoker, COUNTER)
    template = stoker.result("counter/count")["template"]

    instance.stop(signal.SIGTERM)
    instance.arguments[-1] = "2xL4"
    instance.start()

    assert stoker.result("counter/count") == {"calls": 2, "template": template}
    stoker.cool("counter", "fork")
    assert stoker.result("counter/count")["template"] != template


def test_a_hang_up_does_not_stop_it_under_nohup(launcher):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        instance = launcher.start()
    finally:
        signal.signal(signal.SIGHUP, before)

    instance.send_signal(signal.SIGHUP)

    deploy_server(instance.admin, "web")
    assert tier_of(instance.admin.call("web")) == "warm"
