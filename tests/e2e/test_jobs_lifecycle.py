"""Gangs, retries, eviction, arrays and chains, on one node with two simulated GPUs."""

import json
import os
import signal
from datetime import datetime

import pytest

from harness.footprint import keepers
from harness.jobs import HOLD, Jobs, job_file
from harness.paths import PYTHON
from harness.waiting import WAIT_LIMIT_S, wait_until_equal

MEET = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print(socket.create_server(("", address[1])).accept()[0].recv(100).decode())
else:
    for _ in range(600):
        try:
            socket.create_connection(address).sendall(b"hello from 1")
            break
        except ConnectionRefusedError:
            time.sleep(0.05)
"""
CHECKPOINTING = f"cat /state/step 2>/dev/null; trap 'echo step 7 >/state/step; exit 0' TERM; {HOLD}"


@pytest.fixture(scope="module")
def instance(module_launcher):
    instance = module_launcher.start("--simulate-gpus", "2xA100-80GB")
    instance.admin.cli("scheduler", "set", "--min-run-time", "0s")
    return instance


@pytest.fixture
def jobs(stoker):
    jobs = Jobs(stoker)
    yield jobs
    jobs.cancel_all()


def time_of(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def test_each_worker_has_torchruns_variables(stoker):
    ran = stoker.cli("run", "--workers", "2", "--gpu", "1", "--", "env")

    lines = ran.stdout.splitlines()
    first, second = (
        dict(line[4:].split("=", 1) for line in lines if line.startswith(f"[{rank}] ")) for rank in (0, 1)
    )
    for rank, variables in enumerate((first, second)):
        assert variables["PET_NODE_RANK"] == variables["RANK"] == str(rank)
        assert variables["PET_NNODES"] == variables["WORLD_SIZE"] == "2"
        assert variables["PET_NPROC_PER_NODE"] == "1"
        assert variables["PET_MASTER_ADDR"] == first["MASTER_ADDR"]
        assert variables["PET_MASTER_PORT"] == first["MASTER_PORT"]


@pytest.mark.kernel
def test_a_gangs_workers_reach_each_other(stoker):
    assert stoker.cli("run", "--workers", "2", "--", PYTHON, "-c", MEET).stdout == "[0] hello from 1\n"


def test_a_leader_gets_what_it_asks_for(jobs):
    workers = jobs.start("led", workers=2, gpu=2, leader={"gpu": 0})["runs"][0]["workers"]

    assert [worker["gpus"] for worker in workers] == [[], [0, 1]]


def test_one_workers_failure_ends_the_gang_after_its_retries(jobs):
    jobs.submit("gang", f'[ "$RANK" = 0 ] || exit 5; {HOLD}', workers=2, retries=1)

    job = jobs.wait_for_state("gang", "failed")

    assert (job["exit_code"], job["failures"], len(job["runs"])) == (5, 2, 2)
    assert "worker 1" in job["reason"]
    assert all(worker["exit"] for run in job["runs"] for worker in run["workers"])


def test_a_retry_starts_every_worker_again(jobs):
    jobs.start("gang", workers=2, retries=1)
    os.kill(jobs.pids("gang")[1], signal.SIGKILL)

    jobs.wait_for_output("gang", "holding", times=4)
    jobs.release("gang")

    assert jobs.wait_for_state("gang", "succeeded")["failures"] == 1


def test_a_killed_keeper_uses_a_retry(instance, jobs):
    instance.wait_for_no_leftovers()
    jobs.start("train", retries=1)
    (keeper,) = keepers()

    os.kill(keeper, signal.SIGKILL)

    jobs.wait_for_output("train", "holding", times=2)
    job = jobs.get("train")
    assert job["failures"] == 1
    assert "keeper was killed" in job["runs"][0]["reason"]


def test_an_evicted_job_checkpoints_and_runs_again_from_there(jobs):
    jobs.start("train", CHECKPOINTING, gpu=2, volumes={"/state": "evicted"}, grace="10m")

    urgent = jobs.start("urgent", gpu=1, priority=90)

    evicted = jobs.wait_for_state("train", "waiting")
    assert evicted["runs"][0]["evicted"]
    assert evicted["runs"][0]["end"] <= urgent["runs"][0]["start"]
    jobs.release("urgent")
    jobs.wait_for_output("train", "holding", times=2)
    jobs.release("train")
    job = jobs.wait_for_state("train", "succeeded")
    assert jobs.output("train") == ["holding", "step 7", "holding"]
    assert (job["evictions"], job["failures"]) == (1, 0)


def test_a_worker_that_outlasts_its_grace_is_killed(jobs):
    jobs.start("deaf", f"trap '' TERM; {HOLD}", gpu=2, grace="500ms")

    urgent = jobs.start("urgent", gpu=1, priority=90)

    (run,) = jobs.get("deaf")["runs"]
    assert run["workers"][0]["exit"]["code"] == 128 + signal.SIGKILL
    assert (time_of(run["end"]) - time_of(urgent["created"])).total_seconds() >= 0.5


def test_a_time_limit_fails_a_job_even_if_it_then_exits_cleanly(stoker):
    ran = stoker.cli("run", "--set", "time_limit=1s", "--", f"trap 'exit 0' TERM; {HOLD}", status=1)

    assert "time_limit" in ran.stderr


def test_an_array_runs_only_so_many_at_once(stoker, jobs):
    def tally():
        array = jobs.get("sweep")["array"]
        return array["running"], array["waiting"], array["succeeded"]

    jobs.submit("sweep", f"echo $STOKER_ARRAY_INDEX; {HOLD}", array={"count": 4, "parallelism": 2})
    for index, expected in enumerate([(2, 2, 0), (2, 1, 1), (2, 0, 2), (1, 0, 3)]):
        wait_until_equal(tally, expected)
        jobs.wait_for_output(f"sweep.{index}", "holding")
        assert jobs.output(f"sweep.{index}")[0] == str(index)
        jobs.release(f"sweep.{index}")

    jobs.wait_for_state("sweep", "succeeded")
    assert "4 succeeded" in stoker.cli("job", "get", "sweep").stdout


def test_an_array_with_a_failure_runs_the_rest_and_fails(stoker, jobs):
    file = job_file({"name": "sweep", "command": "[ $STOKER_ARRAY_INDEX != 1 ]", "array": 3})

    stoker.cli("submit", file, "--wait", status=1)

    array = jobs.get("sweep")["array"]
    assert (array["succeeded"], array["failed_indexes"]) == (2, [1])
    element, whole = jobs.get("sweep.1"), jobs.get("sweep")
    assert f"`stoker logs {element['id']}`" in element["reason"]
    assert f"`stoker logs {whole['id']}.1`" in whole["reason"]
    assert "exited with code 1" in stoker.logs(f"{whole['id']}.1")


def test_a_job_starts_after_the_one_that_it_names(stoker, jobs):
    chain = job_file({"name": "fetch", "command": HOLD}, {"name": "fit", "command": "true", "after": "fetch"})

    assert "fit waits" in stoker.cli("submit", chain).stderr

    jobs.wait_for_output("fetch", "holding")
    assert "fetch" in stoker.cli("why", "fit").stdout
    jobs.release("fetch")
    assert jobs.wait_for_state("fit", "succeeded")["runs"][0]["start"] >= jobs.get("fetch")["ended"]


def test_a_job_after_a_suspended_one_says_how_to_resume_that(stoker, jobs):
    first = jobs.start("fetch")["id"]
    jobs.submit("fit", "true", after="fetch")
    stoker.cli("job", "suspend", "fetch")

    why = stoker.cli("why", "fit").stdout

    assert why.startswith(f"fit waits: runs after fetch, which is suspended; `stoker job resume {first}`")
    stoker.cli("job", "resume", first)
    assert "yet to succeed" in stoker.cli("why", "fit").stdout


def test_why_says_each_thing_once(stoker, jobs):
    node = jobs.start("train")["runs"][0]["workers"][0]["node"]
    jobs.pids("train")
    stoker.cli("run", "--name", "done", "--", "true")

    assert stoker.cli("why", "train").stdout.startswith(f"train runs on {node}: ")
    stoker.cli("job", "cancel", "train")
    assert stoker.cli("why", "train").stdout == "train is cancelled\n"
    assert stoker.cli("why", "done").stdout == "done succeeded\n"


def test_a_job_never_runs_after_one_that_failed(stoker, jobs):
    jobs.start("fetch")
    jobs.submit("fit", "true", after="fetch")

    os.kill(jobs.pids("fetch")[0], signal.SIGKILL)

    job = jobs.wait_for_state("fit", "failed")
    assert job["runs"] == []
    assert "fetch" in job["reason"]


def test_a_suspended_job_gives_its_gpus_back_until_it_is_resumed(stoker, jobs):
    jobs.start("train", CHECKPOINTING, gpu=2, volumes={"/state": "suspended"})

    assert stoker.cli("job", "suspend", "train").stdout.startswith("train is suspended")
    stoker.cli("run", "--gpu", "2", "--", "true")
    assert jobs.state("train") == "suspended"
    stoker.cli("job", "resume", "train")

    jobs.wait_for_output("train", "step 7")


def test_cancel_ends_a_waiting_job_and_a_running_one(instance, stoker, jobs):
    jobs.start("running", gpu=2)
    jobs.submit("waiting", gpu=2)

    for name in ("waiting", "running"):
        assert json.loads(stoker.cli("job", "cancel", name, "--json").stdout)["state"] == "cancelled"

    assert jobs.get("waiting")["runs"] == []
    assert "cancelled" in stoker.cli("job", "resume", "running", status=1).stderr
    instance.wait_for_no_leftovers()


def test_why_names_the_need_the_holder_and_the_expected_start(stoker, jobs):
    node = jobs.start("holder", gpu=2, time_limit="1h")["runs"][0]["workers"][0]["node"]

    submitted = stoker.cli("submit", job_file({"name": "blocked", "command": "true", "gpu": "A100:2"}))

    why = stoker.cli("why", "blocked").stdout
    assert "blocked waits: needs 2 A100" in submitted.stderr
    assert why.startswith("blocked waits: needs 2 A100")
    assert why.count("expected start") == 1
    assert "holder" in why.partition("Held by")[2]
    assert node in stoker.cli("why", "holder").stdout


@pytest.mark.parametrize("flags", [("--gpu", "H100"), ("--gpu", "3"), ("--gpu", "{memory: 81Gi}")])
def test_what_could_never_fit_says_so_at_once(stoker, flags):
    assert "GPU" in stoker.cli("run", *flags, "--", "true", status=1).stderr


def test_a_gang_larger_than_the_cluster_waits_for_nodes_and_says_so(jobs):
    job = jobs.submit("large", gpu=2, workers=2)

    assert job["state"] == "waiting"
    assert "add nodes" in job["reason"]


@pytest.mark.kernel
def test_killing_the_server_restarts_no_worker_and_loses_no_job(launcher):
    instance = launcher.start("--simulate-gpus", "2xA100-80GB")
    jobs = Jobs(instance.admin)
    jobs.start("gang", workers=2, gpu=1)
    jobs.submit("queued", "true", gpu=2)
    pids = jobs.pids("gang")
    with jobs.command("run", "--name", "watched", "--", f"trap 'echo done' EXIT; {HOLD}") as running:
        assert running.stdout.readline() == "holding\n"
        (watched,) = jobs.pids("watched")

        instance.stop(signal.SIGKILL)
        os.kill(watched, signal.SIGUSR1)
        instance.start()

        assert running.stdout.read() == "done\n"
        assert running.wait(WAIT_LIMIT_S) == 0
    assert (jobs.pids("gang"), jobs.state("queued")) == (pids, "waiting")
    jobs.release("gang")
    assert len(jobs.wait_for_state("gang", "succeeded")["runs"]) == 1
    assert jobs.output("gang") == ["holding", "holding"]
    jobs.wait_for_state("queued", "succeeded")


@pytest.mark.kernel
def test_ctrl_c_of_the_server_leaves_nothing_and_the_job_runs_again_later(launcher):
    instance = launcher.start()
    jobs = Jobs(instance.admin)
    jobs.start("gang", workers=2)

    assert instance.stop(signal.SIGINT) == 0

    wait_until_equal(launcher.leftovers, set())
    instance.start()
    jobs.wait_for_output("gang", "holding", times=4)
    assert jobs.get("gang")["failures"] == 0
