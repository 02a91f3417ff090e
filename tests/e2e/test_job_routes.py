"""The API for jobs, and for why work waits, as a script uses it."""

import pytest
from workloads import deploy_server, error_of

from harness.instance import checked

FOREVER = ["sleep", "3600"]


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "1xL4")


@pytest.fixture(scope="module")
def other(instance):
    return instance.add_tenant("other")


@pytest.fixture(autouse=True)
def cancel_what_is_left(stoker, other):
    yield
    for tenant in (other, stoker):
        for job in get(tenant, "/v1/jobs"):
            tenant.api("POST", f"/v1/jobs/{job['id']}/cancel")


def get(tenant, path, **query):
    return checked(tenant.api("GET", path, params=query)).json()


def post_job(tenant, name, command=FOREVER, **fields):
    return tenant.api("POST", "/v1/jobs", json={"kind": "Job", "name": name, "command": command, **fields})


def submit(tenant, name, command=FOREVER, **fields):
    return checked(post_job(tenant, name, command, **fields)).json()


def follow_to_its_end(tenant, job):
    while job["ended"] is None:
        job = get(tenant, f"/v1/jobs/{job['id']}", version=job["version"], wait=10)
    return job


def test_a_job_is_followed_by_its_version_and_an_end_is_final(stoker):
    job = follow_to_its_end(stoker, submit(stoker, "quick", ["true"], gpu=1))

    assert (job["state"], job["exit_code"]) == ("succeeded", 0)
    assert job["runs"][0]["workers"][0]["gpu_text"] == "L4 #0 (simulated)"
    for action in ("cancel", "suspend", "resume"):
        assert "already ended" in error_of(stoker.api("POST", f"/v1/jobs/quick/{action}"), 409)["message"]


def test_a_list_has_the_newest_first_and_can_be_narrowed(stoker):
    submit(stoker, "first", gpu=1)
    submit(stoker, "second", gpu=1)
    submit(stoker, "sweep", gpu=1, array=3)

    assert [job["name"] for job in get(stoker, "/v1/jobs", limit=2)] == ["sweep", "second"]
    assert [job["name"] for job in get(stoker, "/v1/jobs", state="running")] == ["first"]
    assert "state" in error_of(stoker.api("GET", "/v1/jobs?state=done"), 400)["message"]
    assert "limit" in error_of(stoker.api("GET", "/v1/jobs?limit=99999999999"), 400)["message"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sweeep", "did you mean sweep?"),
        ("sweep.1", "has not had its turn"),
        ("sweep.3", "has elements 0 to 2"),
        ("sweep.", "has elements 0 to 2"),
    ],
)
def test_a_job_that_is_not_found_says_why(stoker, name, message):
    submit(stoker, "sweep", array={"count": 3, "parallelism": 1})

    assert get(stoker, "/v1/jobs/sweep.0")["array_index"] == 0
    assert message in error_of(stoker.api("GET", f"/v1/jobs/{name}"), 404)["message"]


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"after": ["prepair"]}, 400, "did you mean prepare?"),
        ({"host_network": True}, 403, "host_network"),
        ({"source": "sha256:" + "0" * 64}, 404, "source"),
        ({"gpu": 2}, 422, "GPU"),
    ],
)
def test_a_refused_job_is_not_kept(stoker, fields, status, message):
    submit(stoker, "prepare")

    assert message in error_of(post_job(stoker, "refused", **fields), status)["message"]
    error_of(stoker.api("GET", "/v1/jobs/refused"), 404)


def test_only_an_administrator_learns_whose_work_is_in_the_way(stoker, other):
    submit(stoker, "secret", gpu=1)
    submit(other, "theirs", gpu=1)
    hidden = checked(other.api("GET", "/v1/why/theirs"))
    assert [(holder["tenant"], holder["name"]) for holder in hidden.json()["holders"]] == [("", "")]
    assert "secret" not in hidden.text

    checked(stoker.api("POST", "/v1/jobs/secret/cancel"))
    submit(stoker, "ours", gpu=1)
    (holder,) = get(stoker, "/v1/why/ours")["holders"]
    assert (holder["tenant"], holder["name"]) == ("other", "theirs")


def test_why_explains_an_endpoint_that_runs_and_one_at_zero(stoker):
    deploy_server(stoker, "web")
    assert stoker.only_replica("web")["node"] in get(stoker, "/v1/why/web")["reason"]

    stoker.cool("web", "fresh")
    assert "at zero" in get(stoker, "/v1/why/web")["reason"]


def test_a_deploy_that_the_quota_can_never_start_is_refused_at_once(other):
    spec = {"kind": "Endpoint", "name": "pinned", "command": FOREVER, "gpu": 1, "min_replicas": 1}

    assert "--quota 1" in error_of(other.api("PUT", "/v1/endpoints/pinned", json=spec), 422)["message"]
