"""A worker on its node: what it is given, how it is stopped, and what is said of its end."""

import json
import os
import signal
import subprocess

import pytest

from harness import footprint
from harness.jobs import HOLD, Jobs
from harness.paths import PYTHON
from harness.waiting import wait_for

pytestmark = pytest.mark.kernel

# Counts the signals that come until it has "saved", which takes it a few turns of the node's clock.
SAVER = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("holding")
signal.sigwait([signal.SIGTERM])
print("saved" if signal.sigtimedwait([signal.SIGTERM], 0.5) is None else "signalled twice")
"""
# As torchrun does, it gives its child a session, and passes the signal on.
LAUNCHER = """
import signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
child = subprocess.Popen([sys.executable, "saver.py"], start_new_session=True)
signal.sigwait([signal.SIGTERM])
child.terminate()
child.wait()
"""


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "4xA100-80GB")


@pytest.fixture
def jobs(instance):
    jobs = Jobs(instance.admin)
    yield jobs
    jobs.cancel_all()
    instance.wait_for_no_leftovers()


def exit_of(job):
    return job["runs"][-1]["workers"][0]["exit"]


def variables_of(jobs, name, **fields):
    """By rank."""
    jobs.submit(name, [PYTHON, "-c", "import json, os; print(json.dumps(dict(os.environ)))"], **fields)
    jobs.wait_for_state(name, "succeeded")
    return sorted(map(json.loads, jobs.output(name)), key=lambda env: env["STOKER_RANK"])


def test_a_gangs_variables_fit_each_worker_and_the_users_win(jobs):
    leader, second = variables_of(
        jobs, "gang", workers=2, gpu=1, leader={"gpu": 3}, grace="90s", env={"MASTER_PORT": "1234"}
    )

    assert (leader["PET_NPROC_PER_NODE"], second["PET_NPROC_PER_NODE"]) == ("3", "1")
    assert second.items() >= {
        ("STOKER_JOB", "gang"),
        ("STOKER_JOB_ID", jobs.get("gang")["id"]),
        ("STOKER_PEERS", "240.83.0.1,240.83.0.2"),
        ("STOKER_GANG_GPUS", "4"),
        ("STOKER_ATTEMPT", "0"),
        ("NCCL_SOCKET_IFNAME", "gang0"),
        ("PET_SHUTDOWN_TIMEOUT", "90"),
        ("MASTER_PORT", "1234"),
    }
    assert "STOKER_ARRAY_INDEX" not in second


@pytest.mark.parametrize("gpu", [0, {"mig": "1g.10gb"}])
def test_a_lone_worker_is_a_gang_of_one_on_loopback(jobs, gpu):
    (env,) = variables_of(jobs, "lone", gpu=gpu)

    assert (env["MASTER_ADDR"], env["WORLD_SIZE"], env["PET_NPROC_PER_NODE"]) == ("127.0.0.1", "1", "1")


@pytest.mark.parametrize("workers", [1, 2])
def test_names_resolve_both_ways_without_a_resolver(jobs, workers):
    script = """
import os, socket
master = os.environ["MASTER_ADDR"]
assert socket.gethostbyname("named-0") == master
for form in (master, "::ffff:" + master):
    socket.getnameinfo((form, 0), socket.NI_NAMEREQD)
"""
    jobs.submit("named", [PYTHON, "-c", script], workers=workers)

    assert jobs.wait_for_state("named", "succeeded")["exit_code"] == 0


def test_all_of_its_memory_may_be_shared_or_locked(jobs):
    limits = "df --output=size --block-size=1M /dev/shm | tail -1 | tr -d ' '; ulimit -l"
    jobs.submit("shm", limits, memory="1Gi")
    jobs.wait_for_state("shm", "succeeded")

    # A container may forbid raising the hard limit, to the agent as to this test.
    highest = subprocess.check_output(["sh", "-c", "ulimit -l unlimited; ulimit -Hl"], text=True).strip()
    assert jobs.output("shm") == ["1024", highest]


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTHON} saver.py; echo never",
        f"trap 'echo trapped' TERM; {PYTHON} saver.py",
        f"{PYTHON} launcher.py; echo never",
        f"setsid {PYTHON} saver.py; echo never",
    ],
    ids=["under a shell", "under a shell that traps", "under a launcher", "orphaned"],
)
def test_a_program_gets_one_sigterm_and_the_time_to_save(jobs, tmp_path, command):
    (tmp_path / "saver.py").write_text(SAVER)
    (tmp_path / "launcher.py").write_text(LAUNCHER)
    jobs.start("saver", command, source=str(tmp_path), grace="1h")

    jobs.tenant.cli("job", "cancel", "saver")

    assert "saved" in jobs.output("saver")
    assert exit_of(jobs.get("saver"))["kind"] == "stopped"


def test_what_a_worker_leaves_running_ends_with_it(jobs):
    jobs.submit("parent", "setsid sleep 3600 & echo done")

    assert exit_of(jobs.wait_for_state("parent", "succeeded"))["kind"] == "succeeded"
    assert ["sleep", "3600"] not in footprint.processes().values()


def test_running_out_of_memory_is_named(jobs):
    jobs.submit("greedy", [PYTHON, "-c", "b'x' * (1 << 30)"], memory="64Mi")

    ending = exit_of(jobs.wait_for_state("greedy", "failed"))

    assert ending["kind"] == "out_of_memory"
    assert "Raise `memory`" in ending["message"]


def test_a_failure_has_its_code_and_last_output(jobs):
    job = jobs.submit("broken", "echo no such dataset >&2; exit 7")

    ending = exit_of(jobs.wait_for_state("broken", "failed"))

    assert (ending["kind"], ending["code"]) == ("crashed", 7)
    assert f"`stoker logs {job['id']}`" in ending["message"]
    assert ending["message"].endswith("no such dataset")


def test_a_flood_of_short_lines_loses_none(jobs):
    printed = jobs.tenant.cli("run", "--", "seq", "40000").stdout

    assert printed.split() == [str(number) for number in range(1, 40001)]


def test_a_worker_that_ends_while_stoker_is_away_has_its_whole_log_by_its_end(instance, jobs):
    jobs.start("away", HOLD.replace("exit 0", "seq 5000; exit 0"))
    (pid,) = jobs.pids("away")
    instance.stop(signal.SIGKILL)

    os.kill(pid, signal.SIGUSR1)
    wait_for(lambda: not footprint.is_running(pid), "the worker to end")
    instance.start()

    assert len(jobs.wait_for_state("away", "succeeded")["runs"]) == 1
    *_, last_printed, note = jobs.tenant.logs("away").splitlines()
    assert (last_printed.split()[-1], note.split()[-1]) == ("5000", "succeeded")


def test_a_source_is_the_working_directory_and_goes_with_the_worker(instance, jobs, tmp_path):
    (tmp_path / "only-in-the-source").write_text("here\n")

    jobs.submit("reader", "cat only-in-the-source", source=str(tmp_path))
    jobs.wait_for_state("reader", "succeeded")
    instance.wait_for_no_leftovers()

    assert jobs.output("reader") == ["here"]
    assert not list((instance.data_dir / "node").rglob("only-in-the-source"))
