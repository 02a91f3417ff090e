"""Fills the gaps that importing leaves in the template's heaps.

Both allocators use gaps first. A child's new objects would lie scattered over hundreds of megabytes, each
on a page to copy and a line that no cache holds. With the gaps gone, they lie together in new memory.
The gaps were resident anyway, so filling them costs no memory.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from .native import libc

ALIGNMENT = 16
MAX_OBJECT_BYTES = 512
POOL_BYTES = 16 * 1024
MALLOC_OVERHEAD = 8
# A gap of this size or more is as good as new memory.
MAX_GAP_BYTES = 1024
MAX_BLOCKS_OF_A_SIZE = 100_000


def fill() -> None:
    # Not ctypes.pythonapi, whose prototypes the user's code shares.
    object_malloc = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(("PyObject_Malloc", ctypes.pythonapi))
    for size in range(ALIGNMENT, MAX_OBJECT_BYTES + 1, ALIGNMENT):
        _allocate_until_contiguous(object_malloc, size, size)
    for size in range(MAX_GAP_BYTES, ALIGNMENT, -ALIGNMENT):
        _allocate_until_contiguous(libc.malloc, size - MALLOC_OVERHEAD, size)


def _allocate_until_contiguous(allocate: Callable[[int], int | None], size: int, stride: int) -> None:
    """Blocks that follow one another for most of a pool come from new memory."""
    expected = run_bytes = 0
    for _ in range(MAX_BLOCKS_OF_A_SIZE):
        address = allocate(size) or 0
        run_bytes = run_bytes + stride if address == expected else 0
        expected = address + stride
        if run_bytes >= POOL_BYTES * 3 // 4:
            return
