"""Stand-ins for the machines of a cluster: network namespaces that a bridge joins."""

import itertools
import subprocess
from dataclasses import dataclass
from pathlib import Path

_bridge_numbers = itertools.count(1)


@dataclass(frozen=True)
class Host:
    """Where a program runs, as far as the network goes."""

    address: str
    namespace: Path | None = None  # none: the test's own
    link: str | None = None  # its port on the bridge

    def command(self, *words: str | Path) -> list[str | Path]:
        """The command line that runs `words` there, as the same process."""
        return [*(["nsenter", f"--net={self.namespace}"] if self.namespace else []), *words]

    def run(self, *words: str | Path) -> str:
        return subprocess.check_output(self.command(*words), text=True)

    def unplug(self) -> None:
        """Its packets are lost, and neither side is told."""
        THIS_HOST.run("bridge", "link", "set", "dev", f"{self.link}", "state", "disabled")

    def plug_in(self) -> None:
        THIS_HOST.run("bridge", "link", "set", "dev", f"{self.link}", "state", "forwarding")


THIS_HOST = Host("127.0.0.1")


class Bridge:
    """Joins hosts to each other and to the test, which is their default gateway."""

    def __init__(self) -> None:
        number = next(_bridge_numbers)
        self._name = f"lan{number}"
        self._prefix = f"10.99.{number}"
        self._holders: dict[Host, subprocess.Popen[bytes]] = {}
        self.address = f"{self._prefix}.1"
        # Left to itself a bridge takes its lowest port's MAC address, which changes as hosts are added.
        THIS_HOST.run(
            "ip", "link", "add", self._name, "address", f"02:00:00:00:00:{number:02x}", "type", "bridge"
        )
        THIS_HOST.run("ip", "address", "add", f"{self.address}/24", "dev", self._name)
        THIS_HOST.run("ip", "link", "set", self._name, "up")

    def add_host(self) -> Host:
        # A process holds the namespace, since `ip netns` would leave a mount behind.
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert holder.stdout is not None
        assert holder.stdout.readline(), "cannot make a network namespace"
        number = len(self._holders) + 2
        link = f"{self._name}p{number}"
        host = Host(f"{self._prefix}.{number}", Path(f"/proc/{holder.pid}/ns/net"), link)
        self._holders[host] = holder
        THIS_HOST.run("ip", "link", "add", link, "type", "veth", "peer", "eth0", "netns", str(holder.pid))
        THIS_HOST.run("ip", "link", "set", link, "master", self._name, "up")
        host.run("ip", "link", "set", "lo", "up")
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        host.run("ip", "route", "add", "default", "via", self.address)
        return host

    def close(self) -> None:
        """Insists that no host has a link or a firewall table left."""
        left = []
        for host, holder in self._holders.items():
            THIS_HOST.run("ip", "link", "delete", f"{host.link}")
            left += [line for line in host.run("ip", "-oneline", "link").splitlines() if ": lo:" not in line]
            left += host.run("nft", "list", "tables").splitlines()
            holder.communicate()
        THIS_HOST.run("ip", "link", "delete", self._name)
        assert not left, left
