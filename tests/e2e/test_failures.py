"""Each common failure gives its cause and the next step, and leaves nothing behind.

A start may take ten minutes and a command here only half of one, so none passes by timing out.
"""

import contextlib
import os
import re
import shutil
import socket
import sqlite3
import subprocess

import pytest
from workloads import deploy_server, error_of, python_app, run_in, server_spec

from harness.instance import run_stoker
from harness.paths import EXECUTABLE, PYTHON
from harness.waiting import WAIT_LIMIT_S, wait_for

NOBODY = 65534


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "2xA100-80GB")


def assert_explains(message, *, cause, next_step):
    assert re.search(cause, message), message
    assert re.search(next_step, message), message


def frames_in(message):
    return re.findall(r'File "(.*?)", line (\d+)', message)


def test_a_failed_import_in_the_image(instance, stoker):
    app = python_app("""
        import stoker

        image = stoker.Image.host()
        with image.imports():
            import absent_library

        @stoker.function(image=image)
        def broken():
            return absent_library.ANSWER
    """)

    message = stoker.cli("deploy", app, status=1).stderr

    assert_explains(message, cause="No module named 'absent_library'", next_step="pip_install")
    assert set(frames_in(message)) == {("/app/app.py", "5")}
    assert "absent_library" in error_of(stoker.call("broken"), 503)["message"]
    instance.wait_for_no_leftovers()


def test_a_failed_import_on_the_users_machine(instance, stoker):
    app = python_app("import absent_library")

    message = stoker.cli("deploy", app, status=1).stderr

    assert_explains(message, cause="No module named 'absent_library'", next_step=r"image\.imports\(\)")
    assert frames_in(message) == [(str(app), "1")]
    instance.wait_for_no_leftovers()


@pytest.mark.parametrize("snapshot", [False, True])
def test_an_exception_while_loading(instance, stoker, snapshot):
    app = python_app(f"""
        import stoker

        @stoker.cls()
        class Broken:
            @stoker.enter(snapshot={snapshot})
            def load(self):
                raise ValueError("the weights are corrupt")

            @stoker.method()
            def predict(self): ...
    """)

    message = stoker.cli("deploy", app, status=1).stderr

    assert "ValueError: the weights are corrupt" in message
    assert set(frames_in(message)) == {("/app/app.py", "7")}
    instance.wait_for_no_leftovers()


@pytest.mark.parametrize(
    ("fields", "cause", "next_step"),
    [
        ({"command": ["pyhton3"]}, "pyhton3.*([Nn]ot found|No such file)", "command"),
        ({"command": [PYTHON, "absent.py"]}, "can't open file '/app/absent.py'", "stoker logs|command"),
        ({"command": ["true"]}, "exited with code 0", "must run an HTTP server"),
        ({"args": ["--port", "9001"], "start_timeout": "3s"}, "listens on port 9001", "PORT"),
    ],
    ids=["not found", "fails", "exits at once", "wrong port"],
)
def test_a_wrong_command(instance, stoker, fields, cause, next_step):
    message = stoker.cli("deploy", server_spec("broken", **fields), status=1).stderr

    assert_explains(message, cause=cause, next_step=next_step)
    assert stoker.endpoint("broken")["state"] == "failed"
    instance.wait_for_no_leftovers()


@pytest.mark.kernel
def test_running_out_of_memory_while_starting(instance, stoker):
    spec = server_spec("greedy", command=[PYTHON, "-c", "b'x' * 2**28"], memory="64Mi")

    message = stoker.cli("deploy", spec, status=1).stderr

    assert_explains(message, cause=r"out of memory[\s\S]*64 ?Mi", next_step="[Rr]aise.*memory")
    instance.wait_for_no_leftovers()


def test_running_out_of_memory_in_a_call(instance, stoker):
    deploy_server(stoker, "greedy", memory="64Mi")

    message = error_of(stoker.call("greedy/allocate", mebibytes=256), 502)["message"]

    assert_explains(message, cause=r"out of memory[\s\S]*64 ?Mi", next_step="[Rr]aise.*memory")
    instance.wait_for_no_leftovers()


def test_a_crash_loop(instance, stoker):
    script = "if test -e /data/broken; then echo the licence has expired; exit 3; fi; exec python3 server.py"
    deploy_server(stoker, "flaky", command=["sh", "-c", script], volumes={"/data": "flaky"})
    run_in(stoker, "flaky", "touch /data/broken")
    stoker.cool("flaky", "fresh")

    def crash_loop_refusal():
        response = stoker.call("flaky")
        return response if error_of(response, 503)["code"] == "crash_loop" else None

    refusal = wait_for(crash_loop_refusal, "a crash loop to be reported")

    assert_explains(refusal.json()["error"]["message"], cause="licence has expired", next_step="stoker logs")
    assert int(refusal.headers["Retry-After"]) >= 1
    endpoint = stoker.endpoint("flaky")
    assert (endpoint["state"], endpoint["exits"][0]["exit"]["code"]) == ("failing", 3)
    instance.wait_for_no_leftovers()


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [("H100", "H100"), (3, "3 GPUs"), ({"memory": "100Gi"}, "100Gi"), ({"min_memory": "90Gi"}, "90Gi")],
)
def test_an_impossible_gpu_request(instance, stoker, gpu, cause):
    message = stoker.cli("deploy", server_spec("greedy", gpu=gpu), status=1).stderr

    # To ask for something else, the user must learn what there is.
    assert_explains(message, cause=cause, next_step="A100-80GB")
    error_of(stoker.api("GET", "/v1/endpoints/greedy"), 404)
    instance.wait_for_no_leftovers()


@pytest.mark.parametrize(
    ("text", "cause", "next_step"),
    [
        (
            "kind: Endpoint\nname: web\ncommand: [a]\nconcurency: 2\n",
            r"web\.yaml:4.*concurency",
            "concurrency",
        ),
        ("kind: Endpoint\nname: web\ncommand: [a]\nmemory: lots\n", r"web\.yaml:4.*memory", r"\d+[MG]i"),
        ("kind: Endpoint\nname: Web_1\ncommand: [a]\n", r"web\.yaml:2.*name", "lower-case"),
        ("kind: Endpoint\nname: web\n", r"web\.yaml", "command"),
        ("kind: Endpoint\nname: web\ncommand: [a\n", r"web\.yaml:\d", "YAML"),
    ],
    ids=["misspelt field", "bad quantity", "bad name", "no command", "bad syntax"],
)
def test_a_malformed_spec(stoker, tmp_path, text, cause, next_step):
    (tmp_path / "web.yaml").write_text(text)

    message = stoker.cli("deploy", tmp_path / "web.yaml", status=2).stderr

    assert_explains(message, cause=cause, next_step=next_step)
    assert stoker.api("GET", "/v1/endpoints").json() == []


@pytest.mark.parametrize("flag", ["--listen", "--gateway-listen"])
def test_a_port_in_use(launcher, flag):
    blocked = launcher.create()
    address = blocked.arguments[blocked.arguments.index(flag) + 1]
    host, port = address.split(":")

    with socket.create_server((host, int(port))):
        message = run_stoker(*blocked.arguments, status=1).stderr

    assert_explains(message, cause=f"{address}.*in use", next_step=flag)
    assert launcher.leftovers() == set()


def test_running_without_root(launcher):
    refused = launcher.create()
    # The checkout may be in a folder that this user cannot enter.
    executable = shutil.copy(EXECUTABLE, refused.folder)
    refused.folder.chmod(0o777)

    result = subprocess.run(
        [executable, *refused.arguments], user=NOBODY, capture_output=True, text=True, timeout=WAIT_LIMIT_S
    )

    assert result.returncode == 1
    assert_explains(result.stderr, cause="root", next_step="sudo")
    assert not refused.data_dir.exists()
    assert launcher.leftovers() == set()


def test_no_server_to_talk_to(launcher):
    absent = launcher.create()

    message = absent.as_tenant("default", "any").cli("endpoint", "list", status=1).stderr

    assert_explains(message, cause=absent.listen, next_step="stoker up")


def test_a_sandbox_that_cannot_be_set_up_fails_the_start(launcher, tmp_path):
    crun = tmp_path / "crun"
    crun.write_text("#!/bin/sh\necho 'cannot load the seccomp filter' >&2\nexit 1\n")
    crun.chmod(0o755)
    instance = launcher.start(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    message = instance.admin.cli("deploy", server_spec("web"), status=1).stderr

    assert_explains(message, cause="cannot load the seccomp filter", next_step="stoker doctor")
    instance.wait_for_no_leftovers()


def test_warm_calls_go_on_while_the_database_cannot_be_written(instance, stoker):
    deploy_server(stoker, "web")
    with contextlib.closing(sqlite3.connect(instance.data_dir / "stoker.db")) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")

        message = stoker.cli("deploy", server_spec("late"), status=1).stderr

        assert_explains(message, cause="database is locked", next_step="tried again")
        assert stoker.call("web").status_code == 200
    wait_for(lambda: stoker.replicas("late", "ready"), "the held deploy to go through")
