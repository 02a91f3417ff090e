"""One cap across a replica's processes, as they start, fork and die."""

import contextlib
import os
import signal
import subprocess

from capped import CONTEXT_MIB, environment, output_of


@contextlib.contextmanager
def running(command, env, **streams):
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_fault_9_a_process_that_is_killed_at_any_moment_leaves_no_lock_and_no_charge(rig, client):
    env = environment(rig.share(mib=64), client.parent)

    for _ in range(40):
        with running([client, "churn"], env) as first, running([client, "churn"], env) as second:
            assert [first.stdout.readline(), second.stdout.readline()] == ["0\n"] * 2

    assert output_of(client, "fill", env=env) == "64"


def test_a_process_that_is_stopped_at_any_moment_holds_up_no_other(rig, client):
    env = environment(rig.share(mib=64), client.parent)

    for _ in range(10):
        with running([client, "churn"], env) as stopped:
            stopped.stdout.readline()
            stopped.send_signal(signal.SIGSTOP)
            os.waitpid(stopped.pid, os.WUNTRACED)

            assert 58 <= int(output_of(client, "fill", env=env)) <= 62


def test_fault_10_hundreds_of_processes_start_at_once_and_get_exactly_the_cap(rig, client):
    env = environment(rig.share(mib=400), client.parent)
    (starts, start), (ends, end) = os.pipe(), os.pipe()
    with contextlib.ExitStack() as stack:
        for descriptor in (starts, start, ends, end):
            stack.callback(os.close, descriptor)
        command = [client, "hold", str(ends)]
        crowd = [
            stack.enter_context(running(command, env, stdin=starts, pass_fds=[ends])) for _ in range(300)
        ]

        os.write(start, bytes(len(crowd)))

        assert sum(int(process.stdout.readline()) for process in crowd) == 400


def test_rows_are_reused_after_more_processes_than_the_ledger_has(rig, client):
    env = environment(rig.share(mib=8), client.parent)

    assert (
        output_of("sh", "-c", f"for n in $(seq 1100); do {client} fill; done", env=env).split()
        == ["8"] * 1100
    )


def test_a_killed_process_is_credited_though_its_child_lives_on(rig):
    share = rig.share(mib=128)
    parent, witness = rig.puppet(share), rig.puppet(share)
    parent("fill_up(), fork_sleeper()")
    assert witness("fill_up()") == 0

    parent.kill()

    assert witness("fill_up()") == 128 - CONTEXT_MIB


def test_a_child_that_comes_and_goes_leaves_its_parents_charge(rig):
    share = rig.share(mib=128, compute=500)
    parent, witness = rig.puppet(share), rig.puppet(share)
    parent("keep_launching(), fill_up()")

    assert parent("[in_child('cuda.spin(1000)') for _ in range(20)]") == [{"status": 3}] * 20
    assert witness("used_mib()") == 128


def test_a_forked_replica_takes_the_share_that_it_is_given_after_the_fork(rig):
    template = rig.puppet(None, started=False)
    assert template("nvml_mib()")[0][0] == 1024

    for mib in (64, 100):
        given = f"os.putenv('STOKER_SHARE', '{rig.share(mib, compute=300)}') or start() or fill_up()"
        assert template(f"in_child({given!r})") == mib - CONTEXT_MIB
