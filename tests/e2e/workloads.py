"""Deploys the tests' programs, and talks to them."""

import json
import os
import shlex
import signal
import socket
import tempfile
import textwrap
from pathlib import Path

from harness.instance import checked, write_spec
from harness.paths import PYTHON
from harness.waiting import WAIT_LIMIT_S

PROGRAMS = Path(__file__).parent / "programs"
# Longer than any test, so that a replica stops only when a test means it to.
KEEP_WARM = "1h"


def server_spec(name, **fields):
    """A spec file for programs/server."""
    defaults = {"source": str(PROGRAMS / "server"), "command": [PYTHON, "server.py"], "keep_warm": KEEP_WARM}
    return write_spec(Path(tempfile.mkdtemp()), name, **{**defaults, **fields})


def deploy_server(tenant, name, **fields):
    tenant.cli("deploy", server_spec(name, **fields))


def python_app(code):
    """An app.py that holds `code`, alone in its folder."""
    app = Path(tempfile.mkdtemp(), "app.py")
    app.write_text(textwrap.dedent(code).lstrip())
    return app


def deploy_python(tenant, code):
    tenant.cli("deploy", python_app(code), "--set", f"keep_warm={KEEP_WARM}")


def run_in(tenant, name, script, succeeds=True):
    """The output of a shell script that a deployed server runs in its sandbox."""
    result = tenant.result(f"{name}/run", script=script)
    assert (result["status_code"] == 0) == succeeds, result
    return result["output"].strip()


def run_python_in(tenant, name, code):
    return run_in(tenant, name, shlex.join([PYTHON, "-c", textwrap.dedent(code)]))


def release(replica):
    """Lets the replica's held calls go on."""
    os.kill(replica["pid"], signal.SIGUSR1)


def tier_of(response):
    return checked(response).headers["Stoker-Start"]


def error_of(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]


def begin_call(tenant, target, body=None):
    """Sends a call on a socket of its own and reads nothing. Without `body`, chunks are to follow."""
    host, port = tenant.gateway_url.removeprefix("http://").split(":")
    payload = "" if body is None else json.dumps(body)
    framing = "Transfer-Encoding: chunked" if body is None else f"Content-Length: {len(payload)}"
    head = [
        f"POST /{tenant.name}/{target} HTTP/1.1",
        f"Host: {host}",
        f"Authorization: Bearer {tenant.token}",
    ]
    connection = socket.create_connection((host, int(port)), WAIT_LIMIT_S)
    connection.sendall("\r\n".join([*head, framing, "", payload]).encode())
    return connection
