"""Checks Stoker on this machine's GPU, and changes no setting. Run it with the Python that has PyTorch."""

from __future__ import annotations

import argparse
import functools
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import checks_driver
import checks_sandbox
import checks_shim
from gpu_workloads import ALLOCATORS
from rig import BUNDLE, Failed, Figures, Missed, NotRun, Rig

# With the time that the last check may take to end, this is under eight minutes.
RUN_LIMIT_S = 440
LONGEST_SHOWN_FIGURE = 200
TORCH_PROBE = "import torch; print(torch.__version__); assert torch.cuda.is_available(), 'it finds no CUDA'"

Check = Callable[[Rig, Figures], None]


def _named(*checks: Check) -> dict[str, Check]:
    return {check.__name__: check for check in checks}


# Those with sandboxes come last, since this process stays in the namespaces that they need.
CHECKS: dict[str, Check] = {
    **_named(checks_driver.discovery, checks_driver.telemetry, checks_driver.process_list),
    **_named(checks_driver.diagnostic, checks_driver.scrub, checks_shim.resolver),
    **{
        f"memory_cap_{allocator}{'_in_graphs' if in_graph else ''}": functools.partial(
            checks_shim.memory_cap, allocator=allocator, in_graph=in_graph
        )
        for in_graph in (False, True)
        for allocator in ALLOCATORS
    },
    **_named(checks_shim.two_shares, checks_shim.shim_overhead, checks_driver.park_and_resume),
    **_named(checks_driver.park_and_resume_under_the_shim, checks_driver.resume_on_another_gpu),
    **_named(checks_sandbox.served_in_a_sandbox, checks_sandbox.fork_tier, checks_sandbox.parked_tier),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", type=int, metavar="INDEX", help="an idle GPU; by default the first")
    parser.add_argument("--other-gpu", type=int, metavar="INDEX", help="a second one, to resume a process on")
    parser.add_argument(
        "--workload", choices=["torch", "driver"], default="torch", help="driver needs no PyTorch"
    )
    parser.add_argument("--only", nargs="+", choices=list(CHECKS), metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement; 5 by default")
    parser.add_argument(
        "--limit", type=float, default=RUN_LIMIT_S, metavar="SECONDS", help="of the whole run"
    )
    parser.add_argument("--scratch", default="/var/tmp", metavar="DIR", help="on ext4, XFS or Btrfs")
    parser.add_argument("--out", type=Path, default=Path("gpu-report"), metavar="DIR", help="for the report")
    arguments = parser.parse_args()
    if not os.access(arguments.scratch, os.W_OK):
        parser.error(f"cannot write in {arguments.scratch}; give --scratch another folder")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {arguments.out}: {error.strerror}; give --out another folder")
    return arguments


def probe_torch(rig: Rig) -> str | None:
    """Returns its version. If it is of no use, the rig is told why."""
    try:
        command = [sys.executable, "-c", TORCH_PROBE]
        result = subprocess.run(command, capture_output=True, text=True, timeout=rig.limit_s())
        cause = result.stderr.strip().rpartition("\n")[2] if result.returncode else None
        version = result.stdout.strip() or None
    except subprocess.TimeoutExpired:
        cause, version = "it did not load in time", None
    if cause is not None:
        rig.no_workload = f"PyTorch does not work in {sys.executable} ({cause}); try --workload driver"
    return version


def run_check(rig: Rig, name: str) -> dict[str, Any]:
    figures: Figures = {}
    outcome, reason, began = "passed", "", time.monotonic()
    try:
        if began > rig.deadline:
            raise NotRun("the run's time is up; see --limit and --only")
        with rig.cleanups:
            CHECKS[name](rig, figures)
    except (Failed, Missed, NotRun) as error:
        outcome, reason = error.outcome, str(error)
    except Exception as error:
        # Time on a GPU is scarce, so no surprise may cost the other checks.
        outcome, reason = Failed.outcome, f"{type(error).__name__}: {error}"
    seconds = round(time.monotonic() - began, 1)
    return {"name": name, "outcome": outcome, "reason": reason, "seconds": seconds, "figures": figures}


def as_text(result: dict[str, Any]) -> str:
    lines = [
        f"{result['outcome']:8} {result['name']} ({result['seconds']} s)",
        *result["reason"].splitlines(),
    ]
    for name, value in result["figures"].items():
        text = f"{value:.3f}" if isinstance(value, float) else json.dumps(value)
        lines.append(f"{name}: {text if len(text) <= LONGEST_SHOWN_FIGURE else 'see report.json'}")
    return "\n         ".join(lines)


def summary(results: list[dict[str, Any]]) -> str:
    lines: list[str] = []
    for outcome in ("passed", Missed.outcome, Failed.outcome, NotRun.outcome):
        names = [result["name"] for result in results if result["outcome"] == outcome]
        lines.append(f"{len(names)} {outcome}" + (f": {', '.join(names)}" if names and lines else ""))
    return "\n".join(lines)


def main() -> int:
    arguments = parse_arguments()
    # Being stopped must unwind as Ctrl-C does, so that no sandbox is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Sandboxes' users must be able to read what this makes.
    os.umask(0o022)
    results: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory(prefix="gpu-checks-", dir=arguments.scratch) as folder:
        os.chmod(folder, 0o755)
        deadline = time.monotonic() + arguments.limit
        rig = Rig(
            Path(folder).resolve(),
            arguments.workload,
            arguments.seconds,
            deadline,
            arguments.gpu,
            arguments.other_gpu,
        )
        rig.install_programs()
        facts = {
            "commit": json.loads((BUNDLE / "manifest.json").read_text())["commit"],
            "system": platform.platform(),
            "python": platform.python_version(),
            "workload": rig.workload,
            "torch": probe_torch(rig) if rig.workload == "torch" else None,
        }
        heading = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
        print(heading, flush=True)
        for name in (name for name in CHECKS if name in ["discovery", *(arguments.only or CHECKS)]):
            results.append(run_check(rig, name))
            print(as_text(results[-1]), flush=True)
            # After each, so that a run which is cut short leaves what it has found.
            (arguments.out / "report.json").write_text(json.dumps({**facts, "checks": results}, indent=1))
            text = "\n".join([heading, *map(as_text, results), "", summary(results), ""])
            (arguments.out / "report.txt").write_text(text)
    print(f"\n{summary(results)}\nThe report is in {arguments.out}")
    went_wrong = any(result["outcome"] in (Failed.outcome, Missed.outcome) for result in results)
    return int(went_wrong or rig.no_workload is not None)


if __name__ == "__main__":
    sys.exit(main())
