"""Shares a GPU's time between processes in turns.

Nothing runs: the timeline is worked out when someone looks, so it is exact however late the daemon wakes.
"""

import time
from collections import Counter, deque
from dataclasses import dataclass

SECOND_NS = 1_000_000_000


@dataclass(eq=False)
class Work:
    engine: "Engine"
    pid: int
    left_ns: int
    finished_ns: int | None = None

    def is_done(self) -> bool:
        self.engine.advance()
        return self.finished_ns is not None


class Engine:
    def __init__(self, turn_ns: int, spent_ns: Counter[int]) -> None:
        self.queues: dict[int, deque[Work]] = {}  # the first has the turn
        self._turn_ns = turn_ns
        self._turn_left_ns = turn_ns
        self._clock_ns = time.monotonic_ns()
        self._spent_ns = spent_ns
        self._recent: deque[tuple[int, int, int]] = deque()  # pid, start and end

    def submit(self, pid: int, duration_ns: int) -> Work:
        self.advance()
        work = Work(self, pid, duration_ns)
        self.queues.setdefault(pid, deque()).append(work)
        return work

    def drop(self, pid: int) -> None:
        self.advance()
        for work in self.queues.pop(pid, ()):
            work.finished_ns = self._clock_ns

    def advance(self) -> None:
        now = time.monotonic_ns()
        while self.queues and self._clock_ns < now:
            pid, queue = next(iter(self.queues.items()))
            step = min(queue[0].left_ns, self._turn_left_ns, now - self._clock_ns)
            self._recent.append((pid, self._clock_ns, self._clock_ns + step))
            self._spent_ns[pid] += step
            self._clock_ns += step
            self._turn_left_ns -= step
            queue[0].left_ns -= step
            while queue and queue[0].left_ns == 0:
                queue.popleft().finished_ns = self._clock_ns
            if not queue or self._turn_left_ns == 0:
                self._turn_left_ns = self._turn_ns
                del self.queues[pid]
                if queue:
                    self.queues[pid] = queue
        self._clock_ns = now
        while self._recent and self._recent[0][2] < now - SECOND_NS:
            self._recent.popleft()

    def soonest_ns(self, work: Work) -> int:
        """How long it must take at least."""
        total = 0
        for queued in self.queues.get(work.pid, ()):
            total += queued.left_ns
            if queued is work:
                break
        return total

    def busy_percent(self) -> dict[int, int]:
        """By pid, over the last second."""
        self.advance()
        busy: Counter[int] = Counter()
        for pid, start, end in self._recent:
            busy[pid] += end - max(start, self._clock_ns - SECOND_NS)
        return {pid: round(100 * spent / SECOND_NS) for pid, spent in busy.items() if spent > 0}
