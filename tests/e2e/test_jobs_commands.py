"""`run`, `submit`, `job` and `logs`, as a user at a shell meets them."""

import json
import os
import pty
import signal
import subprocess
import tty

import pytest

from harness.jobs import HOLD, Jobs, job_file
from harness.paths import EXECUTABLE, PYTHON
from harness.waiting import WAIT_LIMIT_S


@pytest.fixture(scope="module")
def instance(module_launcher):
    return module_launcher.start("--simulate-gpus", "2xA100-80GB")


@pytest.fixture
def jobs(stoker):
    jobs = Jobs(stoker)
    yield jobs
    jobs.cancel_all()


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -SEGV $$", 139)])
def test_run_has_the_commands_output_and_exit_code(stoker, ending, status):
    ran = stoker.cli("run", "--", "sh", "-c", f"echo out; echo; echo err >&2; {ending}", status=status)

    assert ran.stdout == "out\n\n"
    assert "err" in ran.stderr.splitlines()


def test_run_passes_every_word_as_it_is(stoker):
    words = ["[a,b]", "", "--gpu", "--", "++", "job", "two words", "--help", "$HOME", "søk"]
    program = "import json, sys; print(json.dumps(sys.argv[1:]))"

    assert json.loads(stoker.cli("run", "--", PYTHON, "-c", program, *words).stdout) == words


def test_run_gives_long_output_whole(stoker):
    assert stoker.cli("run", "--", "seq", "5000").stdout.split("\n") == [*map(str, range(1, 5001)), ""]


def test_run_keeps_a_long_line_in_one_piece(stoker):
    ran = stoker.cli("run", "--", PYTHON, "-c", r"print('x' * 20000 + '\u20ac' * 9000); print('next')")

    assert ran.stdout == "x" * 20000 + "\u20ac" * 9000 + "\nnext\n"


def run_python(stoker, program, *flags, stdout=subprocess.PIPE):
    """The result is in bytes, since text would have its line ends translated."""
    return subprocess.run(
        [EXECUTABLE, "run", *flags, "--", PYTHON, "-c", program],
        env=stoker.cli_environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        timeout=WAIT_LIMIT_S,
        check=True,
    )


@pytest.mark.parametrize(
    "written",
    [
        r"'\r10%\r20%\r\r\n\r\na\r\n\n\tb\u20ac last'",
        r"'x' * 8192 + '\n' + 'y' * 8190 + '\n' + 'z' * 16384",
        r"'a\n' + '\r' * 100 + '\r\n' * 100 + '\r'",
        r"'row\r\n' * 30000",
    ],
)
def test_run_gives_exactly_what_was_written(stoker, written):
    expected = subprocess.check_output([PYTHON, "-X", "utf8", "-c", f"print({written}, end='')"])

    assert run_python(stoker, f"print({written}, end='')").stdout == expected


def test_a_progress_bar_is_redrawn_on_a_terminal(stoker):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        run_python(stoker, r"print('\r10%\r\033[2J20%', end='')", stdout=terminal)
        os.write(theirs, b"$")
        shown = b"".join(iter(lambda: screen.read(1), b"$"))

    assert shown == b"\r10%\r20%\n"


def test_the_log_and_a_gang_have_whole_lines(stoker, jobs):
    ran = run_python(stoker, r"print('\r10%\r20%\r\n\r', end='')", "--workers", "2")

    assert sorted(ran.stdout.split(b"\n")) == [b"", b"[0] 10%", b"[0] 20%", b"[1] 10%", b"[1] 20%"]
    assert sorted(jobs.output("run")) == ["10%", "10%", "20%", "20%"]
    line = json.loads(stoker.cli("logs", "run", "--json").stdout)[0]
    assert list(line) == ["number", "time", "origin", "stream", "text"]


def test_stokers_progress_starts_a_line_of_its_own(stoker):
    ran = run_python(stoker, r"import os; os.write(2, b'\r10%\r20%')")

    assert b"\r10%\r20%\nstoker: " in ran.stderr


def test_a_command_that_does_not_exist_is_named(stoker):
    assert "no-such-program" in stoker.cli("run", "--", "no-such-program", status=127).stderr


def test_runs_flags_fill_in_the_spec(stoker, tmp_path):
    (tmp_path / "hello.sh").write_text('echo "$MODE" >/data/note; cat /data/note')
    flags = ["--gpu", "a100", "--cpu", "0.5", "--memory", "64Mi", "--priority", "7", "--name", "hello"]
    flags += ["--env", "MODE=fast", "--volume", "notes:/data", "--source", tmp_path, "--set", "retries=1"]

    ran = stoker.cli("run", *flags, "--json", "--", "sh", "hello.sh")

    job = json.loads(ran.stdout)
    spec = job["spec"]
    assert (job["name"], job["state"], job["exit_code"]) == ("hello", "succeeded", 0)
    assert (spec["cpu"], spec["memory"], spec["priority"], spec["retries"]) == (0.5, "64Mi", 7, 1)
    assert "simulated" in job["runs"][0]["workers"][0]["gpu_text"]
    assert "fast" in ran.stderr.splitlines()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_run_cancels_its_job_and_leaves_nothing(instance, jobs, number):
    with jobs.command("run", "--", "sh", "-c", f"trap 'echo bye; exit' TERM; {HOLD}") as running:
        assert running.stdout.readline() == "holding\n"
        running.send_signal(number)

        assert running.stdout.read() == "bye\n"
        assert running.wait(WAIT_LIMIT_S) == 128 + number
    assert jobs.state("run") == "cancelled"
    instance.wait_for_no_leftovers()


def test_run_cancels_its_job_when_nobody_reads_the_output(jobs):
    with jobs.command("run", "--", "while echo more; do sleep 0.05; done") as running:
        assert running.stdout.readline() == "more\n"
        running.stdout.close()

        assert running.wait(WAIT_LIMIT_S) == 1
    assert jobs.state("run") == "cancelled"


def test_each_submit_has_an_id_and_the_name_means_the_latest(stoker, jobs):
    file = job_file({"name": "twice", "command": "echo $WORD"})
    ids = []
    for word in ("first", "second"):
        submitted = stoker.cli("submit", file, "--set", f"env.WORD={word}", "--wait", "--json")
        ids += [job["id"] for job in json.loads(submitted.stdout)]

    assert [jobs.output(job) for job in (*ids, "twice")] == [["first"], ["second"], ["second"]]
    listed = json.loads(stoker.cli("job", "list", "--state", "succeeded", "--limit", "2", "--json").stdout)
    assert [job["id"] for job in listed] == ids[::-1]
    assert ids[0] in stoker.cli("job", "list").stdout


def test_waiting_for_a_job_that_fails_gives_the_cause(stoker):
    file = job_file({"name": "broken", "command": r"printf '\033[2Jno data\n' >&2; exit 3"})

    waited = stoker.cli("submit", file, "--wait", status=1).stderr
    shown = stoker.cli("job", "get", "broken").stdout

    for text in (waited, shown):
        assert "code 3" in text
        assert "no data" in text
        assert "\x1b" not in text


def test_following_a_log_ends_with_the_job(jobs):
    jobs.start("followed", f"trap 'echo last' EXIT; {HOLD}")
    with jobs.command("logs", "followed", "-f") as following:
        assert any(line.endswith(" holding\n") for line in following.stdout)
        jobs.release("followed")

        assert " last\n" in following.stdout.read()
        assert following.wait(WAIT_LIMIT_S) == 0


def test_deploy_and_submit_each_take_their_own_kind(stoker):
    server = {"kind": "Endpoint", "name": "web", "command": f"{PYTHON} -m http.server $PORT"}
    mixed = job_file(server, {"name": "once", "command": "true"})

    assert f"stoker deploy {mixed}" in stoker.cli("submit", mixed, "--wait").stderr
    assert stoker.api("GET", "/v1/endpoints/web").status_code == 404
    assert f"stoker submit {mixed}" in stoker.cli("deploy", mixed).stderr
    assert "stoker deploy" in stoker.cli("submit", job_file(server), status=2).stderr
    assert "endpoint" in stoker.cli("run", "--name", "web", "--", "true", status=1).stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"workers": 0}, "workers:"),
        ({"gpu": 9223372036854775807}, "gpu:"),
        ({"memory": "-1Gi"}, "memory:"),
        ({"source": "absent"}, "source:"),
        ({"after": "unheard-of"}, "no job named unheard-of"),
        ({"after": "third"}, "put third first"),
    ],
)
def test_a_file_with_one_bad_job_submits_none(stoker, jobs, fields, message):
    before = jobs.all()
    first, second, third = ({"name": name, "command": "true"} for name in ("first", "second", "third"))

    assert message in stoker.cli("submit", job_file(first, second | fields, third), status=2).stderr
    assert jobs.all() == before


def test_the_api_refuses_a_bad_quantity_by_its_field(stoker):
    refused = stoker.api("POST", "/v1/jobs", json={"kind": "Job", "name": "a", "command": "x", "cpu": 1e30})

    assert refused.status_code == 400
    assert refused.json()["error"]["message"].startswith("cpu:")


def test_tenants_cannot_see_or_touch_each_others_jobs(instance, jobs):
    stranger = instance.add_tenant("stranger")
    secret = jobs.start("secret", gpu=2)

    assert json.loads(stranger.cli("job", "list", "--json").stdout) == []
    for job in ("secret", secret["id"]):
        for command in ("job get", "job cancel", "job suspend", "job resume", "logs", "why"):
            assert stranger.cli(*command.split(), job, status=1).stdout == ""
        spec = {"kind": "Job", "name": "next", "command": "true", "after": job}
        assert stranger.api("POST", "/v1/jobs", json=spec).is_client_error

    Jobs(stranger).submit("blocked", gpu=1)
    why = stranger.cli("why", "blocked", "--json").stdout
    Jobs(stranger).cancel_all()
    assert json.loads(why)["state"] == "waiting"
    assert "secret" not in why
    assert jobs.state("secret") == "running"
