"""Checks through a `stoker up` of their own, which has only the chosen GPU and a network of its own."""

from __future__ import annotations

import http.client
import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import enclosure
from checks_driver import require_checkpoints
from rig import CHECKS, MIB, SHOWN_OUTPUT, Failed, Figures, NotRun, Rig, expect

API_PORT, GATEWAY_PORT = 7700, 7701
STOP_LIMIT_S = 20
KEEP_WARM = "1h"


class Stoker:
    """It stops, with its replicas, when the check ends."""

    def __init__(self, rig: Rig) -> None:
        rig.require_workload()
        index = rig.gpu["index"]
        enclosure.enter(rig.folder)
        self._rig = rig
        self._folder = Path(tempfile.mkdtemp(dir=rig.folder))
        self._folder.chmod(0o755)
        data, self._log = self._folder / "data", self._folder / "log"
        findings = json.loads(rig.run_stoker("doctor", "--json", "--data-dir", data, check=False))
        obstacles = [f"{each['name']}: {each['detail']}" for each in findings if each["verdict"] == "bad"]
        if obstacles:
            raise NotRun(f"sandboxes cannot run here ({'; '.join(obstacles)})")
        with self._log.open("w") as log:
            command = [str(rig.stoker), "up", "--data-dir", str(data), "--gpus", str(index)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=rig.stoker_environment()
            )
        rig.cleanups.callback(self._stop)
        self._token = ""
        rig.wait_for(self._is_healthy, "stoker up")
        self._token = (data / "admin.token").read_text().strip()

    def _stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(STOP_LIMIT_S)
        finally:
            self._process.kill()

    def _is_healthy(self) -> bool:
        expect(self._process.poll() is None, f"stoker up ended: {self._log.read_text()[-SHOWN_OUTPUT:]}")
        try:
            return self._request(API_PORT, "GET", "/healthz")[0].status == 200
        except ConnectionError:
            return False

    def _request(self, port: int, method: str, path: str) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=self._rig.limit_s())
        try:
            connection.request(method, path, headers={"Authorization": f"Bearer {self._token}"})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def cli(self, *arguments: object) -> str:
        login = {"STOKER_URL": f"http://127.0.0.1:{API_PORT}", "STOKER_TOKEN": self._token}
        return self._rig.run_stoker(*arguments, env=login)

    def _variables(self) -> dict[str, str]:
        return {"WORKLOAD": self._rig.workload, "MODEL_BYTES": str(self._rig.model_bytes)}

    def deploy_server(self, name: str, gpu: object) -> None:
        spec = self._folder / f"{name}.json"
        runs = {"source": str(CHECKS), "command": ["/usr/bin/python3", "model_server.py"], "gpu": gpu}
        settings = {"env": self._variables(), "keep_warm": KEEP_WARM}
        spec.write_text(json.dumps({"kind": "Endpoint", "name": name, **runs, **settings}))
        self.cli("deploy", spec)

    def deploy_app(self) -> None:
        settings = [f"--set=env.{name}={value}" for name, value in self._variables().items()]
        self.cli("deploy", CHECKS / "model_app.py", f"--set=keep_warm={KEEP_WARM}", *settings)

    def call(self, name: str) -> dict[str, Any]:
        """The answer, with the tier that served it and the seconds that it took."""
        began = time.monotonic()
        response, body = self._request(GATEWAY_PORT, "POST", f"/default/{name}")
        seconds = time.monotonic() - began
        if response.status != 200:
            raise Failed(
                f"{name} answered {response.status} {body!r}: {self.cli('logs', name)[-SHOWN_OUTPUT:]}"
            )
        return {**json.loads(body), "tier": response.getheader("Stoker-Start"), "seconds": seconds}

    def endpoint(self, name: str) -> Any:
        return json.loads(self._request(API_PORT, "GET", f"/v1/endpoints/{name}")[1])

    def cool(self, name: str, tier: str) -> None:
        def is_cool() -> bool:
            return all(replica["state"] == tier for replica in self.endpoint(name)["replicas"])

        self.cli("endpoint", "cool", name, "--to", tier)
        self._rig.wait_for(is_cool, f"{name} to cool to {tier}")

    def expect_tier(self, name: str, answer: dict[str, Any], tier: str) -> None:
        tiers = self.endpoint(name).get("tiers")
        expect(answer["tier"] == tier, f"the call was served from {answer['tier']}, and not {tier}: {tiers}")


def _answer_outside(rig: Rig) -> str:
    worker = rig.worker()
    worker.ask("prepare", rig.model_bytes)
    worker.ask("start")
    digest = str(worker.ask("predict"))
    worker.end()
    return digest


def served_in_a_sandbox(rig: Rig, figures: Figures) -> None:
    stoker = Stoker(rig)
    began = time.monotonic()
    stoker.deploy_server("shared", {"memory": rig.cap, "compute": "50%"})
    figures["deploy_s"] = time.monotonic() - began
    answer = stoker.call("shared")
    figures.update(warm_call_s=stoker.call("shared")["seconds"], sees_mib=answer["total_memory"] // MIB)
    expect(answer["total_memory"] == rig.cap, "the replica does not see its share as the GPU's size")
    expect(answer["digest"] == _answer_outside(rig), "the model answers otherwise than outside a sandbox")


def fork_tier(rig: Rig, figures: Figures) -> None:
    stoker = Stoker(rig)
    stoker.deploy_app()
    first = stoker.call("forked")
    for tier in ("fork", "fresh"):
        stoker.cool("forked", tier)
        answer = stoker.call("forked")
        figures[f"{tier}_s"] = answer["seconds"]
        stoker.expect_tier("forked", answer, tier)
        expect(answer["digest"] == first["digest"], f"the answer has changed after a {tier} start")


def parked_tier(rig: Rig, figures: Figures) -> None:
    require_checkpoints(rig)
    stoker = Stoker(rig)
    stoker.deploy_server("whole", 1)
    first, used = stoker.call("whole"), rig.used_memory()
    began = time.monotonic()
    stoker.cool("whole", "parked")
    figures["park_s"] = time.monotonic() - began
    # A scrub may take the memory for a moment.
    rig.wait_for(lambda: used - rig.used_memory() >= rig.model_bytes, "the GPU's memory to be free")
    answer = stoker.call("whole")
    figures["resume_and_answer_s"] = answer["seconds"]
    stoker.expect_tier("whole", answer, "parked")
    expect(answer["life"] == first["life"], "another process answered")
    expect(answer["digest"] == first["digest"], "the model's answer has changed")
