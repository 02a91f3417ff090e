"""Parked replicas while Stoker's own processes stop, die and come back, and on other nodes."""

import os
import signal

import pytest
from test_parking import COUNTER, count, exit_of, park
from workloads import deploy_python, deploy_server, tier_of

from harness.cluster import Cluster
from harness.footprint import is_running, keepers
from harness.waiting import wait_until_equal


def test_it_resumes_after_kill_9(launcher):
    instance = launcher.start()
    deploy_python(instance.admin, COUNTER)
    count(instance.admin)
    park(instance.admin, "counter")

    instance.stop(signal.SIGKILL)
    instance.start()

    assert count(instance.admin) == ("parked", 2)


@pytest.mark.kernel
def test_ctrl_c_leaves_nothing_frozen_behind(launcher):
    instance = launcher.start()
    deploy_server(instance.admin, "web")
    deploy_python(instance.admin, COUNTER)
    park(instance.admin, "web")
    park(instance.admin, "counter")

    assert instance.stop(signal.SIGINT) == 0

    assert launcher.leftovers() == set()


@pytest.mark.kernel
@pytest.mark.parametrize("stoker_is_down", [False, True])
def test_a_killed_keeper_takes_its_parked_replica_with_it(launcher, stoker_is_down):
    instance = launcher.start()
    stoker = instance.admin
    deploy_server(stoker, "web")
    replica = park(stoker, "web")
    (keeper,) = keepers()

    if stoker_is_down:
        instance.stop(signal.SIGKILL)
    os.kill(keeper, signal.SIGKILL)
    if stoker_is_down:
        instance.start()

    exit_of(stoker, "web", replica)
    assert not is_running(replica["pid"])
    wait_until_equal(instance.leftovers, set())
    assert tier_of(stoker.call("web")) == "fresh"


def test_it_resumes_over_a_relay_whichever_side_restarts(launcher):
    cluster = Cluster(launcher)
    cluster.add_agent("bare")
    agent = cluster.add_agent("far", "--simulate-gpus", "1xL4")
    stoker = cluster.admin
    deploy_python(stoker, COUNTER.replace("cls()", "cls(gpu=1)"))
    assert count(stoker) == ("warm", 1)
    assert park(stoker, "counter")["node"] == "far"
    assert count(stoker) == ("parked", 2)

    for calls, daemon in enumerate((agent, cluster.server), start=3):
        park(stoker, "counter")
        daemon.stop(signal.SIGKILL)
        daemon.start()
        agent.wait_until(connected=True)
        assert count(stoker) == ("parked", calls)
