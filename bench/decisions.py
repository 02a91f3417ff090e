"""Measures the time of a scheduling decision beside the real kube-scheduler's, and what a long queue costs.

Both schedulers place the same one-GPU requests on the same simulated nodes, and for both only the decision is
timed: not the store, and not the binding. The queue is in a real `stoker up`. `make bench` runs this.
"""

import argparse
import contextlib
import http.client
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import isolation
from harness.instance import Instance, Launcher, Tenant, checked
from harness.paths import EXAMPLES
from harness.waiting import wait_for
from kubernetes_peer import kubernetes
from setting import describe_machine, positive
from simulator import NODE_COLUMNS, POD_COLUMNS, simulate, verdict, write_table

REQUESTS = 2000
NODES = 500
MANY_NODES = 5000
NODE = (96_000, 786_432, 8)  # milli-CPU, MiB, GPUs
REQUEST = (8000, 32_768, 1)
SEEDS = 5
TARGET_SPEEDUP = 50
TARGET_GROWTH = 2
TARGET_MEMORY_MB = 500
STARTS = 40
IDLE_S = 0.1
ENDPOINT = "word-count"


def time_kubernetes(programs: Path) -> tuple[float, str]:
    with kubernetes(programs) as cluster:
        for number in range(NODES):
            cluster.add_node(f"node-{number}", *NODE)
        for number in range(REQUESTS):
            cluster.add_pod(f"pod-{number}", *REQUEST)
        return cluster.schedule(REQUESTS), cluster.version()


def time_stoker(nodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        node_rows = ((f"node-{number}", *NODE, "H100") for number in range(nodes))
        pod_rows = ((f"pod-{number}", *REQUEST, 1000, "") for number in range(REQUESTS))
        nodes_file = write_table(Path(folder, "nodes.csv"), NODE_COLUMNS, node_rows)
        pods_file = write_table(Path(folder, "pods.csv"), POD_COLUMNS, pod_rows)
        result = simulate("pack", "--nodes", nodes_file, "--pods", pods_file, "--no-repeat", "--seeds", SEEDS)
    return 1 / float(result["placements_per_second"])


def compare_decisions(programs: Path, rounds: int) -> None:
    samples = []
    version = ""
    for number in range(1, rounds + 1):
        theirs, version = time_kubernetes(programs)
        samples.append((theirs, time_stoker(NODES), time_stoker(MANY_NODES)))
        latest = ", ".join(f"{seconds * 1e6:.1f}" for seconds in samples[-1])
        print(f"Round {number} of {rounds}, µs: {latest}", file=sys.stderr)
    theirs, few, many = map(statistics.median, zip(*samples, strict=True))
    speedup = f"{theirs / few:.0f} times faster | {TARGET_SPEEDUP}, {verdict(theirs / few >= TARGET_SPEEDUP)}"
    growth = f"{many / few:.2f} times as long | {TARGET_GROWTH}, {verdict(many / few <= TARGET_GROWTH)}"
    print(f"| {REQUESTS:,} one-GPU requests | Nodes | Mean decision, µs | Ratio | Target |")
    print("|---|---|---|---|---|")
    print(f"| kube-scheduler {version} | {NODES:,} | {theirs * 1e6:.1f} | | |")
    print(f"| Stoker | {NODES:,} | {few * 1e6:.1f} | {speedup} |")
    print(f"| Stoker | {MANY_NODES:,} | {many * 1e6:.1f} | {growth} |", flush=True)


def submit_jobs(instance: Instance, count: int) -> None:
    """They all need GPUs that `holder` has, and differ in size and priority."""
    headers = instance.admin.authorization
    with contextlib.closing(http.client.HTTPConnection(instance.listen)) as connection:
        for number in range(count):
            needs = {"gpu": 2 + number % 7, "cpu": (1 + number % 10) / 10, "priority": number % 50}
            spec = {"kind": "Job", "name": f"job-{number}", "command": ["true"], **needs}
            connection.request("POST", "/v1/jobs", json.dumps(spec).encode(), headers)
            response = connection.getresponse()
            body = response.read()
            if response.status != 201:
                raise RuntimeError(f"a submit was answered with {response.status}: {body.decode()}")
            if (number + 1) % 10_000 == 0:
                print(f"Submitted {number + 1:,} of {count:,} jobs", file=sys.stderr)


def median_start_ms(stoker: Tenant) -> float:
    samples = []
    for _ in range(STARTS):
        stoker.cool(ENDPOINT, "fork")
        time.sleep(IDLE_S)
        began = time.perf_counter()
        response = checked(stoker.call(ENDPOINT, text="one two"))
        samples.append((time.perf_counter() - began) * 1000)
        if response.headers["Stoker-Start"] != "fork":
            raise RuntimeError(f"the call was served by the {response.headers['Stoker-Start']} tier")
    return statistics.median(samples)


def peak_memory_mb(instance: Instance) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{instance.pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def measure_queue(jobs: int) -> None:
    with Launcher() as launcher:
        instance = launcher.start("--simulate-gpus", "8xH100-80GB")
        stoker = instance.admin
        holder = {"kind": "Job", "name": "holder", "command": ["sleep", "1d"], "gpu": 7, "preemptible": False}
        checked(stoker.api("POST", "/v1/jobs", json={**holder, "grace": "0s"}))
        wait_for(
            lambda: stoker.api("GET", "/v1/jobs/holder").json()["state"] == "running", "the holder to run"
        )
        stoker.cli("deploy", EXAMPLES / "hello/app.py", "--set", "gpu=1")
        empty = median_start_ms(stoker), peak_memory_mb(instance)
        submit_jobs(instance, jobs)
        full = median_start_ms(stoker), peak_memory_mb(instance)
        if (state := stoker.api("GET", "/v1/jobs/job-0").json()["state"]) != "waiting":
            raise RuntimeError(f"the queue's first job is {state}")
    target = f"{TARGET_MEMORY_MB}, {verdict(full[1] <= TARGET_MEMORY_MB)}"
    print("\n| Waiting jobs | An endpoint's start by fork, median ms | Peak memory, MB | Target |")
    print("|---|---|---|---|")
    print(f"| 0 | {empty[0]:.1f} | {empty[1]:.0f} | |")
    print(f"| {jobs:,} | {full[0]:.1f} | {full[1]:.0f} | {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of etcd, kube-apiserver and kube-scheduler")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each scheduler takes")
    parser.add_argument("--jobs", type=positive, default=100_000, help="the length of the queue")
    arguments = parser.parse_args()
    if not isolation.is_inside():
        isolation.rerun_inside()

    compare_decisions(arguments.programs, arguments.rounds)
    measure_queue(arguments.jobs)
    print(f"\n{describe_machine()}. The GPUs are simulated.")


if __name__ == "__main__":
    main()
