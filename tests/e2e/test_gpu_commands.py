"""The commands that show, quarantine and release GPUs, on simulated ones."""

import json
import re
import signal

import pytest
from workloads import deploy_server, error_of

from harness.cluster import Cluster
from harness.instance import checked, run_stoker
from harness.jobs import Jobs
from harness.waiting import wait_for, wait_until_equal

OPTED_IN = "{default: {change_mig_mode: true}}"


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--name", "box", "--simulate-gpus", "2xA100-80GB", "--pool", "lab")


@pytest.fixture(autouse=True)
def healthy_afterwards(instance):
    yield
    admin = instance.admin
    for each in as_json(admin, "gpu", "list"):
        admin.cli("gpu", "inject", each["id"], "--fault", "clear")
        if each["quarantine"]:
            admin.cli("gpu", "release", each["id"])
    wait_for(lambda: set(states(admin)) <= {"free", "in_use"}, "the GPUs to be well")


def as_json(tenant, *arguments):
    return json.loads(tenant.cli(*arguments, "--json").stdout)


def gpu(tenant, name):
    return checked(tenant.api("GET", f"/v1/gpus/{name}")).json()


def states(tenant):
    return [each["state"] for each in checked(tenant.api("GET", "/v1/gpus")).json()]


def rows(tenant, *command):
    """The first table that a command prints, with each row as a dict."""
    lines = tenant.cli(*command).stdout.split("\n\n")[0].splitlines()
    heading, *cells = (re.split(r"\s{2,}", line) for line in lines)
    return [dict(zip(heading, row, strict=True)) for row in cells]


def index_of(replica):
    (grant,) = replica["allocation"]["gpus"]
    return grant["index"]


def test_the_list_has_each_gpus_state_and_readings(stoker):
    deploy_server(stoker, "web", gpu=0.25)
    used = index_of(stoker.only_replica("web"))
    wait_for(lambda: gpu(stoker, "box:0")["read_at"], "readings")

    listed = as_json(stoker, "gpu", "list")
    table = rows(stoker, "gpu", "list")

    assert [(each["node"], each["index"], each["simulated"]) for each in listed] == [
        ("box", 0, True),
        ("box", 1, True),
    ]
    assert (listed[used]["state"], listed[1 - used]["state"]) == ("in_use", "free")
    assert listed[used]["memory_allocated"] == listed[used]["memory"] // 4
    assert listed[used]["reading"]["temperature_c"] > 0
    expected = {"MODEL": "A100-80GB (simulated)", "STATE": "in use", "HELD BY": "default/web"}
    assert table[used].items() >= expected.items()
    assert re.fullmatch(r"\d+ C \d+ W", f"{table[used]['TEMP']} {table[used]['POWER']}")


def test_get_shows_holders_slices_and_links(stoker):
    deploy_server(stoker, "small", gpu="3g.40gb")
    replica = stoker.only_replica("small")
    name = f"box:{index_of(replica)}"

    shown = as_json(stoker, "gpu", "get", name)
    text = stoker.cli("gpu", "get", name).stdout

    (use,) = shown["uses"]
    assert (use["tenant"], use["name"], use["id"]) == ("default", "small", replica["id"])
    assert [link["peer"] for link in shown["links"]] == [1 - shown["index"]]
    assert re.search(rf"Slices: +3g.40gb at {use['grant']['slice']['start']}", text)
    assert re.search(r"Parking: +works", text)
    assert re.search(r"Driver: +-", text)
    assert shown["driver"] is None
    for words in (shown["id"], "(simulated)", "1g.10gb", "NVLINKS", replica["id"]):
        assert words in text


def test_a_gpu_has_three_kinds_of_name(stoker):
    uuid = gpu(stoker, "box:1")["id"]

    assert [as_json(stoker, "gpu", "get", name)["index"] for name in (uuid, uuid[:-4])] == [1, 1]


def test_a_quarantine_moves_work_and_lasts_until_the_release(stoker):
    deploy_server(stoker, "web", gpu=1, min_replicas=1)
    bad = index_of(stoker.only_replica("web"))
    name = f"box:{bad}"

    stoker.cli("gpu", "quarantine", name, "--reason", "its fan rattles")

    wait_until_equal(lambda: [index_of(replica) for replica in stoker.replicas("web")], [1 - bad])
    assert gpu(stoker, name)["state"] == "quarantined"
    assert "its fan rattles" in stoker.cli("gpu", "list").stdout
    assert "its fan rattles" in stoker.cli("node", "get", "box").stdout
    assert f"stoker gpu release {name}" in stoker.cli("gpu", "get", name).stdout
    assert rows(stoker, "node", "list")[0].items() >= {"FREE GPUS": "0", "QUARANTINED": "1"}.items()

    released = as_json(stoker, "gpu", "release", name)

    assert (released["state"], released["quarantine"]) == ("free", None)
    deploy_server(stoker, "other", gpu=1)
    assert index_of(stoker.only_replica("other")) == bad


@pytest.mark.parametrize(("flags", "words"), [(("--xid", "79"), "79"), (("--fault", "lost"), "")])
def test_an_injected_hardware_fault_quarantines(stoker, flags, words):
    stoker.cli("gpu", "inject", "box:1", *flags)

    wait_until_equal(lambda: states(stoker), ["free", "quarantined"])
    reason = gpu(stoker, "box:1")["quarantine"]["reason"]
    assert reason
    assert words in reason


def test_a_second_quarantine_changes_nothing_and_gives_one_next_step(instance, stoker):
    stoker.cli("gpu", "inject", "box:1", "--xid", "79")
    first = wait_for(lambda: gpu(stoker, "box:1")["quarantine"], "the quarantine")
    logged = instance.log.read_text().count("an administrator has quarantined")

    said = stoker.cli("gpu", "quarantine", "box:1", "--reason", "again").stdout

    assert gpu(stoker, "box:1")["quarantine"] == first
    assert said.count("stoker gpu release") == 1
    assert instance.log.read_text().count("an administrator has quarantined") == logged


def test_an_applications_fault_is_shown_and_does_not_quarantine(stoker):
    stoker.cli("gpu", "inject", "box:0", "--xid", "31")

    wait_until_equal(lambda: gpu(stoker, "box:0")["reading"]["last_xid"], 31)
    assert re.search(r"Last Xid: +31", stoker.cli("gpu", "get", "box:0").stdout)
    assert states(stoker) == ["free", "free"]


@pytest.mark.parametrize("fault", ["throttle", "saturate"])
def test_a_strained_gpu_says_why_and_is_avoided(stoker, fault):
    stoker.cli("gpu", "inject", "box:0", "--fault", fault)

    wait_until_equal(lambda: states(stoker), ["strained", "free"])
    assert re.fullmatch(r"strained \(.+\)", rows(stoker, "gpu", "list")[0]["STATE"])
    deploy_server(stoker, "web", gpu=1)
    assert index_of(stoker.only_replica("web")) == 1


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("get box:x", 2, "write NODE:INDEX"),
        ("get box:7", 1, "stoker gpu list"),
        ("get nope:0", 1, "stoker gpu list"),
        ("quarantine GPU-", 2, "give more of it"),
        ("release box:0", 1, "not quarantined"),
        ("inject box:0", 2, "either --xid or --fault"),
        ("inject box:0 --xid 79 --fault lost", 2, "either --xid or --fault"),
        ("inject box:0 --xid 0", 2, "xid:"),
        ("inject box:0 --xid many", 2, "xid:"),
        ("inject box:0 --fault xid", 2, "lost, diagnostic, throttle, saturate or clear"),
        ("quarantine box:0 --reason " + "x" * 1001, 2, "reason:"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_is_refused_and_changes_nothing(stoker, command, status, words):
    assert words in stoker.cli("gpu", *command.split(), status=status).stderr
    assert states(stoker) == ["free", "free"]


def test_the_routes_refuse_bad_bodies(stoker):
    for route, body, words in (
        ("quarantine", {"reasn": "x"}, "did you mean reason"),
        ("quarantine", {"reason": "two\nlines"}, "one line"),
        ("inject", {}, "give one of the two"),
        ("inject", {"xid": 79, "fault": "lost"}, "give one of the two"),
    ):
        assert words in error_of(stoker.api("POST", f"/v1/gpus/box:0/{route}", json=body), 400)["message"]


def test_a_tenant_may_do_none_of_it(instance, stoker):
    member = instance.add_tenant("member")

    for command in ("list", "get box:0", "quarantine box:0", "release box:0", "inject box:0 --xid 79"):
        assert "administrator" in member.cli("gpu", *command.split(), status=1).stderr
    assert states(stoker) == ["free", "free"]


def test_a_pool_opts_in_to_changes_of_mig_mode(stoker):
    for flag, expected in (
        ("--change-mig-mode", "true"),
        ("--change-mig-mode=false", "false"),
        ("--change-mig-mode=true", "true"),
        ("--no-change-mig-mode", "false"),
    ):
        assert stoker.cli("pool", "set", "lab", flag).stderr == ""
        assert [row["CHANGE MIG MODE"] for row in rows(stoker, "pool", "list")] == [expected]
    stoker.cli("pool", "set", "lab", "--change-mig-mode=perhaps", status=2)


def test_an_export_leaves_out_quarantined_gpus_and_parked_replicas(stoker, tmp_path):
    stoker.cli("gpu", "quarantine", "box:0")
    deploy_server(stoker, "web", gpu=1)
    stoker.cool("web", "parked")
    jobs = Jobs(stoker)
    jobs.start("first", gpu=1)
    jobs.submit("second", gpu=1)
    file = tmp_path / "cluster.yaml"
    file.write_text(stoker.cli("sim", "export").stdout)
    jobs.cancel_all()

    replayed = json.loads(run_stoker("sim", "scenario", file, "--json").stdout)

    assert replayed["jobs"]["first"]["runs"][0]["workers"][0]["gpus"] == [1]
    assert replayed["jobs"]["second"]["state"] == "waiting"
    assert replayed["endpoints"]["web"]["runs"] == []


def test_a_node_that_is_down_has_no_current_figures(launcher):
    cluster = Cluster(launcher)
    admin = cluster.admin
    agent = cluster.add_agent("far", "--simulate-gpus", "1xL4")
    wait_for(lambda: gpu(admin, "far:0")["reading"]["temperature_c"], "readings")

    agent.stop(signal.SIGTERM)

    wait_until_equal(lambda: states(admin), ["node_down"])
    reading = gpu(admin, "far:0")["reading"]
    assert [name for name, value in reading.items() if value is not None] == ["uuid"]
    (row,) = rows(admin, "gpu", "list")
    assert [row[name] for name in ("STATE", "BUSY", "TEMP", "POWER")] == ["node down", "-", "-", "-"]
    assert "far" in admin.cli("gpu", "inject", "far:0", "--xid", "79", status=1).stderr


def test_a_quarantine_outlasts_a_crash_and_the_gpu_itself(launcher):
    cluster = Cluster(launcher)
    admin = cluster.admin
    agent = cluster.add_agent("far", "--simulate-gpus", "2xL4")
    uuid = as_json(admin, "gpu", "quarantine", "far:1", "--reason", "sent for repair")["id"]
    agent.stop()
    cluster.server.stop(signal.SIGKILL)
    cluster.server.start()
    agent.arguments[agent.arguments.index("2xL4")] = "1xL4"
    agent.start()

    _, missing = as_json(admin, "gpu", "list")

    assert missing.items() >= {"id": uuid, "node": "far", "index": None, "state": "quarantined"}.items()
    assert f"{uuid}, which far no longer has, is quarantined" in admin.cli("gpu", "list").stdout
    assert f"stoker gpu release {uuid}" in admin.cli("gpu", "get", uuid).stdout
    assert "no longer has it" in admin.cli("gpu", "release", uuid).stdout
    assert states(admin) == ["free"]


def test_a_gpu_that_is_not_simulated_takes_no_injected_fault(gpu_launcher):
    _, instance = gpu_launcher.start("--name", "real", driver="580.95.05")
    admin = instance.admin

    assert "only into simulated GPUs" in admin.cli("gpu", "inject", "real:0", "--xid", "79", status=1).stderr

    text = admin.cli("gpu", "get", "real:0").stdout
    assert re.search(r"Driver: +580.95.05", text)
    assert "simulated" not in text
    assert states(admin) == ["free"]


def test_the_list_and_an_export_say_which_gpus_are_in_mig_mode(gpu_launcher, tmp_path):
    _, instance = gpu_launcher.start("--name", "real", gpus=2, mig=[0], memory_mib=None)
    admin = instance.admin
    assert [row["MODEL"] for row in rows(admin, "gpu", "list")] == ["A100-80GB (MIG)", "A100-80GB"]
    jobs = Jobs(admin)
    jobs.start("first", gpu=1)
    jobs.submit("second", gpu=1)
    file = tmp_path / "cluster.yaml"
    file.write_text(admin.cli("sim", "export").stdout)
    jobs.cancel_all()

    def state_of_second():
        return json.loads(run_stoker("sim", "scenario", file, "--json").stdout)["jobs"]["second"]["state"]

    assert state_of_second() == "waiting"
    file.write_text(file.read_text().replace("settings:", f"settings:\n  pools: {OPTED_IN}"))
    assert state_of_second() == "running"
