"""Replays Microsoft's training jobs under Stoker, strict FIFO and FIFO with backfill, and checks the targets.

Every figure but the replay's own time is simulated. `make bench` runs this.
"""

import argparse
from typing import Any

from setting import describe_machine, positive
from simulator import public_trace, simulate, verdict

HOUR_S = 3600


def print_policies(policies: dict[str, Any]) -> None:
    print("| Policy | Allocation | Mean wait | p99, 16 GPUs or more | p99, all | Work lost | Fairness |")
    print("|---|---|---|---|---|---|---|")
    for name, policy in policies.items():
        waits = policy["mean_wait_s"], policy["large"]["p99_wait_s"], policy["p99_wait_s"]
        hours = " | ".join(f"{seconds / HOUR_S:.2f} h" for seconds in waits)
        lost = f"{policy['work_lost_pct']:.2f}%"
        print(f"| {name} | {policy['allocation_pct']:.1f}% | {hours} | {lost} | {policy['fairness']:.3f} |")


def print_targets(stoker: Any, fifo: Any) -> None:
    targets = [
        (
            "Mean wait, h",
            stoker["mean_wait_s"] / HOUR_S,
            fifo["mean_wait_s"] / HOUR_S / 3,
            "a third of FIFO's",
        ),
        (
            "p99 wait of 16 GPUs or more, h",
            stoker["large"]["p99_wait_s"] / HOUR_S,
            fifo["large"]["p99_wait_s"] / HOUR_S / 2,
            "half FIFO's",
        ),
        (
            "p99 wait of all, h",
            stoker["p99_wait_s"] / HOUR_S,
            fifo["p99_wait_s"] / HOUR_S * 2,
            "twice FIFO's",
        ),
        ("Work lost, %", stoker["work_lost_pct"], 1.2, "fixed"),
        ("Time to replay, s", stoker["replay_s"], 60, "fixed"),
    ]
    print("\n| Stoker | Measured | At most | |")
    print("|---|---|---|---|")
    for name, measured, most, basis in targets:
        print(f"| {name} | {measured:.2f} | {most:.2f} ({basis}) | {verdict(measured <= most)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=positive, default=160, help="of 8 GPUs each")
    nodes = parser.parse_args().nodes
    if folder := public_trace("microsoft-itp"):
        result = simulate("jobs", "--trace", folder, "--nodes", nodes)
        print_policies(result["policies"])
        print_targets(result["policies"]["stoker"], result["policies"]["fifo"])
        print(
            f"\n{result['jobs']:,} jobs on {nodes} simulated nodes; {describe_machine()}.\n{result['note']}"
        )


if __name__ == "__main__":
    main()
