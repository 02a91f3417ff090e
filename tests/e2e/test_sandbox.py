"""What a replica can see and use."""

import os
from pathlib import Path

import pytest
from workloads import deploy_server, error_of, run_in, run_python_in

from harness import cgroups
from harness.footprint import status
from harness.paths import REPO
from harness.waiting import wait_for

pytestmark = pytest.mark.kernel

CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID = 0, 1, 3, 5, 6, 7
ALLOWED_CAPABILITIES = sum(1 << bit for bit in (CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID))
PLANTED_SECRET = "planted-in-the-environment-of-stoker-up"


@pytest.fixture(scope="module")
def instance(module_launcher):
    """Started as a careless shell would: with a secret in its environment, and a stray descriptor."""
    instance = module_launcher.create(env={"AWS_SECRET_ACCESS_KEY": PLANTED_SECRET})
    stray = os.open(instance.folder, os.O_RDONLY)
    instance.start(inherit=[stray])
    os.close(stray)
    return instance


@pytest.fixture(scope="module")
def owner(instance):
    """A tenant whose endpoint `box` the tests share, since they only look at it."""
    owner = instance.add_tenant("owner")
    deploy_server(owner, "box")
    return owner


@pytest.fixture(scope="module")
def pid(owner):
    return owner.only_replica("box")["pid"]


def host_ids(pid, kind):
    inside, outside, count = map(int, Path(f"/proc/{pid}/{kind}_map").read_text().split())
    assert inside == 0
    return range(outside, outside + count)


@pytest.mark.parametrize("namespace", ["user", "pid", "mnt", "ipc", "uts", "net"])
def test_a_replica_has_its_own_namespace(pid, namespace):
    assert os.readlink(f"/proc/{pid}/ns/{namespace}") != os.readlink(f"/proc/self/ns/{namespace}")


def test_a_replica_sees_only_its_own_processes(owner):
    commands = run_in(owner, "box", r"cat /proc/[0-9]*/cmdline | tr '\0' ' '")

    assert "server.py" in commands
    assert "pytest" not in commands
    assert "--data-dir" not in commands


@pytest.mark.parametrize("kind", ["uid", "gid"])
def test_each_tenant_has_its_own_range_of_ids(stoker, pid, kind):
    deploy_server(stoker, "one")
    deploy_server(stoker, "two")

    ours = host_ids(stoker.only_replica("one")["pid"], kind)
    theirs = host_ids(pid, kind)

    assert host_ids(stoker.only_replica("two")["pid"], kind) == ours
    assert min(len(ours), len(theirs), ours.start, theirs.start) >= 65536
    assert ours.stop <= theirs.start or theirs.stop <= ours.start


def test_a_replica_has_few_capabilities_and_can_gain_none(pid):
    fields = status(pid)

    for name in ("CapEff", "CapPrm", "CapBnd", "CapInh", "CapAmb"):
        assert int(fields[name], 16) & ~ALLOWED_CAPABILITIES == 0, name
    assert fields["NoNewPrivs"] == "1"


def test_a_replica_can_change_owner_and_user(owner):
    script = "touch /tmp/f && chown 33:33 /tmp/f && setpriv --reuid 33 --regid 33 --clear-groups id -u"

    assert run_in(owner, "box", script) == "33"


def test_seccomp_refuses_a_call_that_needs_no_capability(owner, pid):
    assert status(pid)["Seccomp"] == "2"
    assert "not permitted" in run_in(owner, "box", "unshare --user true", succeeds=False)


def test_only_the_intended_descriptors_reach_a_replica(pid):
    targets = {int(link.name): os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tcp_sockets = Path(f"/proc/{pid}/net/tcp").read_text().split()

    assert targets.pop(0) == "/dev/null"
    assert targets.pop(1).startswith("pipe:")
    assert targets.pop(2).startswith("pipe:")
    # The rest are the server's own listener and connections.
    assert [t for t in targets.values() if t.removeprefix("socket:[").rstrip("]") not in tcp_sockets] == []


def test_the_hosts_private_files_are_not_there(instance, owner):
    private = [REPO / "Makefile", instance.data_dir, Path("/etc/shadow"), *Path("/home").iterdir()]
    private += [*Path("/etc/ssl/private").glob("*"), *Path("/etc/ssh").glob("*_key")]
    script = f"""
        import os
        print([path for path in {[str(path) for path in private]} if os.access(path, os.R_OK)])
    """

    assert run_python_in(owner, "box", script) == "[]"
    assert run_in(owner, "box", "ls -A /root 2>/dev/null | grep -vx .cache || true") == ""


def test_the_hosts_environment_is_not_there(owner):
    environments = run_in(owner, "box", r"cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n'")

    assert "STOKER_REPLICA=" in environments
    assert PLANTED_SECRET not in environments


def test_the_system_folders_are_read_only_and_tmp_is_private(stoker, owner):
    deploy_server(stoker, "other")

    run_in(owner, "box", "echo hello >/tmp/private-to-box")

    run_in(owner, "box", "touch /usr/bin/planted", succeeds=False)
    run_in(stoker, "other", "test -e /tmp/private-to-box", succeeds=False)
    assert not Path("/tmp/private-to-box").exists()


def test_the_cpu_cap_is_enforced(stoker):
    deploy_server(stoker, "capped", cpu=0.5)
    folder = cgroups.folder_of(stoker.only_replica("capped")["pid"], "cpu")

    def throttled_periods():
        return int(dict(map(str.split, (folder / "cpu.stat").read_text().splitlines()))["nr_throttled"])

    before = throttled_periods()
    run_in(stoker, "capped", "timeout 60 sh -c 'while :; do :; done' >/dev/null 2>&1 &")

    wait_for(lambda: throttled_periods() > before, "the busy loop to be throttled")
    files = ["cpu.max"] if cgroups.is_pure_v2() else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
    assert quota / period == 0.5


def test_the_memory_cap_is_enforced(stoker):
    deploy_server(stoker, "capped", memory="128Mi")

    assert stoker.result("capped/allocate", mebibytes=32)["allocated"] == 32 << 20
    error_of(stoker.call("capped/allocate", mebibytes=256), 502)

    exits = wait_for(lambda: stoker.endpoint("capped")["exits"], "the exit to be recorded")
    assert exits[0]["exit"]["kind"] == "out_of_memory"


def test_shared_memory_may_use_most_of_the_cap(stoker):
    deploy_server(stoker, "capped", memory="256Mi")

    run_in(stoker, "capped", "head -c 160M /dev/zero >/dev/shm/tensor")

    assert run_in(stoker, "capped", "stat -c %s /dev/shm/tensor") == str(160 << 20)


def test_the_process_limit_is_enforced(stoker):
    deploy_server(stoker, "capped")
    limit = cgroups.folder_of(stoker.only_replica("capped")["pid"], "pids") / "pids.max"
    assert limit.read_text().strip().isdigit()
    # Reaching the real limit would take thousands of processes; a lower one shows that this cgroup binds.
    limit.write_text("20")
    script = """
        import _thread, os, time
        try:
            for started in range(100):
                _thread.start_new_thread(time.sleep, (60,))
        except RuntimeError:
            print(started, flush=True)
        os._exit(0)  # Python 3.11 can crash when it finalises under threads that have only just started
    """

    assert 0 < int(run_python_in(stoker, "capped", script)) < 20


def test_stopping_a_replica_ends_the_processes_that_it_detached(stoker):
    deploy_server(stoker, "parent")
    run_in(stoker, "parent", "trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &")
    folder = cgroups.folder_of(stoker.only_replica("parent")["pid"], "pids")
    members = (folder / "cgroup.procs").read_text().split()
    assert len(members) >= 2

    stoker.cool("parent", "fresh")

    wait_for(lambda: not any(Path("/proc", pid).exists() for pid in members), "its processes to end")
    wait_for(lambda: not folder.exists(), "its cgroup to be removed")
