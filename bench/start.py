"""Measures a client's wait for MiniLM's first result from each start tier, and from podman.

The ways of starting take turns, so that the machine's noise falls on all alike, and the machine rests
before each call, because back-to-back starts hide the cost of moving a process between cgroups.
Every answer is checked against the library run directly. `make bench` runs this.
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness import cgroups, isolation, minilm
from harness.instance import Launcher, Tenant, unused_port
from podman_peer import Podman
from setting import describe_machine, positive

CALL_LIMIT_S = 120
LISTEN_LIMIT_S = 30
RECONNECT_INTERVAL_S = 0.005


@dataclass
class Sample:
    ms: float
    embedding: list[float]
    tier: str | None
    phases_ms: dict[str, float]


@dataclass
class Case:
    """One way to start. `endpoint` and `tier` are None for podman."""

    name: str
    endpoint: str | None = None
    tier: str | None = None
    target_ratio: int | None = None
    samples: list[Sample] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(sample.ms for sample in self.samples)

    @property
    def p99_ms(self) -> float:
        """By nearest rank, so of under 100 samples it is the slowest."""
        return sorted(sample.ms for sample in self.samples)[math.ceil(0.99 * len(self.samples)) - 1]


def timed_call(url: str, headers: dict[str, str], start: Callable[[], None] = lambda: None) -> Sample:
    """From before `start` until the whole answer is in, on a new connection."""
    address = urlsplit(url)
    began = time.perf_counter()
    start()
    with contextlib.closing(connect(address.netloc)) as connection:
        connection.request("POST", address.path, json.dumps({"text": minilm.TEXT}).encode(), headers)
        response = connection.getresponse()
        body = response.read()
        ms = (time.perf_counter() - began) * 1000
    if response.status != 200:
        raise RuntimeError(f"{url} answered {response.status}: {body.decode()}")
    phases = re.findall(r"([\w-]+);[^,]*dur=([\d.]+)", response.headers.get("Server-Timing", ""))
    return Sample(ms, json.loads(body), response.headers["Stoker-Start"], {n: float(d) for n, d in phases})


def connect(address: str) -> http.client.HTTPConnection:
    """Podman returns a moment before its container listens."""
    deadline = time.monotonic() + LISTEN_LIMIT_S
    connection = http.client.HTTPConnection(address, timeout=CALL_LIMIT_S)
    while True:
        try:
            connection.connect()
            return connection
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(RECONNECT_INTERVAL_S)


class Bench:
    def __init__(self, stoker: Tenant, idle_s: float) -> None:
        self.stoker = stoker
        self.idle_s = idle_s
        self.expected = minilm.direct_embedding(minilm.TEXT)
        self.threads = math.ceil(stoker.only_replica("minilm")["allocation"]["cpu_cap"] / 1000)
        self.podman_port = unused_port()
        self.podman = Podman(self.podman_port, self.threads)

    def measure(self, case: Case) -> Sample:
        sample = self._call_stoker(case.endpoint, case.tier) if case.endpoint else self._call_podman()
        if sample.tier != case.tier:
            raise RuntimeError(f"{case.name} was served by the {sample.tier} tier")
        if not minilm.is_same_embedding(sample.embedding, self.expected):
            raise RuntimeError(f"{case.name} gave another embedding than the library run directly")
        return sample

    def settle(self) -> None:
        """Stops the replicas, and waits for the templates, whose imports would slow whatever came next."""
        for endpoint in minilm.ENDPOINTS:
            self.stoker.cool(endpoint, "fork")

    def _call_stoker(self, endpoint: str, tier: str | None) -> Sample:
        if tier and tier != "warm":
            self.stoker.cool(endpoint, tier)
        time.sleep(self.idle_s)
        return timed_call(self.stoker.url(f"{endpoint}/embed"), self.stoker.authorization)

    def _call_podman(self) -> Sample:
        time.sleep(self.idle_s)
        try:
            return timed_call(f"http://127.0.0.1:{self.podman_port}/embed", {}, self.podman.start)
        except ConnectionError as error:
            raise RuntimeError(f"podman's container did not answer:\n{self.podman.logs()}") from error
        finally:
            self.podman.stop()


def run_rounds(bench: Bench, rounds: int, repeats: int) -> list[Case]:
    slow = [Case("podman"), Case("fresh", "minilm", "fresh")]
    # A warm call and a parked one need the replica that the case before them started. Cooling to a lower
    # tier stops a parked replica, and `measure` insists on each call's tier.
    fast = [
        Case("fork", "minilm", "fork", target_ratio=40),
        Case("snapshot fork", "minilm-snapshot", "fork", target_ratio=75),
        Case("warm", "minilm-snapshot", "warm"),
        Case("parked (the freeze alone)", "minilm-snapshot", "parked"),
    ]
    # Not recorded: it brings each side's files into the page cache.
    for case in slow + fast:
        bench.measure(case)
        if case in slow:
            bench.settle()
    for number in range(1, rounds + 1):
        for case in slow:
            case.samples.append(bench.measure(case))
            bench.settle()
        for case in fast * repeats:
            case.samples.append(bench.measure(case))
        latest = ", ".join(f"{case.name} {case.samples[-1].ms:.0f}" for case in slow + fast)
        print(f"Round {number} of {rounds}, ms: {latest}", file=sys.stderr)
    return slow + fast


def print_times(cases: list[Case]) -> None:
    podman = cases[0]
    print("| Start | Calls | Median ms | p99 ms | Times faster than podman | Target |")
    print("|---|---|---|---|---|---|")
    for case in cases:
        ratio = podman.median_ms / case.median_ms
        target = ""
        if case.target_ratio:
            target = f"{case.target_ratio}, {'met' if ratio >= case.target_ratio else 'MISSED'}"
        times = f"{case.median_ms:.1f} | {case.p99_ms:.1f}"
        print(f"| {case.name} | {len(case.samples)} | {times} | {ratio:.1f} | {target} |")


def print_phases(cases: list[Case]) -> None:
    print("\nMedian phases in ms, from Server-Timing:")
    for case in cases:
        names = dict.fromkeys(name for sample in case.samples for name in sample.phases_ms)
        medians = {name: statistics.median(s.phases_ms.get(name, 0) for s in case.samples) for name in names}
        if medians:
            print(f"  {case.name}: " + ", ".join(f"{name} {ms:.1f}" for name, ms in medians.items()))


def print_setting(bench: Bench) -> None:
    print("\nMemory that a template holds, with no replica running:")
    for endpoint in minilm.ENDPOINTS:
        (template,) = bench.stoker.endpoint(endpoint)["templates"]
        print(f"  {endpoint}: {template['memory'] / 2**20:.0f} MiB")
    print(
        f"\n{describe_machine()}, cgroup {'v2' if cgroups.is_pure_v2() else 'v1'}, "
        f"Python {platform.python_version()}, {bench.threads} threads on the CPU, "
        f"{bench.idle_s:g} s idle before each call; {bench.podman.version()} on its default bridge."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=10, help="starts by podman and by the fresh tier")
    parser.add_argument("--repeats", type=positive, default=10, help="calls to each fast tier in a round")
    parser.add_argument("--idle", type=float, default=0.5, help="seconds of rest before each call")
    arguments = parser.parse_args()
    if not isolation.is_inside():
        isolation.rerun_inside()

    print(f"Deploying {minilm.APP.name}, which installs PyTorch first", file=sys.stderr)
    # Not a `with` block, which would blame Stoker for podman's bridge. Both end with the namespaces.
    example = minilm.MiniLM(Launcher())
    bench = Bench(example.stoker, arguments.idle)
    bench.settle()
    # The install has left gigabytes to write, which would otherwise go to the disk during the rounds.
    os.sync()
    cases = run_rounds(bench, arguments.rounds, arguments.repeats)
    bench.settle()
    print_times(cases)
    print_phases(cases)
    print_setting(bench)


if __name__ == "__main__":
    main()
