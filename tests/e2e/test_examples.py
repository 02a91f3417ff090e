"""What a newcomer runs first."""

import contextlib
import json
import os
import re
import signal
import subprocess

from harness.paths import EXAMPLES, REPO
from harness.waiting import WAIT_LIMIT_S, wait_for


@contextlib.contextmanager
def demo(instance):
    """Runs what run.sh runs once it has built, with the data folder and ports of `instance`."""
    settings = {
        "STOKER_DATA_DIR": str(instance.data_dir),
        "STOKER_LISTEN": instance.listen,
        "STOKER_GATEWAY_LISTEN": instance.gateway_listen,
    }
    with instance.log.open("w") as log:
        script = subprocess.Popen(
            [REPO / "scripts/demo.sh"],
            env={**os.environ, **settings},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_for(lambda: "Ctrl-C stops" in instance.log.read_text() or script.poll() is not None, "the demo")
        assert script.poll() is None
        yield instance.log.read_text()
    finally:
        if script.poll() is None:
            # A terminal sends Ctrl-C to the whole process group.
            os.killpg(script.pid, signal.SIGINT)
        status = script.wait(WAIT_LIMIT_S)
    assert status == 0


def test_the_demo_calls_from_zero_and_serves_until_ctrl_c(launcher, tmp_path):
    with demo(launcher.create()) as output:
        invoked, _, advice = output.partition("stoker invoke")[2].partition("Try this next")
        assert re.search(r"^5$", invoked, re.MULTILINE)
        assert re.search(r"fork.*\d ?ms", invoked)
        assert ("simulated" in output) != os.path.exists("/proc/driver/nvidia/version")

        # All but the one that downloads PyTorch, pasted as they are.
        commands = [line for line in advice.splitlines() if line.startswith("    ") and "minilm" not in line]
        pasted = subprocess.run(
            ["sh", "-ec", "\n".join(commands)],
            cwd=REPO,
            env={**os.environ, "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert pasted.returncode == 0, pasted.stderr
        assert "2" in pasted.stdout.splitlines()

    assert launcher.leftovers() == set()


def test_the_http_server_example(launcher):
    stoker = launcher.start().admin

    stoker.cli("deploy", EXAMPLES / "http-server/endpoint.yaml")

    echoed = json.loads(stoker.cli("invoke", "echo", "--data", '{"hello": "world"}').stdout)
    assert json.loads(echoed["body"]) == {"hello": "world"}
