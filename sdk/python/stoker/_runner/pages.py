"""Takes page faults off a start's path.

A forked child faults on each inherited page that it writes and each page of a library that it reads. The
first child to give a result notes those pages, and later spares fault them in while they wait.
"""

from __future__ import annotations

import array
import contextlib
import mmap
import os
import re
import select
import sys
from collections.abc import Iterator

from .native import libc, mappings, memfd_create

PAGE_BYTES = mmap.PAGESIZE
MAX_COPIED_BYTES = 128 * 1024 * 1024
MAX_MAPPED_BYTES = 1024 * 1024 * 1024
MAX_SCANNED_MAPPING_BYTES = 64 * 1024 * 1024 * 1024
SCAN_PAGES = 32 * 1024
# A step takes a fraction of a millisecond, which is how long a `serve` can be kept waiting.
STEP_PAGES = 64
# Linux 5.14 has these. An older kernel refuses them, and the replica takes its own faults.
MADV_POPULATE_READ = 22
MADV_POPULATE_WRITE = 23

# The top byte of an entry in /proc/self/pagemap.
_PRESENT = 0x80
_FILE = 0x20
_EXCLUSIVE = 0x01
_TOP_BYTE = 7 if sys.byteorder == "little" else 0
_RUNS = re.compile(rb"r+|w+")


def _use(top_byte: int) -> str:
    if not top_byte & _PRESENT:
        return "-"
    if top_byte & _FILE:
        return "r"
    return "w" if top_byte & _EXCLUSIVE else "-"


_USES = "".join(map(_use, range(256))).encode()


class PageProfile:
    """Made in the template and shared by its children. It holds until the template imports more."""

    def __init__(self) -> None:
        self._store = memfd_create("stoker-pages")
        # Readable once the store is filled.
        self.published = os.eventfd(0)
        self._objects = sys.getallocatedblocks()
        self._regions = [
            (mapping.start, mapping.end)
            for mapping in mappings()
            if mapping.permissions.startswith("r")
            and not mapping.path.startswith("[v")
            and mapping.end - mapping.start <= MAX_SCANNED_MAPPING_BYTES
        ]

    def descriptors(self) -> tuple[int, int]:
        return self._store, self.published

    def close(self) -> None:
        for descriptor in self.descriptors():
            os.close(descriptor)

    def is_published(self) -> bool:
        poll = select.poll()
        poll.register(self.published, select.POLLIN)
        return bool(poll.poll(0))

    def learn(self, malloc_bytes: int) -> None:
        """Publishes the inherited pages that this process has used, and how much it had to allocate."""
        new_objects = max(0, sys.getallocatedblocks() - self._objects)
        with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            numbers = array.array("Q", (malloc_bytes, new_objects))
            for start, end in self._regions:
                for run in _runs(pagemap.fileno(), start // PAGE_BYTES, end // PAGE_BYTES):
                    numbers.extend(run)
            if not self.is_published():
                os.pwrite(self._store, numbers, 0)
                os.eventfd_write(self.published, 1)

    def read(self) -> tuple[int, int, Iterator[None]]:
        """The bytes that malloc took, the objects that were made, and the steps that fault the pages in."""
        numbers = array.array("Q", os.pread(self._store, os.fstat(self._store).st_size, 0))
        return numbers[0], numbers[1], _populate(numbers[2:])


def _runs(pagemap: int, first_page: int, end_page: int) -> Iterator[tuple[int, int, int]]:
    for base in range(first_page, end_page, SCAN_PAGES):
        entries = os.pread(pagemap, min(SCAN_PAGES, end_page - base) * 8, base * 8)
        uses = entries[_TOP_BYTE::8].translate(_USES)
        for run in _RUNS.finditer(uses):
            advice = MADV_POPULATE_WRITE if run[0].startswith(b"w") else MADV_POPULATE_READ
            yield base + run.start(), run.end() - run.start(), advice


def _populate(runs: array.array[int]) -> Iterator[None]:
    budget = {
        MADV_POPULATE_WRITE: MAX_COPIED_BYTES // PAGE_BYTES,
        MADV_POPULATE_READ: MAX_MAPPED_BYTES // PAGE_BYTES,
    }
    for first, count, advice in zip(runs[0::3], runs[1::3], runs[2::3], strict=False):
        count = min(count, budget.get(advice, 0))
        if count:
            budget[advice] -= count
            yield from populate(first * PAGE_BYTES, count * PAGE_BYTES, advice)


def populate(address: int, size: int, advice: int) -> Iterator[None]:
    """Changes no content, so a stale or wrong range costs only time."""
    step = STEP_PAGES * PAGE_BYTES
    for offset in range(0, size, step):
        libc.madvise(address + offset, min(step, size - offset), advice)
        yield
