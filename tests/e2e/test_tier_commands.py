"""What the commands say of an endpoint's tiers and its parked replicas."""

import json
import re
import signal

import pytest
from test_parking_gpus import deploy_model
from workloads import deploy_server, python_app, release, server_spec, tier_of

from harness.cluster import Cluster
from harness.instance import checked, run_stoker
from harness.waiting import wait_for


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--name", "box", "--simulate-gpus", "2xA100-80GB")


def unusable_tiers(stoker, name):
    return {tier["tier"]: tier["reason"] for tier in stoker.endpoint(name)["tiers"] if not tier["usable"]}


def test_a_dry_run_shows_whether_it_parks():
    def parks(*flags):
        (spec,) = json.loads(run_stoker("deploy", file, "--dry-run", "--json", *flags).stdout)
        return spec["park"]

    file = server_spec("web", gpu=1)

    assert [parks(), parks("--set", "gpu=2"), parks("--set", "park=false")] == [True, False, False]
    refusal = run_stoker("deploy", file, "--dry-run", "--set", "gpu=2", "--set", "park=true", status=2)
    assert "hang with NCCL" in refusal.stderr


def test_a_decorator_can_turn_parking_off():
    app = python_app("""
        import stoker

        @stoker.function()
        def usual(): ...

        @stoker.function(park=False)
        def stops(): ...
    """)

    specs = json.loads(run_stoker("deploy", app, "--dry-run", "--json").stdout)

    assert {spec["name"]: spec["park"] for spec in specs} == {"usual": True, "stops": False}


def test_a_parked_endpoint_is_shown_as_such_everywhere(stoker):
    deploy_server(stoker, "web", gpu=1)
    replica = stoker.only_replica("web")

    assert "tier is parked" in stoker.cli("endpoint", "cool", "web").stdout

    endpoint = stoker.endpoint("web")
    (parked,) = endpoint["replicas"]
    assert (endpoint["state"], endpoint["tier"]) == ("idle", "parked")
    assert (parked["id"], parked["state"], parked["gpus"]) == (replica["id"], "parked", "")
    node = checked(stoker.api("GET", "/v1/nodes/box")).json()
    assert node["parked_memory"] == parked["parked_memory"] > 0
    assert re.search(r"parked in [\d.]+ MiB", stoker.cli("endpoint", "get", "web").stdout)
    assert re.search(r"web +idle +parked +1 +0 +1 ", stoker.cli("endpoint", "list").stdout)
    assert re.search(r"Parked replicas: +1, in [\d.]+ MiB", stoker.cli("node", "get", "box").stdout)
    assert "parked on box" in stoker.cli("why", "web").stdout

    assert tier_of(stoker.call("web")) == "parked"

    assert stoker.only_replica("web")["parked_memory"] is None
    assert re.search(r"ready .* resumed in [\d.]+ m?s", stoker.cli("endpoint", "get", "web").stdout)
    assert checked(stoker.api("GET", "/v1/nodes/box")).json()["parked_replicas"] == 0


def test_why_says_that_a_parked_replica_waits_for_a_gpu(stoker, background):
    deploy_server(stoker, "web", gpu=1)
    stoker.cool("web", "parked")
    deploy_server(stoker, "busy", gpu=2)
    holder = stoker.only_replica("busy")
    held = background(stoker.result, "busy/hold")
    stoker.wait_for_load("busy", in_flight=1, queued=0)

    call = background(stoker.call, "web")

    wait_for(lambda: stoker.endpoint("web")["state"] == "waiting", "the call to wait")
    why = stoker.cli("why", "web").stdout
    assert "parked on box" in why
    assert "GPU" in why
    release(holder)
    held.result()
    assert tier_of(call.result()) == "parked"


def test_why_promises_no_resume_on_a_node_that_is_down(launcher):
    cluster = Cluster(launcher)
    admin = cluster.admin
    agent = cluster.add_agent("far")
    deploy_server(admin, "web")
    admin.cool("web", "parked")
    assert "parked on far, for the next call to resume" in admin.cli("why", "web").stdout

    agent.stop(signal.SIGTERM)
    agent.wait_until(connected=False)

    assert "parked on far (not connected), but cannot resume" in admin.cli("why", "web").stdout


def test_a_failed_parking_shows_its_cause_and_no_exit_code(gpu_launcher):
    _, instance = gpu_launcher.start(gpus=1)
    admin = instance.admin
    deploy_model(admin, "model", "--managed")

    admin.cli("endpoint", "cool", "model", status=1)

    assert re.search(r"park failed\n.*managed memory", admin.cli("endpoint", "get", "model").stdout)


@pytest.mark.parametrize(
    ("fields", "words"), [({"park": False}, "park"), ({"gpu": 2}, "NCCL"), ({"gpu": "1g.10gb"}, "slice")]
)
def test_get_says_why_a_tier_cannot_be_used(stoker, fields, words):
    deploy_server(stoker, "web", **fields)

    reasons = unusable_tiers(stoker, "web")

    assert words in reasons["parked"]
    assert "Python" in reasons["fork"]
    assert "fresh" not in reasons
    text = stoker.cli("endpoint", "get", "web").stdout
    assert re.search(rf"parked +no: {re.escape(reasons['parked'])}", text)
    assert re.search(r"fresh +yes", text)
    assert words in stoker.cli("endpoint", "cool", "web", "--to", "parked", status=1).stderr


def test_why_of_an_unknown_name_covers_both_kinds(stoker):
    deploy_server(stoker, "website")

    assert 'there is no endpoint or job named "nope"' in stoker.cli("why", "nope", status=1).stderr
    assert "did you mean website?" in stoker.cli("why", "websit", status=1).stderr
