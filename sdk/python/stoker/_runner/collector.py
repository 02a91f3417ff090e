"""A start makes many objects and little garbage, so the collector rarely runs during one."""

from __future__ import annotations

import gc

START_THRESHOLD = 100_000


class StartingCollector:
    def __init__(self) -> None:
        self._usual_threshold = gc.get_threshold()[0]
        gc.set_threshold(START_THRESHOLD)

    def end(self) -> None:
        """Leaves alone a threshold that the user's code has set."""
        if gc.get_threshold()[0] == START_THRESHOLD:
            gc.set_threshold(self._usual_threshold)
