"""How a fake GPU's time is really divided."""

import time
from collections.abc import Sequence

from harness.fake_gpus import FakeGpus
from harness.waiting import WAIT_LIMIT_S, wait_for

TOLERANCE = 5  # points
WINDOW_S = 3.0  # many rounds of turns


def measure_percent(gpus: FakeGpus, pids: Sequence[int], window_s: float = WINDOW_S) -> list[float]:
    """Each process's part of the time that passes."""
    before, start = gpus.gpu_time(0), time.monotonic()
    wait_for(lambda: time.monotonic() - start > window_s, "the window to end")
    after, elapsed = gpus.gpu_time(0), time.monotonic() - start
    return [round(100 * (after.get(str(pid), 0) - before.get(str(pid), 0)) / elapsed, 1) for pid in pids]


def wait_for_percent(gpus: FakeGpus, wanted: dict[int, int], windows: int = 2) -> list[float]:
    """Until each process has had its part for that many windows in a row.

    A share may start with savings, and a loaded machine may starve it for a while.
    """
    deadline = time.monotonic() + 2 * WAIT_LIMIT_S
    seen: list[list[float]] = []
    in_a_row = 0
    while in_a_row < windows:
        assert time.monotonic() < deadline, f"wanted {list(wanted.values())} percent, and saw {seen}"
        seen.append(measure_percent(gpus, list(wanted)))
        is_near = all(
            abs(got - part) <= TOLERANCE for got, part in zip(seen[-1], wanted.values(), strict=True)
        )
        in_a_row = in_a_row + 1 if is_near else 0
    return seen[-1]
