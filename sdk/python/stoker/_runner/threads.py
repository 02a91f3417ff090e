"""A fork copies one thread. A child that waits for another, or for a lock that another held, hangs."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import Any

from .hooks import AfterImport
from .native import Unsafe, loaded_libraries

# The tokenizers library reads this at each call, and its pool of threads can never be stopped.
TEMPLATE_VARIABLES = {"TOKENIZERS_PARALLELISM": "false"}
# jemalloc, which pyarrow bundles, has fork handlers for its thread.
HARMLESS_THREADS = ("jemalloc_bg_thd",)
OMP_PAUSE = "omp_pause_resource_all"
OMP_PAUSE_SOFT = 1
# Libraries often tell their workers to stop without waiting for them.
ENDING_THREADS_WAIT_S = 1.0
ENDING_THREADS_POLL_S = 0.002


class Threads:
    def __init__(self, after_import: AfterImport) -> None:
        self._template = os.getpid()
        self._harmless = {threading.get_native_id()}
        # The count that PyTorch should have, while it is held to one thread.
        self._held_count: int | None = None
        after_import.add("torch", self._watch_torch)

    def stop_and_check(self) -> None:
        """Stops the pools that can start again in a child, and raises Unsafe if any other thread is left."""
        _stop_tqdm_monitors()
        # A child hangs at its first parallel operation if it inherits libgomp's pool. Without the pool it
        # makes its own, of the size that a fresh start would have.
        for libgomp in loaded_libraries("libgomp"):
            if hasattr(libgomp, OMP_PAUSE):
                getattr(libgomp, OMP_PAUSE)(OMP_PAUSE_SOFT)
        _run_fork_handlers()
        deadline = time.monotonic() + ENDING_THREADS_WAIT_S
        while (left := _names(_tasks() - self._harmless)) and time.monotonic() < deadline:
            time.sleep(ENDING_THREADS_POLL_S)
        if left:
            raise Unsafe(
                f"threads are running ({', '.join(sorted(set(left)))}), and a fork would lose them. "
                "Start them in a plain @stoker.enter() method, not in imports or a snapshot."
            )

    def restore_in_child(self) -> None:
        if self._held_count is not None:
            sys.modules["torch"].set_num_threads(self._held_count)

    def _watch_torch(self, torch: Any) -> None:
        real_set_num_threads = torch.set_num_threads
        # The libgomp of older wheels cannot stop its pool, so there it must never start one.
        hold = not all(hasattr(libgomp, OMP_PAUSE) for libgomp in loaded_libraries("libgomp"))

        def set_num_threads(count: int, /) -> None:
            if os.getpid() != self._template:
                real_set_num_threads(count)
            elif hold:
                self._held_count = count
                real_set_num_threads(1)
            else:
                # This starts a second pool, which PyTorch's own fork handler replaces in a child.
                before = _tasks()
                real_set_num_threads(count)
                self._harmless |= _tasks() - before

        torch.set_num_threads = set_num_threads
        if hold:
            set_num_threads(torch.get_num_threads())


def _stop_tqdm_monitors() -> None:
    # tqdm starts another when it next needs one.
    for thread in threading.enumerate():
        if type(thread).__module__ == "tqdm._monitor":
            thread.exit()  # type: ignore[attr-defined]


def _run_fork_handlers() -> None:
    """OpenBLAS and others stop their own threads before a fork, and start them again when needed."""
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def _tasks() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def _names(tasks: set[int]) -> list[str]:
    python_names = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = []
    for task in tasks:
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/self/task/{task}/comm") as comm,
        ):
            native_name = comm.read().strip()
            if native_name not in HARMLESS_THREADS:
                names.append(python_names.get(task, f"{native_name}, from native code"))
    return names
