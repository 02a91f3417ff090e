"""A `stoker up` or `stoker server`, driven as a user drives it: by its commands, API and gateway."""

import contextlib
import itertools
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx

from harness.daemon import Daemon
from harness.footprint import footprint
from harness.hosts import THIS_HOST, Host
from harness.paths import EXECUTABLE
from harness.waiting import WAIT_LIMIT_S, wait_for, wait_until_equal

D = TypeVar("D", bound=Daemon)

# The network namespace is ours alone, and these lie below the ports that the kernel hands out.
_ports = itertools.count(17700)


def unused_port() -> int:
    return next(_ports)


@dataclass(frozen=True)
class Tenant:
    """What the holder of one token can do."""

    name: str
    token: str
    api_url: str
    gateway_url: str
    http: httpx.Client

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    @property
    def cli_environment(self) -> dict[str, str]:
        return {**os.environ, "STOKER_URL": self.api_url, "STOKER_TOKEN": self.token}

    def cli(
        self, *arguments: str | Path, status: int = 0, limit_s: float = WAIT_LIMIT_S
    ) -> subprocess.CompletedProcess[str]:
        return run_stoker(*arguments, status=status, limit_s=limit_s, env=self.cli_environment)

    def api(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self.http.request(method, self.api_url + path, headers=self.authorization, **options)

    def url(self, target: str) -> str:
        """The gateway's address for ENDPOINT or ENDPOINT/PATH."""
        return f"{self.gateway_url}/{self.name}/{target}"

    def call(self, target: str, /, **body: Any) -> httpx.Response:
        return self.http.post(self.url(target), headers=self.authorization, json=body)

    def result(self, target: str, /, **body: Any) -> Any:
        return checked(self.call(target, **body)).json()

    def endpoint(self, name: str) -> Any:
        return checked(self.api("GET", f"/v1/endpoints/{name}")).json()

    def replicas(self, name: str, state: str | None = None) -> list[Any]:
        return [replica for replica in self.endpoint(name)["replicas"] if state in (None, replica["state"])]

    def only_replica(self, name: str) -> Any:
        (replica,) = self.replicas(name, "ready")
        return replica

    def cool(self, name: str, tier: str) -> None:
        self.cli("endpoint", "cool", name, "--to", tier)

    def logs(self, name: str) -> str:
        return self.cli("logs", name).stdout

    def wait_for_log(self, name: str, text: str) -> None:
        wait_for(lambda: text in self.logs(name), f"{text!r} in the log of {name}")

    def wait_for_load(self, name: str, *, in_flight: int, queued: int) -> None:
        def load() -> tuple[int, int]:
            endpoint = self.endpoint(name)
            return endpoint["in_flight"], endpoint["queued"]

        wait_until_equal(load, (in_flight, queued))

    def delete_endpoints(self) -> None:
        for endpoint in checked(self.api("GET", "/v1/endpoints")).json():
            checked(self.api("DELETE", f"/v1/endpoints/{endpoint['name']}"))


class Instance(Daemon):
    """A `stoker up` or `stoker server` with a data folder and ports of its own."""

    def __init__(
        self,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        command: str = "up",
        host: Host = THIS_HOST,
    ) -> None:
        self.listen = f"{host.address}:{unused_port()}"
        self.gateway_listen = f"{host.address}:{unused_port()}"
        super().__init__(
            command, ["--listen", self.listen, "--gateway-listen", self.gateway_listen, *flags], env, host
        )
        self._http = httpx.Client(timeout=WAIT_LIMIT_S, limits=httpx.Limits(max_connections=None))
        self._footprint_when_idle: set[str] = set()

    @property
    def admin(self) -> Tenant:
        return self.as_tenant("default", (self.data_dir / "admin.token").read_text().strip())

    def as_tenant(self, name: str, token: str) -> Tenant:
        return Tenant(name, token, f"http://{self.listen}", f"http://{self.gateway_listen}", self._http)

    def add_tenant(self, name: str) -> Tenant:
        checked(self.admin.api("POST", "/v1/tenants", json={"name": name}))
        created = checked(self.admin.api("POST", "/v1/tokens", json={"tenant": name}))
        return self.as_tenant(name, created.json()["token"])

    def start(self, inherit: Sequence[int] = ()) -> None:
        """Returns once it is healthy. `inherit` lists descriptors to leak into it."""
        self.launch(inherit)
        wait_for(self._is_healthy, "the server to be healthy")
        self._footprint_when_idle = self._footprint_when_idle or footprint()

    def _is_healthy(self) -> bool:
        self.check_running()
        try:
            return self._http.get(f"http://{self.listen}/healthz").status_code == 200
        except httpx.TransportError:
            return False

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._http.close()

    def leftovers(self) -> set[str]:
        """What it holds now beyond what it held when it first became healthy."""
        new = footprint() - self._footprint_when_idle
        # The firewall table is the instance's, not a sandbox's, whenever it is made.
        held = {thing for thing in new if not thing.startswith("nft ") and not self._is_itself(thing)}
        return held | {f"folder {folder}" for folder in self.sandbox_folders()}

    def _is_itself(self, thing: str) -> bool:
        return thing.startswith(f"process {self.pid} ")

    def wait_for_no_leftovers(self) -> None:
        wait_until_equal(self.leftovers, set[str]())


class Launcher:
    """Starts instances, and at its end stops them and insists that they left nothing behind."""

    def __init__(self) -> None:
        self.instances: list[Daemon] = []
        self.cleanups = contextlib.ExitStack()
        self._footprint_before = footprint()

    def create(self, *flags: str, env: Mapping[str, str] | None = None) -> Instance:
        return self.adopt(Instance(flags, env))

    def adopt(self, daemon: D) -> D:
        self.instances.append(daemon)
        return daemon

    def start(self, *flags: str, env: Mapping[str, str] | None = None) -> Instance:
        instance = self.create(*flags, env=env)
        instance.start()
        return instance

    def leftovers(self) -> set[str]:
        return footprint() - self._footprint_before

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *_: object) -> None:
        # The last first, so that agents go before their server, and both before their network.
        with self.cleanups:
            for instance in self.instances:
                self.cleanups.callback(instance.close)
        wait_until_equal(self.leftovers, set[str]())


def run_stoker(
    *arguments: str | Path, status: int = 0, limit_s: float = WAIT_LIMIT_S, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs the executable to its end, and insists on its exit status."""
    command = [EXECUTABLE, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=limit_s, **options)
    assert result.returncode == status, f"{arguments} exited with {result.returncode}:\n{result.stderr}"
    return result


def checked(response: httpx.Response) -> httpx.Response:
    assert response.is_success, f"{response.url}: {response.status_code} {response.text}"
    return response


def write_spec(folder: Path, name: str, **fields: Any) -> Path:
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"kind": "Endpoint", "name": name, **fields}))
    return path
