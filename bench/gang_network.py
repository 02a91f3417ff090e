"""Measures TCP between two workers of a gang beside plain TCP between their nodes.

The nodes are real agents in network namespaces that a bridge joins. The same sender and receiver take turns
in the nodes' namespaces and in the workers'. With no limit on the link, this machine's CPUs are the limit.
"""

import argparse
import contextlib
import ctypes
import os
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import isolation
from harness.cluster import Cluster
from harness.hosts import Host
from harness.instance import Launcher
from harness.jobs import Jobs
from setting import describe_machine, positive

TARGET_RATIO = 0.8
CHUNK_BYTES = 1 << 20
CPUS = sorted(os.sched_getaffinity(0))
PINGS = 2000
SECOND_WORKER = "240.83.0.2"


@dataclass(frozen=True)
class Route:
    """From one process's network namespace to an address in another's."""

    sender_pid: int
    receiver_pid: int
    address: str

    @contextlib.contextmanager
    def connection(self) -> Iterator[tuple[socket.socket, socket.socket]]:
        with socket_of(self.receiver_pid) as listener, socket_of(self.sender_pid) as sender:
            listener.bind((self.address, 0))
            listener.listen()
            sender.connect(listener.getsockname())
            with listener.accept()[0] as receiver:
                yield sender, receiver


def socket_of(pid: int) -> socket.socket:
    """A socket keeps the namespace that it was made in, so a thread goes there and is then discarded."""

    def make() -> socket.socket:
        with open(f"/proc/{pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), isolation.CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
        return socket.socket()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


def send_for(sender: socket.socket, seconds: float) -> None:
    os.sched_setaffinity(0, CPUS[:1])
    chunk = b"x" * CHUNK_BYTES
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sender.sendall(chunk)
    sender.shutdown(socket.SHUT_WR)


def receive_all(receiver: socket.socket) -> int:
    os.sched_setaffinity(0, CPUS[-1:])
    buffer = bytearray(CHUNK_BYTES)
    total = 0
    while count := receiver.recv_into(buffer, CHUNK_BYTES, socket.MSG_WAITALL):
        total += count
    return total


def gigabits_per_second(route: Route, seconds: float) -> float:
    """Each end has a CPU of its own. On a shared one, copying would hide the tunnel's cost."""
    with route.connection() as (sender, receiver), ThreadPoolExecutor(2) as threads:
        start = time.perf_counter()
        received = threads.submit(receive_all, receiver)
        threads.submit(send_for, sender, seconds).result()
        return received.result() * 8 / (time.perf_counter() - start) / 1e9


def round_trip_us(route: Route) -> float:
    with route.connection() as (sender, receiver):
        start = time.perf_counter()
        for _ in range(PINGS):
            sender.send(b"?")
            receiver.send(receiver.recv(1))
            sender.recv(1)
        return (time.perf_counter() - start) / PINGS * 1e6


@contextlib.contextmanager
def limited(host: Host, gigabits: int | None) -> Iterator[None]:
    """Holds a host's link to a rate, counting every header of every packet as a real one would."""
    if gigabits is None:
        yield
        return
    shape = ["tbf", "rate", f"{gigabits}gbit", "burst", "2mb", "latency", "10ms"]
    host.run("tc", "qdisc", "add", "dev", "eth0", "root", *shape)
    yield
    host.run("tc", "qdisc", "delete", "dev", "eth0", "root")


def compare(plain: Route, gang: Route, label: str, rounds: int, seconds: float) -> None:
    pairs = [(gigabits_per_second(plain, seconds), gigabits_per_second(gang, seconds)) for _ in range(rounds)]
    ratios = [ours / theirs for theirs, ours in pairs]
    ratio = statistics.median(ratios)
    rates = " | ".join(f"{statistics.median(column):.2f}" for column in zip(*pairs, strict=True))
    verdict = "meets" if ratio >= TARGET_RATIO else "MISSES"
    spread = f"{min(ratios):.0%} to {max(ratios):.0%}"
    print(f"| {label} | {rates} | {ratio:.0%} ({verdict} {TARGET_RATIO:.0%}) | {spread} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=15, help="turns of each route at each rate")
    parser.add_argument("--milliseconds", type=positive, default=500, help="length of a turn")
    parser.add_argument(
        "--gigabits", type=positive, nargs="*", default=[10], help="rates to limit the link to"
    )
    arguments = parser.parse_args()
    if not isolation.is_inside():
        isolation.rerun_inside()

    with Launcher() as launcher:
        cluster = Cluster(launcher, separate_hosts=True)
        agents = {name: cluster.add_agent(name, "--simulate-gpus", "1xL4") for name in ("first", "second")}
        jobs = Jobs(cluster.admin)
        (run,) = jobs.start("pair", workers=2, gpu=1)["runs"]
        sender, receiver = (agents[worker["node"]] for worker in run["workers"])
        first_pid, second_pid = jobs.pids("pair")
        plain = Route(sender.pid, receiver.pid, receiver.host.address)
        gang = Route(first_pid, second_pid, SECOND_WORKER)

        print(
            f"One TCP stream, MTU 1500; medians of {arguments.rounds} turns of {arguments.milliseconds} ms.\n"
        )
        print("| Link | Between nodes, Gbit/s | Between workers, Gbit/s | Ratio | Range |")
        print("|---|---|---|---|---|")
        for gigabits in [*arguments.gigabits, None]:
            with limited(sender.host, gigabits):
                label = f"{gigabits} Gbit/s" if gigabits else "Unlimited"
                compare(plain, gang, label, arguments.rounds, arguments.milliseconds / 1000)
        trips = [(round_trip_us(plain), round_trip_us(gang)) for _ in range(arguments.rounds)]
        theirs, ours = map(statistics.median, zip(*trips, strict=True))
        print(f"\nA round trip takes {theirs:.1f} us between nodes, and {ours:.1f} us between workers.")
    print(f"{describe_machine()}; the nodes are network namespaces on it.")


if __name__ == "__main__":
    main()
