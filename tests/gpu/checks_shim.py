"""Checks of the shim, preloaded as a sandbox has it. None needs a sandbox."""

from __future__ import annotations

import statistics

from rig import MIB, Figures, Missed, Rig, expect

STEPS_IN_A_CAP = 32
# For what the shim can only estimate, such as a context and its modules.
UNSEEN_PART = 0.15
SHARES = (30, 70)
SHARE_TOLERANCE_POINTS = 5
OVERHEAD_TARGET_PERCENT = 1
OVERHEAD_ROUNDS = 7


def resolver(rig: Rig, figures: Figures) -> None:
    bare = rig.probe("resolver")
    figures["results_that_are_not_exports"] = [name for name, found in bare.items() if not found["is_export"]]
    shimmed = rig.probe("resolver", env=rig.share(rig.cap, 500))
    escaping = [name for name, found in shimmed.items() if "libstoker-share" not in found["file"]]
    expect(not escaping, f"cuGetProcAddress leads past the shim for {', '.join(escaping)}")


def memory_cap(rig: Rig, figures: Figures, allocator: str, in_graph: bool) -> None:
    cap, share = rig.cap, rig.share(rig.cap)
    fill = ("fill", cap // STEPS_IN_A_CAP, 2 * cap, in_graph)
    before = rig.used_memory()
    worker = rig.worker(share, allocator)
    worker.ask("start")
    expect(worker.ask("total_memory") == cap, "CUDA does not report the cap as the GPU's size")
    expect(
        rig.probe("nvml_memory", rig.gpu["uuid"], env=share)["total"] == cap, "NVML does not report the cap"
    )
    held = worker.ask(*fill)
    real = rig.used_memory() - before
    figures.update(cap_mib=cap // MIB, allocated_mib=held // MIB, really_used_mib=real // MIB)
    expect(held <= cap and real <= cap * (1 + UNSEEN_PART), "it got more than its cap")
    expect(held >= cap // 2, "it ran out of memory far below its cap")
    if not in_graph:
        worker.ask("release")
        expect(worker.ask(*fill) >= held - fill[1], "what it freed was not given back to it")


def two_shares(rig: Rig, figures: Figures) -> None:
    alone = rig.worker()
    workers = [rig.worker(rig.share(rig.cap, percent * 10)) for percent in SHARES]
    for worker in (alone, *workers):
        worker.ask("start")
    worst = 0.0
    for load in ("large", "graph"):
        whole = alone.ask("rate", load, rig.seconds / 10, rig.seconds / 2)
        for worker in workers:
            worker.ask("rate", load, 0, 0)
        for worker in workers:
            worker.send("rate", load, rig.seconds / 2, rig.seconds)
        rates = [worker.receive() for worker in workers]
        split = [100 * rate / sum(rates) for rate in rates]
        figures[f"{load}_split_percent"] = [round(part, 1) for part in split]
        # The split alone would not show that both get too little.
        parts = [100 * rate / whole for rate in rates]
        figures[f"{load}_percent_of_a_whole_gpu"] = [round(part, 1) for part in parts]
        worst = max(worst, *(abs(got - due) for got, due in zip(split + parts, SHARES * 2, strict=True)))
    if worst > SHARE_TOLERANCE_POINTS:
        raise Missed(f"a share is {worst:.1f} points off, and the target is {SHARE_TOLERANCE_POINTS}")


def shim_overhead(rig: Rig, figures: Figures) -> None:
    """The workers take turns, so that a drifting clock speed or temperature meets all alike."""
    # A share just short of the whole is timed like any other, and hardly held back.
    shares = {"none": {}, "memory": rig.share(rig.cap), "compute": rig.share(rig.cap, 999)}
    workers = {name: rig.worker(env) for name, env in shares.items()}
    for worker in workers.values():
        worker.ask("start")
    for load in ("large", "small", "small_graph"):
        rounds = [
            {
                name: each.ask("rate", load, rig.seconds / 50, rig.seconds / 10)
                for name, each in workers.items()
            }
            for _ in range(OVERHEAD_ROUNDS)
        ]
        for name in ("memory", "compute"):
            slowdown = statistics.median(rates["none"] / rates[name] - 1 for rates in rounds)
            figures[f"{name}_cap_{load}_kernels_percent"] = round(100 * slowdown, 2)
    if max(figures.values()) >= OVERHEAD_TARGET_PERCENT:
        raise Missed(
            f"it costs up to {max(figures.values())}%, and the target is under {OVERHEAD_TARGET_PERCENT}%"
        )
