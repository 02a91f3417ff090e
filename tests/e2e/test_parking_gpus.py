"""The parked tier on the fake driver, whose checkpoints really move memory into the replica's processes."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from test_parking import COUNTER, exit_of, park
from workloads import KEEP_WARM, PROGRAMS, deploy_python, deploy_server, python_app, tier_of

from harness import cgroups
from harness.fake_gpus import CUDA_MODULE
from harness.footprint import is_running, processes, status
from harness.instance import checked, run_stoker
from harness.paths import PYTHON
from harness.waiting import SLOWDOWN, wait_for, wait_until_equal

MIB = 1 << 20
SAVE, RESTORE = "cuCheckpointProcessCheckpoint", "cuCheckpointProcessRestore"


def deploy_model(stoker, name, *flags, **fields):
    source = Path(tempfile.mkdtemp())
    shutil.copy(PROGRAMS / "cuda_server/server.py", source)
    shutil.copy(CUDA_MODULE, source)
    command = [PYTHON, "server.py", *flags]
    deploy_server(stoker, name, **{"source": str(source), "command": command, "gpu": 1, **fields})
    stoker.result(name, text=name)


def ask(stoker, name):
    """The tier that served, and all the texts that are in its GPU memory."""
    response = stoker.call(name)
    return tier_of(response), {text for worker in response.json() for text in worker["texts"]}


def memory_of(replica):
    """Its cgroup's limit, and what its processes hold."""
    folder = cgroups.folder_of(replica["pid"], "memory")
    limit, field = ("memory.max", "anon") if cgroups.is_pure_v2() else ("memory.limit_in_bytes", "rss")
    figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return int((folder / limit).read_text()), int(figures[field]) + int(figures["shmem"])


def users_of(gpus, gpu):
    """Its processes, but for those in which the node checks or scrubs it."""
    pids, commands = map(int, gpus.processes(gpu)), processes()
    return [pid for pid in pids if "python" in commands.get(pid, [""])[0]]


def helpers():
    return [pid for pid, command in processes().items() if command[1:2] == ["checkpoint"]]


def openable_gpus(replica):
    """The minors that a process in its cgroup may open. The fake's nodes have no driver behind them."""
    folder = cgroups.folder_of(replica["pid"], "devices")

    def may_open(minor):
        tried = subprocess.run(
            ["cat", f"/dev/nvidia{minor}"], capture_output=True, preexec_fn=lambda: cgroups.join(folder)
        )
        return b"not permitted" not in tried.stderr

    return [minor for minor in (0, 1) if may_open(minor)]


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def begin_parking(stoker, name, background):
    return background(stoker.api, "POST", f"/v1/endpoints/{name}/cool", json={"to": "parked"})


def test_six_endpoints_that_each_need_most_of_one_gpu_serve_by_parking_in_turn(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    stoker = instance.admin
    names = [f"model-{number}" for number in range(6)]
    for name in names:
        deploy_model(stoker, name, "--mib", "80")

    for name in names * 2:
        assert ask(stoker, name) == ("parked", {name})
        assert len(users_of(gpus, 0)) == 1


@pytest.mark.kernel
def test_every_cuda_process_is_saved_into_its_own_cgroup_past_its_memory_cap(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=512)
    stoker = instance.admin
    deploy_model(stoker, "model", "--mib", "100", "--workers", "2", "--bystanders", memory="128Mi")
    workers = users_of(gpus, 0)

    replica = park(stoker, "model")

    assert [gpus.checkpoint_state(pid) for pid in workers] == ["checkpointed"] * 2
    assert (users_of(gpus, 0), helpers()) == ([], [])
    limit, held = memory_of(replica)
    assert limit > held > 200 * MIB
    assert replica["parked_memory"] > 200 * MIB
    folder = cgroups.folder_of(replica["pid"], "memory")
    assert (
        folder / ("memory.swap.max" if cgroups.is_pure_v2() else "memory.swappiness")
    ).read_text() == "0\n"

    response = stoker.call("model")

    assert tier_of(response) == "parked"
    assert [worker["texts"] for worker in response.json()] == [["model", "model"]] * 2
    assert re.findall(r"(\w+);dur=", response.headers["Server-Timing"])[-3:] == ["thaw", "driver", "restore"]
    assert memory_of(replica)[0] == 128 * MIB


def test_a_forked_replica_parks_and_its_template_still_forks(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    app = python_app("""
        import stoker
        from cuda_driver import Cuda

        @stoker.cls(gpu=1)
        class Model:
            @stoker.enter()
            def load(self):
                self.cuda = Cuda()
                self.memory = self.cuda.alloc(1 << 20)
                self.cuda.write(self.memory, b"new")

            @stoker.method()
            def swap(self, text):
                import wave
                before = self.cuda.read(self.memory, 3).decode()
                self.cuda.write(self.memory, text.encode())
                return before
    """)
    shutil.copy(CUDA_MODULE, app.parent)
    stoker.cli("deploy", app, "--set", f"keep_warm={KEEP_WARM}")

    def swap(text):
        response = stoker.call("model/swap", text=text)
        return tier_of(response), response.json()

    assert swap("one") == ("warm", "new")
    park(stoker, "model")
    assert swap("two") == ("parked", "one")
    replica = park(stoker, "model")
    stoker.cool("model", "fork")
    assert exit_of(stoker, "model", replica)["kind"] == "stopped"
    assert (users_of(gpus, 0), swap("six")) == ([], ("fork", "new"))


def test_a_template_that_imports_with_its_gpu_holds_parking_back(gpu_launcher, background):
    _, instance = gpu_launcher.start(gpus=2)
    stoker = instance.admin
    app = python_app("""
        import stoker

        @stoker.function(gpu=1)
        def learner():
            import wave
    """)
    stoker.cli("deploy", app, "--set", f"keep_warm={KEEP_WARM}")
    replica = stoker.only_replica("learner")
    template = int(status(replica["pid"])["PPid"])
    # It has taken in what the start imported.
    wait_for(lambda: len(children_of(template)) == 2, "the template to fork a spare")
    os.kill(template, signal.SIGSTOP)
    stoker.result("learner")
    wait_for(lambda: openable_gpus({"pid": template}), "the template to borrow the GPU")

    parking = begin_parking(stoker, "learner", background)
    wait_for(lambda: cgroups.is_frozen(replica["pid"]) and not helpers(), "its own part to be done")
    assert stoker.replicas("learner")[0]["state"] == "parking"
    os.kill(template, signal.SIGCONT)

    checked(parking.result())
    assert (is_running(template), openable_gpus({"pid": template})) == (True, [])
    assert tier_of(stoker.call("learner")) == "parked"


def test_shares_park_and_resume_beside_each_other(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    for name in ("left", "right"):
        deploy_model(stoker, name, gpu={"memory": "256Mi"})

    park(stoker, "left")

    assert len(users_of(gpus, 0)) == 1
    assert [ask(stoker, "right"), ask(stoker, "left")] == [("warm", {"right"}), ("parked", {"left"})]


def take_its_gpu(gpus, stoker, *flags):
    """Parks `model`, and leaves only the other GPU free. Gives the UUID of the one that it was on."""
    deploy_model(stoker, "model", *flags)
    home = stoker.result("model")[0]["gpu"]
    park(stoker, "model")
    for name in ("one", "two"):
        deploy_model(stoker, name, min_replicas=1)
    (elsewhere,) = (name for name in ("one", "two") if stoker.result(name)[0]["gpu"] != home)
    stoker.cli("endpoint", "delete", elsewhere)
    wait_until_equal(lambda: len(users_of(gpus, 0)) + len(users_of(gpus, 1)), 1)
    return home


@pytest.mark.kernel
def test_it_resumes_on_another_gpu_and_parks_from_there(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2, driver="580.95.05")
    stoker = instance.admin
    home = take_its_gpu(gpus, stoker)

    assert ask(stoker, "model") == ("parked", {"model"})

    assert stoker.only_replica("model")["allocation"]["gpus"][0]["uuid"] != home
    assert [len(users_of(gpus, gpu)) for gpu in (0, 1)] == [1, 1]
    assert [gpus.uuid(minor) != home for minor in openable_gpus(stoker.only_replica("model"))] == [True]
    replica = park(stoker, "model")
    # On v2 the process that tried would be frozen too.
    assert cgroups.is_pure_v2() or openable_gpus(replica) == []
    assert ask(stoker, "model") == ("parked", {"model"})


def test_driver_570_does_not_move_it(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2, driver="570.86.15")
    take_its_gpu(gpus, instance.admin)

    assert ask(instance.admin, "model") == ("fresh", {""})
    assert gpus.calls(RESTORE) == 0


def test_it_does_not_move_while_it_keeps_its_old_gpu_open(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=2)
    stoker = instance.admin
    assert take_its_gpu(gpus, stoker, "--hold", "/dev/nvidia0") == gpus.uuid(0)
    (replica,) = stoker.replicas("model", "parked")

    assert ask(stoker, "model") == ("fresh", {""})
    assert "keeps its old GPU open" in exit_of(stoker, "model", replica)["message"]


def test_one_that_gave_up_its_gpu_does_not_run_again_to_be_stopped(gpu_launcher):
    stoker = gpu_launcher.start(gpus=1)[1].admin
    deploy_python(stoker, COUNTER.replace("stoker.cls()", "stoker.cls(gpu=1)"))
    replica = park(stoker, "counter")

    stoker.cool("counter", "fork")

    ending = exit_of(stoker, "counter", replica)
    assert (ending["kind"], ending["code"]) == ("stopped", 128 + signal.SIGKILL)


def test_a_driver_without_checkpoints_stops_replicas_and_says_why(gpu_launcher):
    _, instance = gpu_launcher.start(gpus=1, driver="550.54.15")
    stoker = instance.admin
    deploy_model(stoker, "first")
    deploy_model(stoker, "second")

    assert ask(stoker, "first") == ("fresh", {""})
    assert re.search(r"parked +no: .*570", stoker.cli("endpoint", "get", "first").stdout)


@pytest.mark.parametrize(
    ("flags", "trouble", "reason"),
    [
        (["--managed"], lambda gpus: None, "could not be parked: .* cannot save managed memory"),
        ([], lambda gpus: gpus.fail("cuCheckpointProcessLock", 600), "could not be parked: .* GPU busy"),
        ([], lambda gpus: gpus.hang(SAVE), "could not be parked: the driver did not answer within"),
        ([], lambda gpus: gpus.fail(RESTORE, 2), r"could not be resumed: .*\(CUDA error 2\)"),
        ([], lambda gpus: gpus.hang(RESTORE), "could not be resumed: the driver did not answer within"),
    ],
    ids=["managed memory", "busy", "save hangs", "restore fails", "restore hangs"],
)
def test_the_next_tier_serves_when_parking_fails(gpu_launcher, background, flags, trouble, reason):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    deploy_model(stoker, "model", *flags, start_timeout=f"{8 * SLOWDOWN}s")
    replica = stoker.only_replica("model")
    trouble(gpus)

    begin_parking(stoker, "model", background).result()

    assert ask(stoker, "model") == ("fresh", {""})
    ending = exit_of(stoker, "model", replica)
    assert ending["kind"] == "park_failed"
    assert re.search(reason, ending["message"]), ending["message"]
    assert re.search(reason, stoker.cli("endpoint", "get", "model").stdout)
    assert (is_running(replica["pid"]), helpers(), len(users_of(gpus, 0))) == (False, [], 1)


def hang_in(call, gpus, stoker, background):
    """Leaves `model` in the middle of parking or of resuming."""
    deploy_model(stoker, "model")
    replica = stoker.only_replica("model")
    gpus.hang(call)
    if call == SAVE:
        begin_parking(stoker, "model", background)
    else:
        park(stoker, "model")
        background(stoker.call, "model")
    wait_for(lambda: gpus.hanging(call), f"a call of {call}")
    return replica


@pytest.mark.parametrize("call", [SAVE, RESTORE])
def test_it_carries_on_through_kill_9(gpu_launcher, background, call):
    gpus, instance = gpu_launcher.start(gpus=1)
    replica = hang_in(call, gpus, instance.admin, background)

    instance.stop(signal.SIGKILL)
    instance.start()
    gpus.heal(call)

    assert ask(instance.admin, "model")[1] == {"model"}
    assert instance.admin.only_replica("model")["id"] == replica["id"]
    assert (gpus.calls(SAVE), gpus.calls(RESTORE)) == (1, 1)


@pytest.mark.parametrize("call", [SAVE, RESTORE])
def test_it_can_be_deleted_while_the_driver_hangs(gpu_launcher, background, call):
    gpus, instance = gpu_launcher.start(gpus=1)
    replica = hang_in(call, gpus, instance.admin, background)

    instance.admin.cli("endpoint", "delete", "model")

    wait_until_equal(lambda: (is_running(replica["pid"]), helpers(), users_of(gpus, 0)), (False, [], []))
    wait_until_equal(instance.sandbox_folders, [])


def test_nothing_is_saved_that_would_not_fit(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1)
    deploy_model(instance.admin, "model")
    (worker,) = users_of(gpus, 0)

    refused = run_stoker("checkpoint", "save", gpus.uuid(0), str(MIB), str(worker), status=2, env=gpus.env)

    assert "there is room for 1" in refused.stderr
    assert (gpus.calls(SAVE), ask(instance.admin, "model")) == (0, ("warm", {"model"}))


def test_a_node_without_the_memory_does_not_park(gpu_launcher, background):
    gpus, instance = gpu_launcher.start(gpus=1)
    stoker = instance.admin
    deploy_model(stoker, "model", "--mib", "200")
    replica = stoker.only_replica("model")
    all_sandboxes = cgroups.folder_of(replica["pid"], "memory").parent
    (all_sandboxes / ("memory.max" if cgroups.is_pure_v2() else "memory.limit_in_bytes")).write_text("400M")

    begin_parking(stoker, "model", background).result()

    assert "of host memory to spare" in exit_of(stoker, "model", replica)["message"]
    assert (gpus.calls(SAVE), ask(stoker, "model")) == (0, ("fresh", {""}))


def test_a_resume_takes_the_short_way_in_persistence_mode(gpu_launcher, background):
    gpus, instance = gpu_launcher.start(gpus=1, persistence=True)
    hang_in(RESTORE, gpus, instance.admin, background)

    assert [processes()[pid][2] for pid in helpers()] == ["restore-persistent"]
    gpus.heal(RESTORE)
    assert ask(instance.admin, "model")[1] == {"model"}


@contextlib.contextmanager
def saved_process(gpus):
    """One in no sandbox, which sees every GPU. Gives its pid, and what the helper said."""
    program = "import cuda_driver; cuda = cuda_driver.Cuda(); cuda.alloc(1 << 20); input('ready\\n')"
    options = {
        "env": gpus.env,
        "cwd": CUDA_MODULE.parent,
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
    }
    with subprocess.Popen([PYTHON, "-B", "-c", program], **options) as process:
        process.stdout.readline()
        pid = str(process.pid)
        yield pid, run_stoker("checkpoint", "save", gpus.uuid(0), str(1024 * MIB), pid, env=gpus.env).stdout
        process.kill()


@pytest.mark.parametrize("persistence", [True, False])
def test_the_short_way_starts_cuda_only_if_it_must(gpu_launcher, persistence):
    gpus = gpu_launcher.machine(gpus=1, persistence=persistence)
    with saved_process(gpus) as (pid, said):
        before = gpus.calls("cuInit")

        run_stoker("checkpoint", "restore-persistent", gpus.uuid(0), gpus.uuid(0), pid, env=gpus.env)

        assert ("persistent" in said, gpus.calls("cuInit") == before) == (persistence, persistence)
        assert gpus.checkpoint_state(int(pid)) == "running"


def test_a_process_that_sees_every_gpu_moves_too(gpu_launcher):
    gpus = gpu_launcher.machine(gpus=3)
    with saved_process(gpus) as (pid, _):
        run_stoker("checkpoint", "restore", gpus.uuid(0), gpus.uuid(2), pid, env=gpus.env)

        assert [users_of(gpus, gpu) for gpu in range(3)] == [[], [], [int(pid)]]
