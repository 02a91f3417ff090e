"""A real etcd, kube-apiserver and kube-scheduler on loopback, with Node objects and no kubelet."""

import contextlib
import functools
import json
import re
import secrets
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from harness.instance import checked, unused_port
from harness.waiting import wait_for

LIMIT_S = 300
METRICS_INTERVAL_S = 2
METRIC = "scheduler_scheduling_algorithm_duration_seconds"


class Kubernetes:
    def __init__(self, programs: Path, folder: Path, stack: contextlib.ExitStack) -> None:
        self._programs = programs
        self._folder = folder
        self._stack = stack
        self._token = secrets.token_hex()
        self._api_port = unused_port()
        self._api = f"https://127.0.0.1:{self._api_port}"
        self._key = folder / "key.pem"
        self._certificate = folder / "certificate.pem"
        subject = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", str(self._key), "-out", str(self._certificate)]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
        subprocess.run(command, check=True, capture_output=True)
        trust = ssl.create_default_context(cafile=self._certificate)
        self._http = stack.enter_context(httpx.Client(verify=trust, timeout=LIMIT_S))
        self._authorization = {"Authorization": f"Bearer {self._token}"}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._start_api_server()

    def version(self) -> str:
        return str(json.loads(self._get(f"{self._api}/version", self._authorization))["gitVersion"])

    def add_node(self, name: str, milli_cpu: int, mebibytes: int, gpus: int) -> None:
        capacity = {**_amounts(milli_cpu, mebibytes, gpus), "pods": "110"}
        status = {"capacity": capacity, "allocatable": capacity}
        self._create("nodes", {"metadata": {"name": name}, "status": status})

    def add_pod(self, name: str, milli_cpu: int, mebibytes: int, gpus: int) -> None:
        container = {
            "name": "main",
            "image": "none",
            "resources": {"limits": _amounts(milli_cpu, mebibytes, gpus)},
        }
        self._create(
            "namespaces/default/pods", {"metadata": {"name": name}, "spec": {"containers": [container]}}
        )

    def schedule(self, pods: int) -> float:
        """Runs the scheduler until all are bound, and gives its own mean seconds for a decision."""
        port = unused_port()
        self._launch(
            "kube-scheduler",
            *self._serving_flags(port),
            f"--config={self._write_scheduler_config()}",
            "--authorization-always-allow-paths=/metrics",
        )

        def metrics_once_done() -> str | None:
            # Rendering the metrics costs the scheduler time, so they are read seldom.
            time.sleep(METRICS_INTERVAL_S)
            text = self._get(f"https://127.0.0.1:{port}/metrics", {})
            bound = re.search(
                r'^scheduler_schedule_attempts_total{.*result="scheduled"} (\d+)', text, re.MULTILINE
            )
            return text if bound and int(bound[1]) >= pods else None

        text = wait_for(metrics_once_done, "kube-scheduler to bind every pod", LIMIT_S)
        totals = dict(re.findall(rf"^{METRIC}_(sum|count) (\S+)", text, re.MULTILINE))
        return float(totals["sum"]) / float(totals["count"])

    def _start_api_server(self) -> None:
        clients, peers = (f"http://127.0.0.1:{unused_port()}" for _ in range(2))
        self._launch(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        tokens = self._folder / "tokens.csv"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        self._launch(
            "kube-apiserver",
            *self._serving_flags(self._api_port),
            "--advertise-address=127.0.0.1",
            f"--etcd-servers={clients}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer={self._api}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--feature-gates=WatchList=false",
        )
        for path in ("readyz", "api/v1/namespaces/default"):
            wait_for(functools.partial(self._get, f"{self._api}/{path}", self._authorization), path, LIMIT_S)

    def _serving_flags(self, port: int) -> list[str]:
        tls = [f"--tls-cert-file={self._certificate}", f"--tls-private-key-file={self._key}"]
        return ["--bind-address=127.0.0.1", f"--secure-port={port}", *tls]

    def _write_scheduler_config(self) -> Path:
        """Its defaults. They keep bindings slow, so the API server takes little CPU from its decisions."""
        cluster = {"server": self._api, "certificate-authority": str(self._certificate)}
        kubeconfig = {
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": "bench", "user": {"token": self._token}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "current-context": "bench",
        }
        (self._folder / "kubeconfig").write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", **kubeconfig})
        )
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self._folder / "kubeconfig")},
            "leaderElection": {"leaderElect": False},
        }
        path = self._folder / "scheduler.json"
        path.write_text(json.dumps(config))
        return path

    def _launch(self, program: str, *flags: str) -> None:
        with (self._folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen([self._programs / program, *flags], stdout=log, stderr=log)
        self._processes[program] = self._stack.enter_context(process)
        self._stack.callback(process.kill)

    def _get(self, url: str, headers: dict[str, str]) -> str:
        """Empty until it answers."""
        for program, process in self._processes.items():
            if process.poll() is not None:
                raise RuntimeError(
                    f"{program} exited:\n{(self._folder / f'{program}.log').read_text()[-3000:]}"
                )
        try:
            response = self._http.get(url, headers=headers)
        except httpx.TransportError:
            return ""
        return response.text if response.is_success else ""

    def _create(self, path: str, body: dict[str, Any]) -> None:
        checked(self._http.post(f"{self._api}/api/v1/{path}", headers=self._authorization, json=body))


def _amounts(milli_cpu: int, mebibytes: int, gpus: int) -> dict[str, str]:
    return {"cpu": f"{milli_cpu}m", "memory": f"{mebibytes}Mi", "nvidia.com/gpu": str(gpus)}


@contextlib.contextmanager
def kubernetes(programs: Path) -> Iterator[Kubernetes]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        yield Kubernetes(programs, Path(folder), stack)
