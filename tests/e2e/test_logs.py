"""Logs are kept, bounded and followable."""

import signal
import subprocess

import pytest
from workloads import deploy_server

from harness.instance import checked
from harness.paths import EXECUTABLE
from harness.waiting import wait_for

MAX_LINE_BYTES = 8192
FLOOD_LINES = 50_000
FLOOD_LINE_BYTES = 4000


def lines_of(stoker, name, **query):
    return checked(stoker.api("GET", f"/v1/endpoints/{name}/logs", params=query)).json()["lines"]


@pytest.fixture
def follower(stoker):
    """`stoker logs web -f`, once it has shown a line that was printed before it began."""
    deploy_server(stoker, "web")
    stoker.result("web/print", text="before")
    command = [EXECUTABLE, "logs", "web", "-f"]
    with subprocess.Popen(command, env=stoker.cli_environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("before" in line for line in process.stdout)
            yield process
        finally:
            process.kill()


def test_both_streams_are_kept_after_the_replica_has_gone(stoker):
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")["id"]
    stoker.result("web/print", text="out {number}", times=2)
    stoker.result("web/print", text="err {number}", stream="stderr")

    stoker.cool("web", "fresh")

    lines = [line for line in lines_of(stoker, "web") if line["stream"] != "stoker"]
    assert sorted((line["origin"], line["stream"], line["text"]) for line in lines) == [
        (replica, "stderr", "err 0"),
        (replica, "stdout", "out 0"),
        (replica, "stdout", "out 1"),
    ]


def test_following_shows_old_lines_and_then_those_of_a_new_replica(stoker, follower):
    stoker.cool("web", "fresh")
    stoker.result("web/print", text="after")
    assert next(line for line in follower.stdout if "before" in line or "after" in line).count("after")


def test_a_long_line_is_split_and_not_lost(stoker):
    deploy_server(stoker, "web")

    stoker.result("web/print", text="x" * (3 * MAX_LINE_BYTES) + "end")
    stoker.wait_for_log("web", "end")

    pieces = [line["text"] for line in lines_of(stoker, "web") if line["stream"] == "stdout"]
    assert max(map(len, pieces)) <= MAX_LINE_BYTES
    assert "".join(pieces) == "x" * (3 * MAX_LINE_BYTES) + "end"


def test_a_flood_keeps_the_newest_lines_in_bounded_space(instance, stoker):
    deploy_server(stoker, "web")

    stoker.result("web/print", text="line {number} " + "x" * FLOOD_LINE_BYTES, times=FLOOD_LINES)

    last = f"line {FLOOD_LINES - 1} "
    wait_for(lambda: any(last in line["text"] for line in lines_of(stoker, "web", tail=5)), "the last line")
    assert not any(line["text"].startswith("line 0 ") for line in lines_of(stoker, "web", after=0))
    usage = subprocess.run(["du", "-sxb", instance.data_dir], capture_output=True, text=True).stdout
    assert int(usage.split()[0]) < FLOOD_LINES * FLOOD_LINE_BYTES / 2


def test_a_replicas_text_cannot_drive_the_terminal(stoker):
    deploy_server(stoker, "web")
    stoker.result("web/print", text="\x1b[2Jcleared")
    stoker.wait_for_log("web", "cleared")

    assert "\x1b" not in stoker.logs("web")


def test_following_outlasts_a_restart(instance, stoker, follower):
    instance.stop(signal.SIGKILL)
    instance.start()
    stoker.result("web/print", text="afterwards")
    assert any("afterwards" in line for line in follower.stdout)
