"""Waiting on conditions, with limits that stretch on an emulated machine."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

SLOWDOWN = float(os.environ.get("STOKER_TEST_SLOWDOWN", "1"))
WAIT_LIMIT_S = 30 * SLOWDOWN
POLL_INTERVAL_S = 0.02 * SLOWDOWN


def wait_for(condition: Callable[[], T | None], what: str, limit_s: float = WAIT_LIMIT_S) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {limit_s:g} s for {what}")
        time.sleep(POLL_INTERVAL_S)
    return value


def wait_until_equal(observe: Callable[[], T], expected: T, limit_s: float = WAIT_LIMIT_S) -> None:
    """Like wait_for, but a failure shows what was last observed."""
    deadline = time.monotonic() + limit_s
    while (observed := observe()) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {limit_s:g} s for {expected!r}, and last saw {observed!r}")
        time.sleep(POLL_INTERVAL_S)
