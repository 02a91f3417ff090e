"""Python functions and classes, and the tiers that they start from."""

import json
import os
import signal
import subprocess

import pytest
from workloads import deploy_python, error_of, python_app, tier_of

from harness import cgroups
from harness.footprint import is_running, status
from harness.paths import PYTHON, REPO
from harness.waiting import wait_for, wait_until_equal

WORD_COUNT = """
    import stoker

    @stoker.function()
    def word_count(text: str) -> int:
        return len(text.split())
"""

# Each token is drawn when its line runs, so two replicas share one only if the template ran that line.
STAGES = """
    import os, random, stoker

    MODULE = os.urandom(8).hex()

    @stoker.cls()
    class Stages:
        @stoker.enter(snapshot={snapshot})
        def load(self):
            self.loaded = os.urandom(8).hex()

        @stoker.enter()
        def start(self):
            self.started = os.urandom(8).hex()

        @stoker.method()
        def tokens(self):
            return dict(module=MODULE, loaded=self.loaded, started=self.started, random=random.random())
"""

WORKER = """
    import os, pathlib, tempfile, time, stoker

    @stoker.function(memory="256Mi")
    def worker(wait_for_peers=1, allocate_mib=0):
        print("working in", os.environ["STOKER_REPLICA"], flush=True)
        meeting = pathlib.Path("/dev/shm")
        (meeting / f"peer-{os.getpid()}").touch()
        while len(list(meeting.glob("peer-*"))) < wait_for_peers:
            time.sleep(0.02)
        b"x" * (allocate_mib << 20)
        return dict(replica=os.environ["STOKER_REPLICA"], tmp=tempfile.gettempdir())
"""


def forked_result(stoker, name, method):
    stoker.cool(name, "fork")
    response = stoker.call(f"{name}/{method}")
    assert tier_of(response) == "fork"
    return response.json()


def template_pid(stoker, name):
    """The parent of a forked replica."""
    return int(status(stoker.only_replica(name)["pid"])["PPid"])


@pytest.mark.kernel
def test_each_tier_serves_and_says_so(stoker):
    deploy_python(stoker, WORD_COUNT)

    for tier in ("fork", "fresh", "fork"):
        stoker.cool("word-count", tier)
        endpoint = stoker.endpoint("word-count")
        assert (endpoint["tier"], endpoint["replicas"]) == (tier, [])

        first = stoker.call("word-count", text="one two three")
        second = stoker.call("word-count", text="one two")

        assert (tier_of(first), first.json()) == (tier, 3)
        assert (tier_of(second), second.json()) == ("warm", 2)
        assert "dur=" in first.headers["Server-Timing"]


def test_going_to_zero_keeps_the_template_until_it_is_cooled(instance, stoker):
    stoker.cli("deploy", python_app(WORD_COUNT), "--set", "keep_warm=100ms", "--set", "park=false")

    wait_until_equal(lambda: stoker.endpoint("word-count")["tier"], "fork")

    (template,) = stoker.endpoint("word-count")["templates"]
    assert template["state"] == "ready"
    assert template["memory"] > 1 << 20
    stoker.cool("word-count", "fresh")
    assert stoker.endpoint("word-count")["templates"] == []
    instance.wait_for_no_leftovers()


@pytest.mark.parametrize(("snapshot", "shared"), [(False, set()), (True, {"module", "loaded"})])
def test_only_a_snapshot_runs_user_code_in_the_template(stoker, snapshot, shared):
    deploy_python(stoker, STAGES.format(snapshot=snapshot))

    first = forked_result(stoker, "stages", "tokens")
    second = forked_result(stoker, "stages", "tokens")

    assert {stage for stage in first if first[stage] == second[stage]} == shared
    assert stoker.endpoint("stages")["templates"][0]["snapshot"] == snapshot


def test_an_unsafe_snapshot_falls_back_and_shows_why(stoker):
    code = """
        import threading, stoker

        @stoker.cls()
        class Threaded:
            @stoker.enter(snapshot=True)
            def load(self):
                self.thread = threading.Thread(target=threading.Event().wait, name="poller", daemon=True)
                self.thread.start()

            @stoker.method()
            def is_polling(self):
                return self.thread.is_alive()
    """
    deploy_python(stoker, code)

    assert forked_result(stoker, "threaded", "is_polling") is True

    (template,) = stoker.endpoint("threaded")["templates"]
    assert not template["snapshot"]
    assert "poller" in template["note"]
    assert "poller" in stoker.cli("endpoint", "get", "threaded").stdout


@pytest.mark.kernel
def test_forked_replicas_share_a_sandbox_but_not_cgroups_tmp_or_logs(stoker, background):
    deploy_python(stoker, WORKER)
    stoker.cool("worker", "fork")

    calls = [background(stoker.result, "worker", wait_for_peers=2) for _ in range(2)]
    one, two = (call.result() for call in calls)

    pids = [replica["pid"] for replica in stoker.replicas("worker")]
    pids.append(int(status(pids[0])["PPid"]))
    assert len({os.readlink(f"/proc/{pid}/ns/pid") for pid in pids}) == 1
    for controller in ("cpu", "memory", "pids"):
        folders = {cgroups.folder_of(pid, controller) for pid in pids}
        assert len(folders) == 3
        assert len({folder.parent for folder in folders}) == 1
    assert one["tmp"] != two["tmp"]

    def announcements():
        lines = stoker.api("GET", "/v1/endpoints/worker/logs").json()["lines"]
        return {line["origin"]: line["text"] for line in lines if line["text"].startswith("working")}

    wait_until_equal(announcements, {each["replica"]: f"working in {each['replica']}" for each in (one, two)})


@pytest.mark.kernel
def test_a_forked_replica_that_runs_out_of_memory_spares_its_template(stoker):
    deploy_python(stoker, WORKER)
    forked_result(stoker, "worker", "")
    template = template_pid(stoker, "worker")

    assert "memory" in error_of(stoker.call("worker", allocate_mib=512), 502)["message"]

    wait_for(lambda: stoker.call("worker").is_success, "a new replica")
    assert template_pid(stoker, "worker") == template


def test_an_endpoint_outlives_the_death_of_its_template(stoker):
    deploy_python(stoker, WORKER)
    forked_result(stoker, "worker", "")
    template = template_pid(stoker, "worker")
    stoker.cool("worker", "fork")

    os.kill(template, signal.SIGKILL)
    wait_for(lambda: not is_running(template), "the template to die")

    assert tier_of(stoker.call("worker")) in ("fresh", "fork")
    forked_result(stoker, "worker", "")


def test_an_exception_gives_the_users_traceback_and_spares_the_replica(stoker):
    deploy_python(stoker, WORD_COUNT)
    replica = stoker.only_replica("word-count")

    error = error_of(stoker.call("word-count", text=7), 500)

    assert "'int' object has no attribute 'split'" in error["message"]
    frames = [line.strip() for line in error["traceback"].splitlines() if line.startswith("  File")]
    assert frames == ['File "/app/app.py", line 5, in word_count']
    assert "split" in stoker.cli("invoke", "word-count", "--data", '{"text": 7}', status=1).stderr
    assert stoker.only_replica("word-count")["id"] == replica["id"]


def test_wrong_arguments_are_the_callers_fault(stoker):
    deploy_python(stoker, WORD_COUNT)

    response = stoker.call("word-count", txet="one")

    assert response.is_client_error
    assert "txet" in response.json()["error"]["message"]


def test_the_sdk_calls_a_deployed_function(stoker):
    deploy_python(stoker, WORD_COUNT)
    script = (
        "import app, stoker;print(app.word_count.remote('a b'), stoker.lookup('word-count').remote(text='a'))"
    )

    output = subprocess.check_output(
        [PYTHON, "-c", script],
        cwd=python_app(WORD_COUNT).parent,
        env={**stoker.cli_environment, "PYTHONPATH": str(REPO / "sdk/python")},
        text=True,
    )

    assert output == "2 1\n"


def test_a_download_that_leaves_threads_does_not_cost_the_snapshot(stoker):
    code = """
        import os, threading, stoker

        @stoker.cls(volumes={"/weights": "downloaded"})
        class Downloader:
            @stoker.enter(snapshot=True)
            def load(self):
                if not os.path.exists("/weights/model"):
                    threading.Thread(target=threading.Event().wait, daemon=True).start()
                    open("/weights/model", "w").close()

            @stoker.method()
            def answer(self):
                return 42
    """
    deploy_python(stoker, code)

    assert forked_result(stoker, "downloader", "answer") == 42
    (template,) = stoker.endpoint("downloader")["templates"]
    assert template["snapshot"]


def test_a_decorator_takes_the_limits_that_the_gateways_errors_name(stoker):
    limits = {"max_queue": 5, "queue_timeout": "20m", "timeout": "30m", "idle_timeout": "40m"}
    app = python_app(WORD_COUNT.replace("function()", f"function(**{limits})"))

    (spec,) = json.loads(stoker.cli("deploy", app, "--dry-run", "--json").stdout)

    assert {name: spec[name] for name in limits} == limits
