"""A live cluster, exported as a scenario and replayed."""

import json

import pytest
from workloads import deploy_server

from harness.instance import checked, run_stoker
from harness.jobs import Jobs
from harness.waiting import wait_until_equal


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "6xA100-80GB", "--name", "box")


@pytest.fixture(scope="module")
def other(instance):
    return instance.add_tenant("other")


@pytest.fixture(scope="module")
def live(instance, other):
    """Every GPU is in use, and two jobs wait."""
    admin = instance.admin
    admin.cli("tenant", "set", "default", "--quota", "5")
    admin.cli("tenant", "set", "other", "--quota", "1", "--weight", "2")
    jobs = Jobs(admin)
    jobs.start("train", workers=2, gpu=1, time_limit="1h", env={"API_KEY": "hunter2"})
    jobs.start("slice", gpu={"mig": "3g.40gb"})
    jobs.submit("sweep", gpu=0.25, array={"count": 5, "parallelism": 2})
    wait_until_equal(lambda: jobs.get("sweep")["array"]["running"], 2)
    Jobs(other).start("train", gpu=1)
    deploy_server(admin, "chat", gpu=1, min_replicas=1)
    jobs.submit("next", gpu=2, priority=1)
    jobs.submit("report", after="train")
    yield jobs
    jobs.cancel_all()
    Jobs(other).cancel_all()


def export(live, folder, *flags):
    file = folder / "cluster.yaml"
    file.write_text(live.tenant.cli("sim", "export", *flags).stdout)
    return file


def places(run):
    return [(worker["node"], worker["gpus"]) for worker in run["workers"]]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_an_export_replays_to_the_same_placement(live, other, tmp_path, flags):
    file = export(live, tmp_path, *flags)
    replayed = json.loads(run_stoker("sim", "scenario", file, "--json").stdout)

    running = {name: live.get(name) for name in ("train", "slice", "sweep.0", "sweep.1")}
    for name, job in {**running, "train-2": Jobs(other).get("train")}.items():
        (run,) = replayed["jobs"][name]["runs"]
        assert places(run) == places(job["runs"][0])
        assert run["start"] <= 0
    assert replayed["jobs"]["slice"]["runs"][0]["workers"][0]["slice"]["profile"] == "3g.40gb"
    (replica,) = replayed["endpoints"]["chat"]["runs"]
    (grant,) = live.tenant.only_replica("chat")["allocation"]["gpus"]
    assert places(replica) == [("box", [grant["index"]])]

    assert live.state("next") == "waiting"
    for name in ("next", "report"):
        assert replayed["jobs"][name]["runs"][0]["start"] == replayed["jobs"]["train"]["runs"][0]["end"]


def test_an_export_has_the_policies_and_no_variables(live, tmp_path):
    text = export(live, tmp_path, "--json").read_text()

    tenants = {tenant["name"]: (tenant["quota"], tenant["weight"]) for tenant in json.loads(text)["tenants"]}
    assert tenants == {"default": (5, 1), "other": (1, 2)}
    assert "hunter2" not in text


def test_one_more_node_starts_the_waiting_job_sooner(live, tmp_path):
    command = ("sim", "scenario", export(live, tmp_path), "--add-nodes", "1xbox", "--json")
    result = json.loads(run_stoker(*command).stdout)

    assert list(result["changes"]) == ["next"]
    assert result["changes"]["next"]["start"] == 0
    assert result["changes"]["next"]["sooner_s"] == result["jobs"]["train"]["runs"][0]["end"]
    assert result["jobs"]["next"]["runs"][0]["workers"][0]["node"] == "added-1"


def test_only_an_administrator_may_export(instance, other):
    checked(instance.admin.api("GET", "/v1/scenario"))

    assert other.api("GET", "/v1/scenario").status_code == 403
    assert "administrator" in other.cli("sim", "export", status=1).stderr
