"""Tenants, tokens and the scheduler's settings, as an administrator changes them."""

import json
import signal

import pytest
from workloads import deploy_server, error_of

from harness.cluster import Cluster
from harness.instance import checked
from harness.waiting import wait_until_equal


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--name", "solo", "--simulate-gpus", "2xA100-80GB", "--pool", "lab")


def as_json(tenant, *arguments):
    return json.loads(tenant.cli(*arguments, "--json").stdout)


def listed(tenant, name, *command):
    return next((row for row in as_json(tenant, *command) if row["name"] == name), None)


def test_a_change_keeps_what_it_does_not_name(stoker):
    flags = ["--quota", "1.5", "--limit", "4", "--weight", "0.5", "--quota", "A100=1", "--limit", "H100=2"]
    stoker.cli("tenant", "create", "kept", *flags, "--host-network")
    policy = {
        "quota": 1.5,
        "limit": 4,
        "weight": 0.5,
        "model_quotas": {"A100": 1},
        "model_limits": {"H100": 2},
        "host_network": True,
    }
    assert listed(stoker, "kept", "tenant", "list").items() >= policy.items()
    assert "1.5 (A100=1)" in stoker.cli("tenant", "list").stdout

    changed = as_json(
        stoker, "tenant", "set", "kept", "--limit", "none", "--limit", "h100=none", "--no-host-network"
    )
    assert changed.items() >= {**policy, "limit": None, "model_limits": {}, "host_network": False}.items()
    stoker.cli("tenant", "delete", "kept")


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        (["--quota", "-1"], "quota:"),
        (["--limit", "99999999999999999999"], "limit:"),
        (["--quota", "A100=lots"], "model_quotas.A100:"),
        (["--weight", "0"], "weight:"),
        (["--weight", "nan"], "weight:"),
        (["--quota", "4", "--limit", "2"], "quota: 4 is above the limit of 2"),
        (["--quota", "A100=2", "--quota", "L4=2", "--limit", "3"], "model_quotas:"),
        (["--quota", "A100-80GB=4", "--limit", "A100=2"], "model_quotas.A100-80GB:"),
        (["--quota", "1", "--quota", "2"], "--quota:"),
    ],
)
def test_a_bad_policy_is_refused_by_its_field(stoker, flags, start):
    assert start in stoker.cli("tenant", "create", "bad", *flags, status=2).stderr
    assert listed(stoker, "bad", "tenant", "list") is None


def test_the_api_takes_natural_amounts_and_no_unknown_field(stoker):
    made = checked(stoker.api("POST", "/v1/tenants", json={"name": "rest", "quota": 0.5, "limit": 1}))
    assert made.json()["quota"] == 0.5
    assert checked(stoker.api("PATCH", "/v1/tenants/rest", json={"limit": None})).json()["limit"] is None
    refusal = error_of(stoker.api("PATCH", "/v1/tenants/rest", json={"qouta": 1}), 400)
    assert "qouta: unknown field; did you mean quota" in refusal["message"]
    checked(stoker.api("DELETE", "/v1/tenants/rest"))


def test_quotas_beyond_the_cluster_get_a_warning(stoker):
    assert "Warning" not in stoker.cli("tenant", "create", "large", "--quota", "2").stderr
    assert (
        "add up to 3 GPUs and the cluster has 2"
        in stoker.cli("tenant", "set", "large", "--quota", "3").stderr
    )
    assert "1 L4 GPUs and the cluster has 0" in stoker.cli("tenant", "set", "large", "--quota", "L4=1").stderr
    stoker.cli("tenant", "delete", "large")


def test_a_tenant_is_deleted_only_when_empty_and_its_user_ids_are_not_reused(stoker, instance):
    def user_of_replica(tenant):
        deploy_server(tenant, "web")
        with open(f"/proc/{tenant.only_replica('web')['pid']}/uid_map") as mapping:
            return mapping.read()

    first = instance.add_tenant("brief")
    first_user = user_of_replica(first)
    refusal = stoker.cli("tenant", "delete", "brief", status=1).stderr
    assert "web" in refusal
    assert "stoker token create --tenant brief" in refusal
    first.delete_endpoints()
    stoker.cli("tenant", "delete", "brief")
    assert first.api("GET", "/v1/info").status_code == 401

    second = instance.add_tenant("brief")
    assert user_of_replica(second) != first_user
    second.delete_endpoints()
    assert "cannot be deleted" in stoker.cli("tenant", "delete", "default", status=1).stderr


def test_a_revoked_token_is_useless_at_once(stoker, instance):
    deploy_server(stoker, "web")
    made = as_json(stoker, "token", "create", "--tenant", "default")
    by_id = instance.as_tenant("default", made["token"])
    by_secret = instance.as_tenant(
        "default", stoker.cli("token", "create", "--tenant", "default").stdout.strip()
    )
    listing = stoker.cli("token", "list").stdout + stoker.cli("token", "list", "--json").stdout
    assert made["id"] in listing
    assert "stk_" not in listing

    for holder, name in ((by_id, made["id"]), (by_secret, by_secret.token)):
        checked(holder.call("web"))
        stoker.cli("token", "revoke", name)
        assert holder.call("web").status_code == 401
        assert holder.api("GET", "/v1/info").status_code == 401
    assert "only administrator" in stoker.cli("token", "revoke", stoker.token, status=1).stderr


def test_only_the_administrator_administers(instance):
    member = instance.add_tenant("member")
    for command in (
        "tenant set member --quota 2",
        "tenant delete member",
        "token list",
        "token revoke 000000000001",
        "node join-token",
        "node get solo",
        "gpu list",
        "gpu set L4 --price 1",
        "pool set lab --mix-tenants",
        "scheduler set --min-run-time 0",
    ):
        assert "administrator" in member.cli(*command.split(), status=1).stderr


def test_lists_show_what_is_allocated(stoker):
    deploy_server(stoker, "web", gpu=0.25)

    allocated = [(gpu["compute_allocated"], gpu["holders"]) for gpu in as_json(stoker, "gpu", "list")]
    assert sorted(allocated) == [(0, []), (250, ["default/web"])]
    assert listed(stoker, "default", "tenant", "list").items() >= {"allocated": 0.25, "waiting": 0}.items()
    assert "A100-80GB (simulated)" in stoker.cli("gpu", "list").stdout
    assert "2xA100-80GB (simulated)" in stoker.cli("node", "list").stdout
    assert "127.0.0.1" in stoker.cli("node", "get", "solo").stdout
    assert listed(stoker, "lab", "pool", "list")["gpus"] == 2


def test_a_limit_holds_a_job_back_until_it_is_raised(stoker, instance, tmp_path):
    def use():
        row = listed(stoker, "capped", "tenant", "list")
        return row["allocated"], row["waiting"]

    capped = instance.add_tenant("capped")
    stoker.cli("tenant", "set", "capped", "--limit", "1")
    for name in ("first", "second"):
        spec = {"kind": "Job", "name": name, "command": ["sleep", "infinity"], "gpu": 1}
        (tmp_path / "job.json").write_text(json.dumps(spec))
        capped.cli("submit", tmp_path / "job.json")
    wait_until_equal(use, (1, 1))
    assert "job" in stoker.cli("tenant", "delete", "capped", status=1).stderr

    stoker.cli("tenant", "set", "capped", "--limit", "none")

    wait_until_equal(use, (2, 0))
    assert sorted(gpu["holders"] for gpu in as_json(stoker, "gpu", "list")) == [
        ["capped/first"],
        ["capped/second"],
    ]
    for name in ("first", "second"):
        capped.cli("job", "cancel", name)
    wait_until_equal(use, (0, 0))
    stoker.cli("tenant", "delete", "capped")


def test_setting_a_pool_that_has_no_node_warns_and_takes_effect(stoker):
    assert "Warning: no node is in the pool lba" in stoker.cli("pool", "set", "lba", "--mix-tenants").stderr
    assert listed(stoker, "lba", "pool", "list")["mix_tenants"]
    assert stoker.cli("pool", "set", "lab", "--strategy", "pack").stderr == ""


def test_bad_settings_are_refused_by_field(stoker):
    for command, words in (
        ("scheduler set --half-life 0", "half_life:"),
        ("scheduler set --topology-labels rack,rack", "topology_labels:"),
        ("scheduler set", "no flag says what to change"),
        ("pool set lab --strategy tight", "strategy:"),
        ("gpu set L4 --price -2", "price:"),
        ("gpu set MI300X --price 2", "speed:"),
        ("gpu set A100 --price 2", "A100-40GB, A100-80GB"),
        ("node join-token --ttl 30d", "ttl:"),
    ):
        assert words in stoker.cli(*command.split(), status=2).stderr


def test_everything_survives_a_crash(launcher):
    server = Cluster(launcher).server
    admin = server.admin
    member, revoked = server.add_tenant("member"), server.add_tenant("revoked")
    server.add_tenant("deleted")
    for command in (
        "tenant set member --quota 2 --limit H100=1",
        "tenant delete deleted",
        f"token revoke {revoked.token}",
        "scheduler set --min-run-time 90s --half-life 2h --topology-labels row,hall",
        "pool set serving --strategy spread --mix-tenants",
        "gpu set h100 --price 3.5",
        "gpu set MI300X --price 2 --speed 5300",
    ):
        admin.cli(*command.split())
    tenants = as_json(admin, "tenant", "list")

    server.stop(signal.SIGKILL)
    server.start()

    assert as_json(admin, "tenant", "list") == tenants
    assert [tenant["name"] for tenant in tenants] == ["default", "member", "revoked"]
    assert [each.api("GET", "/v1/info").status_code for each in (member, revoked)] == [200, 401]
    assert as_json(admin, "scheduler", "get") == {
        "min_run_time": "1m30s",
        "half_life": "2h",
        "topology_labels": ["row", "hall"],
    }
    assert (
        listed(admin, "serving", "pool", "list").items()
        >= {"strategy": "spread", "mix_tenants": True}.items()
    )
    assert listed(admin, "H100-80GB", "gpu", "models").items() >= {"price": 3.5, "speed": 3350}.items()
    assert listed(admin, "MI300X", "gpu", "models")["speed"] == 5300
