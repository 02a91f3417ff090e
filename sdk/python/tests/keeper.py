"""A stand-in for the keeper, which speaks the runner protocol to real runner processes."""

import contextlib
import http.client
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from stoker._runner.native import libc, pidfd_open

SYS_PIDFD_SEND_SIGNAL = 424
SDK = Path(__file__).resolve().parents[1]
EXAMPLES = SDK.parents[1] / "examples"
WAIT_LIMIT_S = 120


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def wait_until(condition):
    deadline = time.monotonic() + WAIT_LIMIT_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


class Runner:
    """One process. Its standard output and error go to one file."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.folder = Path(tempfile.mkdtemp(dir=sandbox.root))
        self.channel, self.far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.channel.settimeout(WAIT_LIMIT_S)
        self.log_file = sandbox.cleanup.enter_context((self.folder / "log").open("ab"))
        sandbox.cleanup.enter_context(self.channel)
        self.process = None

    def boot(self):
        sandbox = self.sandbox
        command = [*sandbox.wrapper, sandbox.python, SDK / "stoker/_runner/boot.py"]
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *command],
            cwd=sandbox.app,
            env=sandbox.env,
            stdin=self.far_end,
            stdout=self.log_file,
            stderr=self.log_file,
        )
        self.far_end.close()
        self.sandbox.cleanup.callback(self.process.wait)
        self.adopt(self.process.pid)
        return self

    def adopt(self, pid):
        self.pid = pid
        self.pidfd = pidfd_open(pid)
        self.sandbox.cleanup.callback(os.close, self.pidfd)
        self.sandbox.cleanup.callback(self.signal, signal.SIGKILL)

    def send(self, kind, descriptors=(), **fields):
        socket.send_fds(self.channel, [json.dumps({"type": kind, **fields}).encode()], descriptors)

    def receive(self):
        packet = self.channel.recv(64 * 1024)
        assert packet, f"the runner is gone:\n{self.log()}"
        return json.loads(packet)

    def expect(self, kind):
        message = self.receive()
        assert message["type"] == kind, f"{message}\n{self.log()}"
        return message

    def log(self):
        return (self.folder / "log").read_text()

    def signal(self, number):
        # Through the pidfd, since the pid of a child that ended may be another process's by now.
        libc.syscall(SYS_PIDFD_SEND_SIGNAL, self.pidfd, int(number), None, 0)

    def wait(self):
        assert select.select([self.pidfd], [], [], WAIT_LIMIT_S)[0], "the runner did not exit"


class Replica(Runner):
    template = None

    def send_serve(self, concurrency=1, env=None):
        self.tmp = self.folder / "tmp"
        self.tmp.mkdir()
        with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
            self.address = listener.getsockname()
            env = {"TMPDIR": str(self.tmp), **(env or {})}
            self.send("serve", [listener.fileno()], concurrency=concurrency, env=env)
        return self

    def serve(self, **options):
        self.phases = self.send_serve(**options).expect("ready")["phases"]
        return self

    def stand_by(self):
        self.send("stand_by")
        self.expect("standing_by")
        return self

    def connect(self):
        connection = http.client.HTTPConnection(*self.address, timeout=WAIT_LIMIT_S)
        self.sandbox.cleanup.callback(connection.close)
        return connection

    def request(self, path="/", body=b"", verb="POST"):
        with contextlib.closing(self.connect()) as connection:
            connection.request(verb, path, body)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def call(self, method="", /, **arguments):
        status, answer = self.request(f"/{method}", json.dumps(arguments))
        assert status == 200, answer
        return answer

    def stop(self):
        """Returns the exit code."""
        self.signal(signal.SIGTERM)
        return self.exit_code()

    def exit_code(self):
        if self.template is None:
            return self.process.wait(WAIT_LIMIT_S)
        exited = self.template.expect("exited")
        assert exited["pid"] == self.pid
        return os.waitstatus_to_exitcode(exited["status"])


class Template(Runner):
    def prepare(self, snapshot=False):
        self.send("prepare", snapshot=snapshot)
        return self.receive()

    def fork(self):
        child = Replica(self.sandbox)
        child.template = self
        self.send("fork", [child.far_end.fileno(), child.log_file.fileno(), child.log_file.fileno()])
        child.far_end.close()
        child.adopt(child.expect("hello")["pid"])
        return child


class Sandbox:
    """What the runners of one revision share. `site` stands for the image's site-packages."""

    def __init__(self, root, entry, *, files=None, site=None, app=None, python=sys.executable, env=None):
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.app = app or self.root / "app"
        self.python = python
        self.wrapper = []
        self.record = self.root / "imports.json"
        self.cleanup = contextlib.ExitStack()
        write_files(self.app, files or {})
        write_files(self.root / "site", site or {})
        (self.root / "tmp").mkdir()
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.root),
            "TMPDIR": str(self.root / "tmp"),
            "PYTHONPATH": str(self.root / "site"),
            # As in a sandbox, where the code is read-only.
            "PYTHONDONTWRITEBYTECODE": "1",
            "STOKER_ENTRY": entry,
            "STOKER_IMPORT_RECORD": str(self.record),
            "OMP_NUM_THREADS": "2",
            **(env or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cleanup.close()

    def replica(self):
        return Replica(self).boot()

    def fresh(self, **options):
        return self.replica().serve(**options)

    def learn(self):
        """Starts a fresh replica, and waits for it to write the record."""
        replica = self.fresh()
        replica.expect("learned")
        return replica

    def unprepared(self):
        return Template(self).boot()

    def template(self, snapshot=False):
        template = self.unprepared()
        template.send("prepare", snapshot=snapshot)
        template.modules = template.expect("prepared")["modules"]
        return template

    def unsafe_reason(self, snapshot=False):
        template = self.unprepared()
        template.send("prepare", snapshot=snapshot)
        return template.expect("unsafe")["reason"]

    def recorded(self):
        return [name for stage in json.loads(self.record.read_text())["imports"] for name in stage["modules"]]
