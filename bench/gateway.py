"""Measures the gateway's CPU for a warm call beside nginx's, and the cost of idling and of a long queue.

Both proxies serve the same backend, an nginx deployed as an endpoint, and take turns under the same wrk load.
The nginx proxy and its wrk run in that replica's network namespace, which is the only way to its port.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import isolation
from harness.waiting import WAIT_LIMIT_S, wait_for, wait_until_equal
from setting import describe_machine, positive

# The network namespaces are ours alone.
API_PORT, GATEWAY_PORT, BACKEND_PORT, PEER_PORT = 7700, 7701, 8000, 8001
WAITING_CALLS = 10_000
TARGET_RATIO = 1.25
TARGET_IDLE_MB = 50
TARGET_IDLE_CPU_PERCENT = 1
TARGET_QUEUE_MB = 200

BACKEND = f'server {{ listen {BACKEND_PORT}; location / {{ return 200 "ok"; }} }}'
PEER = f"""
    upstream backend {{ server 127.0.0.1:{BACKEND_PORT}; keepalive 1024; keepalive_requests 1000000000; }}
    server {{
        listen 127.0.0.1:{PEER_PORT};
        location / {{ proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; }}
    }}"""
NEVER_ANSWERS = f"import signal, socket; s = socket.create_server(('', {BACKEND_PORT})); signal.pause()"


def nginx_config(folder: Path, servers: str) -> str:
    """For one process that logs no access."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_paths = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    return f"""
        daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
        events {{ worker_connections 1000; }}
        http {{ access_log off; keepalive_requests 1000000000; {temp_paths} {servers} }}"""


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=10 * WAIT_LIMIT_S)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}: {result.stdout}{result.stderr}")
    return result.stdout


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[int]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as process:
        try:
            yield process.pid
        finally:
            process.send_signal(signal.SIGINT)


def cpu_seconds(pid: int) -> float:
    """User and system time, of all its threads."""
    cells = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(cells[11]) + int(cells[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def is_healthy() -> bool:
    with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", API_PORT)) as api:
        api.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        return api.recv(4096).startswith(b"HTTP/1.1 200")
    return False


@dataclass
class Stoker:
    executable: Path
    folder: Path
    pid: int
    token: str

    def cli(self, *arguments: str | Path) -> str:
        settings = {"STOKER_URL": f"http://127.0.0.1:{API_PORT}", "STOKER_TOKEN": self.token}
        return output_of(self.executable, *arguments, env={**os.environ, **settings})

    def deploy(self, name: str, **fields: Any) -> None:
        spec = self.folder / f"{name}.yaml"
        one_replica = {"port": BACKEND_PORT, "min_replicas": 1, "max_replicas": 1}
        spec.write_text(json.dumps({"kind": "Endpoint", "name": name, **one_replica, **fields}))
        self.cli("deploy", spec)

    def endpoint(self, name: str) -> Any:
        return json.loads(self.cli("endpoint", "get", name, "--json"))


@contextlib.contextmanager
def stoker_up(executable: Path) -> Iterator[Stoker]:
    folder = Path(tempfile.mkdtemp(prefix="gateway-"))
    folder.chmod(0o755)
    ports = ("--listen", f"127.0.0.1:{API_PORT}", "--gateway-listen", f"127.0.0.1:{GATEWAY_PORT}")
    with running(executable, "up", "--data-dir", folder / "data", *ports) as pid:
        wait_for(is_healthy, "stoker up to be healthy")
        yield Stoker(executable, folder, pid, (folder / "data/admin.token").read_text().strip())


@dataclass
class Proxy:
    pid: int
    port: int
    enter: Sequence[str] = ()
    cpu_us: list[float] = field(default_factory=list)
    calls_per_s: list[float] = field(default_factory=list)

    def measure(self, token: str, connections: int, seconds: int) -> None:
        before = cpu_seconds(self.pid)
        report = output_of(
            *self.enter,
            *("wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}s"),
            *("--header", f"Authorization: Bearer {token}", f"http://127.0.0.1:{self.port}/default/backend"),
        )
        used = cpu_seconds(self.pid) - before
        calls = re.search(r"([1-9]\d*) requests in", report)
        if not calls or "Non-2xx" in report or "Socket errors" in report:
            raise RuntimeError(f"calls to port {self.port} failed:\n{report}")
        self.cpu_us.append(used * 1e6 / int(calls[1]))
        self.calls_per_s.append(int(calls[1]) / seconds)


def verdict(value: float, target: float) -> str:
    return f"target {target:g}, {'met' if value <= target else 'MISSED'}"


def measure_idle(stoker: Stoker, seconds: int) -> None:
    before = cpu_seconds(stoker.pid)
    time.sleep(seconds)
    percent = 100 * (cpu_seconds(stoker.pid) - before) / seconds
    memory = resident_mb(stoker.pid)
    print(f"Idle, with one replica: {memory:.1f} MB resident ({verdict(memory, TARGET_IDLE_MB)})")
    print(f"Idle for {seconds} s: {percent:.1f}% of a core ({verdict(percent, TARGET_IDLE_CPU_PERCENT)})")


def measure_queue(stoker: Stoker) -> None:
    stoker.deploy("stuck", command=["python3", "-c", NEVER_ANSWERS])
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    call = f"GET /default/stuck HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {stoker.token}\r\n\r\n"
    before = resident_mb(stoker.pid)
    with contextlib.ExitStack() as callers:
        # The first takes the replica's only slot.
        for _ in range(1 + WAITING_CALLS):
            callers.enter_context(socket.create_connection(("127.0.0.1", GATEWAY_PORT))).sendall(
                call.encode()
            )
        wait_until_equal(lambda: stoker.endpoint("stuck")["queued"], WAITING_CALLS)
        added = resident_mb(stoker.pid) - before
    stoker.cli("endpoint", "delete", "stuck")
    print(f"{WAITING_CALLS:,} waiting calls: {added:.1f} MB more ({verdict(added, TARGET_QUEUE_MB)})")


def measure_calls(stoker: Stoker, loads: Sequence[int], rounds: int, seconds: int) -> None:
    (replica,) = stoker.endpoint("backend")["replicas"]
    enter = ("nsenter", f"--net=/proc/{replica['pid']}/ns/net")
    config = stoker.folder / "peer.conf"
    config.write_text(nginx_config(stoker.folder, PEER))
    with running(*enter, "nginx", "-e", "stderr", "-c", config) as peer:
        wait_for((stoker.folder / "nginx.pid").exists, "nginx to listen")
        print(f"\nMedians of {rounds} rounds of {seconds} s; CPU is user and system time for a call.\n")
        print("| Connections | Stoker us | nginx us | Ratio | Stoker calls/s | nginx calls/s |")
        print("|---|---|---|---|---|---|")
        for connections in loads:
            ours, theirs = Proxy(stoker.pid, GATEWAY_PORT), Proxy(peer, PEER_PORT, enter)
            for proxy in (ours, theirs) * rounds:
                proxy.measure(stoker.token, connections, seconds)
            ratio = statistics.median(a / b for a, b in zip(ours.cpu_us, theirs.cpu_us, strict=True))
            cpu = " | ".join(f"{statistics.median(proxy.cpu_us):.1f}" for proxy in (ours, theirs))
            rates = " | ".join(f"{statistics.median(proxy.calls_per_s):,.0f}" for proxy in (ours, theirs))
            print(f"| {connections} | {cpu} | {ratio:.2f} ({verdict(ratio, TARGET_RATIO)}) | {rates} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=Path, help="the stoker executable")
    parser.add_argument("--connections", type=positive, nargs="+", default=[64, 1], help="wrk's loads")
    parser.add_argument("--rounds", type=positive, default=5, help="turns of each proxy at each load")
    parser.add_argument("--seconds", type=positive, default=3, help="length of a turn")
    parser.add_argument("--idle", type=positive, default=10, help="seconds to watch the idle server")
    arguments = parser.parse_args()
    if not isolation.is_inside():
        isolation.rerun_inside()

    with stoker_up(arguments.executable.resolve()) as stoker:
        start = 'echo "$CONFIG" > /tmp/nginx.conf && exec /usr/sbin/nginx -e stderr -c /tmp/nginx.conf'
        config = {"CONFIG": nginx_config(Path("/tmp"), BACKEND)}
        stoker.deploy(
            "backend", command=["sh", "-c", start], env=config, concurrency=max(arguments.connections)
        )
        measure_idle(stoker, arguments.idle)
        measure_queue(stoker)
        measure_calls(stoker, arguments.connections, arguments.rounds, arguments.seconds)
    nginx = subprocess.run(["nginx", "-v"], capture_output=True, text=True).stderr.split()[-1]
    print(f"\n{describe_machine()}, {nginx}.")


if __name__ == "__main__":
    main()
