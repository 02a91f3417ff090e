"""Gives a spare the memory that its start will allocate, already faulted in."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Iterator

from .native import libc
from .pages import MADV_POPULATE_WRITE, PAGE_BYTES, populate

MAX_MALLOC_BYTES = 32 * 1024 * 1024
MAX_OBJECT_BYTES = 12 * 1024 * 1024
# glibc raises its own thresholds as far as these as a program frees large blocks. Starting there keeps it
# from handing the prepared memory back to the kernel.
MMAP_THRESHOLD_BYTES = 32 * 1024 * 1024
TRIM_THRESHOLD_BYTES = 64 * 1024 * 1024
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
HUGE_PAGE_BYTES = 2 * 1024 * 1024
# Python's allocator keeps an arena while one object in it lives, and serves objects of up to 512 bytes.
OBJECT_BYTES = 512
OBJECTS_PER_STEP = 256
# Only the objects that a start kept can be counted. This allows for those that it made and dropped too.
PEAK_BYTES_PER_KEPT_OBJECT = 256

_arena_pins: list[bytes] = []


class Heap:
    """Made in a child, before its start."""

    def __init__(self) -> None:
        tuned_by_user = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
        self._tunable = hasattr(libc, "gnu_get_libc_version") and not tuned_by_user
        if self._tunable:
            libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
            libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        self._first_break = _program_break()

    def growth(self) -> int:
        """The bytes that malloc has taken since."""
        return max(0, _program_break() - self._first_break)

    def prepare(self, malloc_bytes: int, new_objects: int) -> Iterator[None]:
        yield from _prepare_arenas(min(new_objects * PEAK_BYTES_PER_KEPT_OBJECT, MAX_OBJECT_BYTES))
        if self._tunable and malloc_bytes:
            yield from _prepare_malloc(min(malloc_bytes, MAX_MALLOC_BYTES - PAGE_BYTES))


def _program_break() -> int:
    libc.sbrk.restype = ctypes.c_void_p
    return int(libc.sbrk(ctypes.c_long(0)))


def _prepare_malloc(size: int) -> Iterator[None]:
    block = libc.malloc(size)
    if not block:
        return
    # Freed at once, so that a `serve` in the middle finds it free. Faulting it in changes no content.
    libc.free(block)
    start = block - block % PAGE_BYTES
    if size >= HUGE_PAGE_BYTES:
        libc.madvise(start, size, mmap.MADV_HUGEPAGE)
    yield from populate(start, size, MADV_POPULATE_WRITE)


def _prepare_arenas(size: int) -> Iterator[None]:
    fillers: list[list[bytes]] = []
    content_bytes = OBJECT_BYTES - b"".__sizeof__()
    for _ in range(size // (OBJECT_BYTES * OBJECTS_PER_STEP)):
        fillers.append([b"x" * content_bytes for _ in range(OBJECTS_PER_STEP)])
        _arena_pins.append(fillers[-1][0])
        yield
    while fillers:
        fillers.pop()
        yield
