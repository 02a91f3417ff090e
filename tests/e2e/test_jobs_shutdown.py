"""What becomes of jobs when Stoker gets Ctrl-C, or one of their nodes is away."""

import os
import signal

import pytest

from harness.cluster import Cluster
from harness.footprint import is_running
from harness.jobs import HOLD, Jobs
from harness.waiting import WAIT_LIMIT_S, wait_for

# A grace of an hour outlasts every wait here, so whatever ends a worker was not its deadline.
GRACE = "1h"
# On SIGTERM it saves until it is released.
SAVING = """
trap 'echo saving' TERM
trap 'echo saved; exit 0' USR1
echo holding
while :; do sleep 0.1 & wait; done
"""
# A checkpoint that takes longer than the 15 s that an endpoint's replicas are given.
SLOW_SAVE = f"cat /state/step 2>/dev/null; trap 'sleep 17; echo step 7 >/state/step; exit 0' TERM; {HOLD}"


@pytest.fixture
def cluster(launcher):
    cluster = Cluster(launcher)
    cluster.add_agent("node", "--simulate-gpus", "1xL4")
    return cluster


@pytest.fixture
def jobs(cluster):
    return Jobs(cluster.admin)


def kill_for_good(jobs, name):
    os.kill(jobs.pids(name)[0], signal.SIGKILL)
    jobs.wait_for_state(name, "failed")


def test_ctrl_c_gives_a_slow_checkpoint_its_grace(launcher, cluster):
    alone = launcher.start()
    both = [(alone, Jobs(alone.admin)), (cluster.agents[0], Jobs(cluster.admin))]
    for _, jobs in both:
        jobs.start("train", SLOW_SAVE, grace=GRACE, volumes={"/state": "state"})

    for daemon, _ in both:
        daemon.send_signal(signal.SIGINT)
        daemon.wait_until_it_says("waiting up to 1h")

    for daemon, jobs in both:
        assert daemon.wait() == 0
        daemon.start()
        jobs.wait_for_output("train", "holding", times=2)
        output = jobs.output("train")
        kill_for_good(jobs, "train")
        assert output == ["holding", "step 7", "holding"]


@pytest.mark.parametrize("role", ["up", "server", "agent"])
def test_a_later_ctrl_c_ends_the_wait_and_costs_no_retry(launcher, role):
    cluster = Cluster(launcher, command="up" if role == "up" else "server")
    agent = None if role == "up" else cluster.add_agent("node")
    daemon = agent if role == "agent" else cluster.server
    jobs = Jobs(cluster.admin)
    jobs.start("train", SAVING, grace=GRACE)
    (pid,) = jobs.pids("train")
    daemon.send_signal(signal.SIGINT)
    daemon.wait_until_it_says("waiting up to 1h")
    jobs.wait_for_output("train", "saving")

    def press_again():
        daemon.send_signal(signal.SIGINT)
        return "stopping at once" in daemon.log.read_text()

    wait_for(press_again, "a Ctrl-C that is no echo of the first")

    assert daemon.wait() == 0
    assert is_running(pid) == (role == "server")
    if role == "server":
        os.kill(pid, signal.SIGUSR1)
    daemon.start()
    jobs.wait_for_output("train", "holding", times=2)
    assert jobs.get("train")["failures"] == 0
    kill_for_good(jobs, "train")


def test_ctrl_c_on_an_agent_stops_the_whole_gang_at_once_and_logs_it(cluster, jobs):
    leaving = cluster.agents[0]
    cluster.add_agent("other", "--simulate-gpus", "1xL4")
    jobs.start("gang", SAVING, workers=2, gpu=1, grace=GRACE)

    leaving.send_signal(signal.SIGINT)

    jobs.wait_for_output("gang", "saving", times=2)
    leaving.check_running()
    jobs.release("gang")
    assert leaving.wait() == 0
    job = jobs.wait_for_state("gang", "waiting")
    assert jobs.output("gang").count("saved") == 2
    assert (job["failures"], job["runs"][0]["reason"]) == (0, "node node was stopped")
    jobs.cancel_all()


def test_a_stopping_agent_takes_no_work_and_gives_up_each_job_as_it_exits(cluster, jobs):
    leaving = cluster.agents[0]
    jobs.start("slow", SAVING, grace=GRACE)
    jobs.start("quick")

    leaving.send_signal(signal.SIGINT)

    assert len(jobs.wait_for_state("quick", "waiting")["runs"]) == 1
    jobs.wait_for_output("slow", "saving")
    jobs.release("slow")
    assert leaving.wait() == 0
    jobs.cancel_all()


def test_exits_and_last_lines_outlive_an_agent_that_stops_without_its_server(cluster, jobs):
    agent = cluster.agents[0]
    jobs.start("quiet")
    jobs.start("loud", f"trap 'echo result' EXIT; {HOLD}", grace=GRACE)
    jobs.start("cut", f"trap 'echo saved; exit 0' TERM; {HOLD}", grace=GRACE)
    finishing = jobs.pids("quiet") + jobs.pids("loud")
    cluster.server.stop(signal.SIGKILL)
    agent.wait_until_it_says("will keep trying")
    for pid in finishing:
        os.kill(pid, signal.SIGUSR1)
    wait_for(lambda: not any(map(is_running, finishing)), "two workers to exit")

    assert agent.stop() == 0

    kept = agent.data_dir / "node/unreported.jsonl"
    assert kept.exists()
    assert agent.sandbox_folders() == []
    assert "start this agent again" in agent.log.read_text()
    cluster.server.start()
    agent.start()
    for name in ("quiet", "loud"):
        assert len(jobs.wait_for_state(name, "succeeded")["runs"]) == 1
    jobs.wait_for_output("cut", "holding", times=2)
    assert jobs.output("loud") == ["holding", "result"]
    assert jobs.output("cut") == ["holding", "saved", "holding"]
    wait_for(lambda: not kept.exists(), "the kept exits to go")


@pytest.mark.parametrize(
    ("action", "result", "fields"),
    [("cancel", "cancelled", {}), ("suspend", "suspended", {}), ("cancel", "cancelled", {"array": 1})],
)
def test_stopping_a_job_says_which_node_it_waits_for(cluster, jobs, action, result, fields):
    agent = cluster.agents[0]
    jobs.submit("train", grace=GRACE, **fields)
    jobs.wait_for_state("train", "running")
    jobs.wait_for_output("train.0" if fields else "train", "holding")
    agent.stop(signal.SIGKILL)
    agent.wait_until(connected=False)

    with jobs.command("job", action, "train") as command:
        assert command.stderr.readline().startswith("train is stopping: node node is not connected")
        agent.start()

        assert command.stdout.read().startswith(f"train is {result}")
        assert command.wait(WAIT_LIMIT_S) == 0
