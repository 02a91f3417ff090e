"""A server and its agents, on loopback or each on a host of its own.

cluster = Cluster(launcher, separate_hosts=True)
first = cluster.add_agent("first", "--simulate-gpus", "2xL4", "--label", "rack=a")
cluster.admin.cli("node", "list")
"""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.daemon import Daemon
from harness.hosts import THIS_HOST, Bridge, Host
from harness.instance import Instance, Launcher, Tenant, checked
from harness.waiting import wait_for


class Agent(Daemon):
    """A `stoker agent`. Without `name`, the server names it."""

    def __init__(
        self,
        server: Instance,
        name: str | None,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        host: Host = THIS_HOST,
    ) -> None:
        naming = ["--name", name] if name else []
        super().__init__("agent", ["--server", f"http://{server.listen}", *naming, *flags], env, host)
        self.server = server
        self.name = name

    def start(self) -> None:
        """Returns once the server, if that is running, shows it as connected."""
        self.launch()
        self.wait_until_it_says("GPUs")
        if self.server.is_running:
            self.wait_until_it_says("connected to")
            if self.name:
                self.wait_until(connected=True)

    def view(self) -> Any:
        """What the server says of the node, or None."""
        nodes = checked(self.server.admin.api("GET", "/v1/nodes")).json()
        return next((node for node in nodes if node["name"] == self.name), None)

    def wait_until(self, *, connected: bool) -> None:
        wait_for(lambda: (self.view() or {}).get("connected") == connected, f"{self.name}: {connected=}")


class Cluster:
    """Starts a `stoker server` with `flags`, or a `stoker up`. The launcher stops all of it."""

    def __init__(
        self, launcher: Launcher, *flags: str, separate_hosts: bool = False, command: str = "server"
    ) -> None:
        self._launcher = launcher
        self._bridge = Bridge() if separate_hosts else None
        if self._bridge:
            launcher.cleanups.callback(self._bridge.close)
        self.agents: list[Agent] = []
        self.server = launcher.adopt(Instance(flags, command=command, host=self._new_host()))
        self.server.start()

    @property
    def admin(self) -> Tenant:
        return self.server.admin

    def join_token(self) -> str:
        return str(checked(self.admin.api("POST", "/v1/join-tokens")).json()["token"])

    def create_agent(self, name: str | None, *flags: str, env: Mapping[str, str] | None = None) -> Agent:
        """One that has not started, and has no token unless `flags` give it one."""
        self.agents.append(self._launcher.adopt(Agent(self.server, name, flags, env, self._new_host())))
        return self.agents[-1]

    def add_agent(self, name: str | None, *flags: str, env: Mapping[str, str] | None = None) -> Agent:
        agent = self.create_agent(name, "--token", self.join_token(), *flags, env=env)
        agent.start()
        return agent

    def _new_host(self) -> Host:
        return self._bridge.add_host() if self._bridge else THIS_HOST
