"""Compares Stoker's packing with FGD's and best fit's: on Alibaba's lists, and on workloads made up here.

The made-up ones differ from the lists in their nodes, their sizes of share and what runs out first, so they
show whether the policy is fitted to the lists. Every figure is simulated. `make bench` runs this.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from setting import positive
from simulator import NODE_COLUMNS, POD_COLUMNS, public_trace, simulate, verdict, write_table

POLICIES = ("stoker", "fgd", "best-fit")
# Best fit's and FGD's means over the ten seeds in hkust-adsl/kubernetes-scheduler-simulator at 8f3d641.
PUBLISHED = {
    "default": (92.86, 95.23),
    "cpu050": (93.56, 95.00),
    "cpu100": (93.26, 95.21),
    "cpu250": (91.21, 93.20),
    "gpushare40": (91.44, 93.96),
    "gpushare80": (86.66, 89.08),
    "gpushare100": (84.62, 86.64),
    "gpuspec10": (93.10, 94.66),
    "gpuspec33": (80.40, 87.84),
    "multigpu20": (93.73, 95.53),
    "multigpu30": (94.57, 96.36),
    "multigpu50": (95.62, 97.09),
}
TARGET_DEFAULT_PCT = 95.9
TARGET_MEAN_LEAD = 1.0
BASELINE_TOLERANCE = 0.5
NODES_OF_EACH_KIND = 100
GENERATED_PODS = 1000

Request = tuple[float, float, int, int, str]  # CPUs, GiB, GPUs, thousandths of each, models
NodeKind = tuple[int, int, int, str]  # CPUs, GiB, GPUs, model

LARGE = (112, 2048, 8, "H100")
MEDIUM = (64, 512, 4, "A100")
SMALL = (16, 64, 1, "L4")
LEAN = (96, 192, 4, "L40S")


def sized(draw: random.Random, gpus: float, cpus: float, gibibytes: float, models: str = "") -> Request:
    """CPU and memory are given for a whole GPU, and vary by a half either way."""
    size = max(gpus, 0.25) * draw.choice([0.5, 1, 1.5])
    count = int(gpus) if gpus >= 1 or gpus == 0 else 1
    return cpus * size, gibibytes * size, count, round(1000 * min(gpus, 1)), models


def round_shares(draw: random.Random) -> Request:
    return sized(draw, draw.choice([0.125, 0.25, 0.25, 0.5, 0.5, 0.75, 1, 2]), 10, 64)


def any_shares(draw: random.Random) -> Request:
    return sized(draw, draw.randint(5, 95) / 100, 8, 48)


def training(draw: random.Random) -> Request:
    return sized(draw, draw.choice([0.3, 1, 1, 1, 2, 2, 3, 4, 6, 8]), 9, 128)


def memory_bound(draw: random.Random) -> Request:
    return sized(draw, draw.choice([0.2, 0.4, 0.6, 1, 1, 2]), 6, draw.choice([16, 32, 200]))


def cpu_bound(draw: random.Random) -> Request:
    return sized(draw, draw.choice([0, 0, 0.35, 0.5, 1, 1, 4]), draw.choice([8, 18]), 32)


def choosy(draw: random.Random) -> Request:
    return sized(
        draw, draw.choice([0.3, 0.6, 1, 1]), 8, 32, draw.choice(["", "", "H100", "A100|L40S", "L4|L40S"])
    )


@dataclass(frozen=True)
class Workload:
    name: str
    kinds: tuple[NodeKind, ...]
    request: Callable[[random.Random], Request]

    def write(self, folder: Path) -> tuple[Path, Path]:
        draw = random.Random(self.name)
        nodes = [
            (f"node-{number}", cpus * 1000, gibibytes * 1024, gpus, model)
            for number, (cpus, gibibytes, gpus, model) in enumerate(self.kinds * NODES_OF_EACH_KIND)
        ]
        requests = (self.request(draw) for _ in range(GENERATED_PODS))
        pods = [
            (f"pod-{number}", round(cpus * 1000), round(gibibytes * 1024), count, each, models)
            for number, (cpus, gibibytes, count, each, models) in enumerate(requests)
        ]
        nodes_file = write_table(folder / "nodes.csv", NODE_COLUMNS, nodes)
        return nodes_file, write_table(folder / "pods.csv", POD_COLUMNS, pods)


WORKLOADS = (
    Workload("shares in eighths", (LARGE, MEDIUM, SMALL), round_shares),
    Workload("shares of any size", (MEDIUM, SMALL, LEAN), any_shares),
    Workload("training, with odd sizes", (LARGE, LARGE, MEDIUM), training),
    Workload("short of memory", (LEAN, LEAN, MEDIUM, SMALL), memory_bound),
    Workload("short of CPU", (LARGE, MEDIUM, LEAN), cpu_bound),
    Workload("most insist on a model", (LARGE, MEDIUM, SMALL, LEAN), choosy),
)


def allocations(nodes: Path, pods: Path, seeds: int) -> list[float]:
    """One for each of POLICIES."""
    lists = ("pack", "--nodes", nodes, "--pods", pods)
    return [simulate(*lists, "--seeds", seeds, "--policy", policy)["allocation_pct"] for policy in POLICIES]


def compare_with_published(folder: Path, seeds: int) -> None:
    print("| List | Stoker | FGD, published | Lead | FGD, ours | Best fit, published | Best fit, ours |")
    print("|---|---|---|---|---|---|---|")
    measured = {}
    for name, (best_fit, fgd) in PUBLISHED.items():
        lists = folder / "openb_node_list_gpu_node.csv", folder / f"openb_pod_list_{name}.csv"
        stoker, our_fgd, our_best_fit = measured[name] = allocations(*lists, seeds)
        ours = f"{our_fgd:.2f} | {best_fit:.2f} | {our_best_fit:.2f}"
        print(f"| {name} | {stoker:.2f} | {fgd:.2f} | {stoker - fgd:+.2f} | {ours} |", flush=True)

    leads = [measured[name][0] - fgd for name, (_, fgd) in PUBLISHED.items()]
    mean = statistics.mean(leads)
    stoker, our_fgd, our_best_fit = measured["default"]
    gap = max(abs(our_best_fit - PUBLISHED["default"][0]), abs(our_fgd - PUBLISHED["default"][1]))
    print(f"\nAhead on every list: the least lead is {min(leads):+.2f}, {verdict(min(leads) > 0)}")
    print(f"A mean lead of {TARGET_MEAN_LEAD}: {mean:+.2f}, {verdict(mean >= TARGET_MEAN_LEAD)}")
    print(f"{TARGET_DEFAULT_PCT}% on the default list: {stoker:.2f}, {verdict(stoker >= TARGET_DEFAULT_PCT)}")
    print(f"Baselines within {BASELINE_TOLERANCE} on it: {gap:.2f}, {verdict(gap <= BASELINE_TOLERANCE)}\n")


def compare_on_generated(seeds: int) -> None:
    print("| Generated workload | Stoker | FGD | Best fit | Lead over the better |")
    print("|---|---|---|---|---|")
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            stoker, fgd, best_fit = allocations(*workload.write(Path(folder)), seeds)
        lead = stoker - max(fgd, best_fit)
        print(f"| {workload.name} | {stoker:.2f} | {fgd:.2f} | {best_fit:.2f} | {lead:+.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=positive, default=10, help="orders of arrival to average")
    seeds = parser.parse_args().seeds
    if folder := public_trace("alibaba-v2023"):
        compare_with_published(folder, seeds)
    compare_on_generated(seeds)
    print(f"\nPer cent of the simulated GPUs allocated when demand reaches 100%, over {seeds} seeds.")


if __name__ == "__main__":
    main()
