"""Spec files, revisions and the endpoint commands."""

import json
import os
import shutil

from workloads import PROGRAMS, deploy_server, error_of, release, run_in, server_spec

from harness.instance import run_stoker
from harness.waiting import wait_until_equal


def test_a_server_runs_in_its_source_with_its_arguments_and_variables(stoker):
    deploy_server(stoker, "web", args=["--port", "$PORT", "x$PORT"], env={"GREETING": "a b"})

    seen = stoker.result("web")

    assert seen["argv"] == ["--port", seen["env"]["PORT"], "x$PORT"]
    assert (seen["folder"], seen["env"]["GREETING"]) == ("/app", "a b")


def test_servers_with_the_same_fixed_port_run_side_by_side(stoker):
    for name in ("one", "two"):
        deploy_server(stoker, name, port=9000, args=["--port", "9000"])

    for name in ("one", "two"):
        assert stoker.result(name)["replica"] == stoker.only_replica(name)["id"]


def test_no_call_arrives_before_ready_path_answers(stoker):
    deploy_server(stoker, "web", ready_path="/ready")
    stoker.cool("web", "fresh")

    assert stoker.result("web")["ready_probes"] >= 3


def test_source_leaves_out_what_is_ignored_or_private(stoker, tmp_path):
    shutil.copy(PROGRAMS / "server/server.py", tmp_path)
    for name in ("kept/data.txt", "out.log", ".env", ".venv/file", ".git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / ".gitignore").write_text("*.log\n")

    deploy_server(stoker, "web", source=str(tmp_path))

    files = run_in(stoker, "web", "find . -type f ! -name .gitignore ! -name '*.pyc' | sort")
    assert files.split() == ["./kept/data.txt", "./server.py"]


def test_unchanged_input_makes_no_revision(stoker):
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")

    deploy_server(stoker, "web")

    assert stoker.endpoint("web")["revision"] == 1
    assert stoker.result("web")["replica"] == replica["id"]


def test_a_redeploy_takes_new_calls_and_lets_old_ones_finish(stoker, background):
    deploy_server(stoker, "web", env={"VERSION": "1"})
    old = stoker.only_replica("web")
    held = background(stoker.result, "web/hold")
    stoker.wait_for_load("web", in_flight=1, queued=0)

    deploy_server(stoker, "web", env={"VERSION": "2"})

    assert stoker.result("web")["env"]["VERSION"] == "2"
    release(old)
    assert held.result()["env"]["VERSION"] == "1"
    wait_until_equal(lambda: [replica["revision"] for replica in stoker.replicas("web")], [2])


def test_a_failed_redeploy_leaves_the_old_revision_serving(stoker):
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")

    stoker.cli("deploy", server_spec("web", command=["false"]), status=1)

    assert stoker.endpoint("web")["revision"] == 1
    assert stoker.result("web")["replica"] == replica["id"]


def test_name_and_set_override_the_file(stoker):
    stoker.cli("deploy", server_spec("web"), "--name", "renamed", "--set", "concurrency=7")

    listed = json.loads(stoker.cli("endpoint", "list", "--json").stdout)
    shown = json.loads(stoker.cli("endpoint", "get", "renamed", "--json").stdout)

    assert [endpoint["name"] for endpoint in listed] == ["renamed"]
    assert shown["spec"]["concurrency"] == 7


def test_a_dry_run_shows_the_defaults_and_needs_no_server():
    (spec,) = json.loads(run_stoker("deploy", server_spec("web"), "--dry-run", "--json").stdout)

    assert (spec["name"], spec["image"], spec["concurrency"], spec["max_replicas"]) == ("web", "host", 1, 10)


def test_invoke_prints_the_result_and_the_tier_apart(stoker):
    deploy_server(stoker, "web")
    stoker.cool("web", "fresh")

    invoked = stoker.cli("invoke", "web", "--data", '{"word": "hello"}')

    assert json.loads(invoked.stdout)["arguments"] == {"word": "hello"}
    assert "fresh" in invoked.stderr


def test_deleting_an_endpoint_leaves_nothing(instance, stoker):
    deploy_server(stoker, "web")

    stoker.cli("endpoint", "delete", "web")

    error_of(stoker.call("web"), 404)
    assert "web" in stoker.cli("endpoint", "get", "web", status=1).stderr
    instance.wait_for_no_leftovers()


def test_a_saved_login_replaces_the_variables(stoker, tmp_path):
    deploy_server(stoker, "web")
    env = {**os.environ, "HOME": str(tmp_path)}

    run_stoker("login", stoker.api_url, input=stoker.token, env=env)

    assert "web" in run_stoker("endpoint", "list", env=env).stdout


def test_doctor_passes_on_a_machine_where_sandboxes_work():
    report = run_stoker("doctor").stdout

    assert "crun" in report
    assert "cgroup" in report
