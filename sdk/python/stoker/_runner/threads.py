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
        self._torch_threads: int | None = None
        after_import.add("torch", self._hold_old_torch_to_one_thread)

    def stop_and_check(self) -> None:
        """Stops the pools that can start again in a child, and raises Unsafe if any other thread is left."""
        _stop_tqdm_monitors()
        # A child hangs at its first parallel operation if it inherits libgomp's pool. Without the pool it
        # makes its own, of the size that a fresh start would have.
        for libgomp in loaded_libraries("libgomp"):
            if hasattr(libgomp, OMP_PAUSE):
                getattr(libgomp, OMP_PAUSE)(OMP_PAUSE_SOFT)
        _run_fork_handlers()
        if _other_threads():
            self._stop_torch_pool()
        deadline = time.monotonic() + ENDING_THREADS_WAIT_S
        while (left := _other_threads()) and time.monotonic() < deadline:
            time.sleep(ENDING_THREADS_POLL_S)
        if left:
            raise Unsafe(
                f"threads are running ({', '.join(sorted(set(left)))}), and a fork would lose them. "
                "Start them in a plain @stoker.enter() method, not in imports or a snapshot."
            )

    def restore_in_child(self) -> None:
        if self._torch_threads is not None:
            sys.modules["torch"].set_num_threads(self._torch_threads)

    def _stop_torch_pool(self) -> None:
        """torch.set_num_threads starts a pool of its own, beside OpenMP's."""
        torch = sys.modules.get("torch")
        if torch is not None and hasattr(torch, "get_num_threads") and torch.get_num_threads() > 1:
            self._torch_threads = torch.get_num_threads()
            torch._C.set_num_threads(1)

    def _hold_old_torch_to_one_thread(self, torch: Any) -> None:
        """The libgomp of older wheels cannot stop its pool, so there it must never start one."""
        if all(hasattr(libgomp, OMP_PAUSE) for libgomp in loaded_libraries("libgomp")):
            return
        set_num_threads = torch.set_num_threads
        template = os.getpid()

        def set_for_children(count: int, /) -> None:
            self._torch_threads = count
            set_num_threads(1 if os.getpid() == template else count)

        set_for_children(torch.get_num_threads())
        torch.set_num_threads = set_for_children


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


def _other_threads() -> list[str]:
    python_names = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = []
    for task in map(int, os.listdir("/proc/self/task")):
        if task == threading.get_native_id():
            continue
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/self/task/{task}/comm") as comm,
        ):
            native_name = comm.read().strip()
            if native_name not in HARMLESS_THREADS:
                names.append(python_names.get(task, f"{native_name}, from native code"))
    return names
