"""The parked tier with no GPU or a simulated one, where it is the freeze alone."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from workloads import deploy_python, deploy_server, release, tier_of

from harness import cgroups
from harness.footprint import is_running, status
from harness.instance import checked
from harness.paths import PYTHON
from harness.waiting import wait_for, wait_until_equal

COUNTER = """
    import atexit, itertools, stoker

    calls = itertools.count(1)

    @stoker.cls()
    class Counter:
        @stoker.enter()
        def load(self):
            atexit.register(print, "said goodbye")

        @stoker.method()
        def count(self):
            return next(calls)
"""


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "1xL4")


def park(stoker, name):
    stoker.cool(name, "parked")
    (replica,) = stoker.replicas(name, "parked")
    wait_for(lambda: cgroups.is_frozen(replica["pid"]), "it to be frozen")
    return replica


def exit_of(stoker, name, replica):
    def recorded():
        return [each["exit"] for each in stoker.endpoint(name)["exits"] if each["id"] == replica["id"]]

    return wait_for(recorded, "the exit to be recorded")[0]


def count(stoker):
    response = stoker.call("counter/count")
    return tier_of(response), response.json()


@pytest.mark.kernel
def test_a_replica_keeps_its_state_however_often_it_is_parked(stoker):
    deploy_python(stoker, COUNTER)
    assert count(stoker) == ("warm", 1)

    for calls in (1, 3, 5):
        replica = park(stoker, "counter")
        assert replica["parked_memory"] > 0
        assert count(stoker) == ("parked", calls + 1)
        assert count(stoker) == ("warm", calls + 2)


def test_a_call_that_resumes_it_is_told_where_the_time_went(stoker):
    deploy_server(stoker, "web")
    replica = park(stoker, "web")

    response = stoker.call("web")

    assert (tier_of(response), response.json()["replica"]) == ("parked", replica["id"])
    assert re.findall(r"(\w+);dur=", response.headers["Server-Timing"]) == ["queue", "thaw"]
    assert "Server-Timing" not in stoker.call("web").headers


def test_an_idle_replica_is_parked_without_being_asked(stoker):
    deploy_server(stoker, "web", keep_warm="1s")
    first = stoker.result("web")["replica"]

    wait_for(lambda: stoker.replicas("web", "parked"), "it to be parked")

    response = stoker.call("web")
    assert (tier_of(response), response.json()["replica"]) == ("parked", first)


def test_a_burst_gets_every_slot_of_a_resumed_replica(stoker, background):
    deploy_server(stoker, "web", concurrency=4, max_replicas=1)
    stoker.result("web")
    replica = park(stoker, "web")

    calls = [background(stoker.call, "web/hold") for _ in range(6)]
    stoker.wait_for_load("web", in_flight=4, queued=2)
    wait_until_equal(lambda: stoker.logs("web").count("holding"), 4)
    release(replica)

    assert {checked(call.result()).json()["replica"] for call in calls} == {replica["id"]}
    stoker.wait_for_load("web", in_flight=0, queued=0)


def test_endpoints_take_turns_on_one_simulated_gpu(stoker):
    names = ("first", "second", "third")
    replicas = {}
    for name in names:
        deploy_server(stoker, name, gpu=1)
        replicas[name] = stoker.result(name)["replica"]

    for name in names * 2:
        response = stoker.call(name)
        assert (tier_of(response), response.json()["replica"]) == ("parked", replicas[name])


@pytest.mark.kernel
def test_a_parked_replica_is_stopped_gracefully(stoker):
    deploy_python(stoker, COUNTER)
    replica = park(stoker, "counter")

    stoker.cool("counter", "fork")

    ending = exit_of(stoker, "counter", replica)
    assert (ending["kind"], ending["code"]) == ("stopped", 0)
    stoker.wait_for_log("counter", "said goodbye")
    assert count(stoker) == ("fork", 1)


@pytest.mark.kernel
def test_the_next_tier_serves_if_it_is_killed_while_parked(stoker):
    deploy_server(stoker, "web")
    replica = park(stoker, "web")

    os.kill(replica["pid"], signal.SIGKILL)

    assert tier_of(stoker.call("web")) == "fresh"
    assert exit_of(stoker, "web", replica)["kind"] == "park_failed"
    assert not is_running(replica["pid"])


@pytest.mark.kernel
def test_it_ends_with_its_sandboxs_init(stoker):
    deploy_server(stoker, "web")
    replica = park(stoker, "web")

    os.kill(int(status(replica["pid"])["PPid"]), signal.SIGKILL)

    assert "it ended while it was parked" in exit_of(stoker, "web", replica)["message"]
    assert not is_running(replica["pid"])
    assert tier_of(stoker.call("web")) == "fresh"


@pytest.mark.kernel
def test_the_kernel_killing_it_for_memory_while_parked_is_explained(stoker):
    deploy_server(stoker, "web")
    replica = park(stoker, "web")
    memory = cgroups.folder_of(replica["pid"], "memory")

    if cgroups.is_pure_v2():
        (memory / "memory.max").write_text("0")
    else:
        # v1 refuses such a limit. A newcomer outgrows the cgroup, and the kernel kills the parked one first.
        Path(f"/proc/{replica['pid']}/oom_score_adj").write_text("1000")
        (memory / "memory.limit_in_bytes").write_text(str(64 << 20))
        subprocess.run([PYTHON, "-c", "b'x' * (64 << 20)"], preexec_fn=lambda: cgroups.join(memory))

    ending = exit_of(stoker, "web", replica)
    assert ending["kind"] == "park_failed"
    assert "while it was parked: the kernel killed it to free memory" in ending["message"]
    assert tier_of(stoker.call("web")) == "fresh"
