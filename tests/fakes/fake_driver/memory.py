"""A GPU's memory: what it holds, which nothing clears, and which parts of it are taken."""

from collections.abc import Iterator
from dataclasses import dataclass

from .catalog import MIB
from .status import Cuda, require

PAGE = MIB
GRANULE = 2 * MIB
SMALL_GRANULE = 512
ZEROS = bytes(4)


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def footprint(size: int) -> int:
    return round_up(size, SMALL_GRANULE if size < MIB else GRANULE)


class Cells:
    """Sparse: a page is its bytes, or four bytes that repeat."""

    def __init__(self) -> None:
        self._pages: dict[int, bytes | bytearray] = {}

    @staticmethod
    def _spans(start: int, size: int) -> Iterator[tuple[int, int, int]]:
        for number in range(start // PAGE, round_up(start + size, PAGE) // PAGE):
            yield number, max(start - number * PAGE, 0), min(start + size - number * PAGE, PAGE)

    def _spelt_out(self, number: int) -> bytearray:
        page = self._pages.get(number, ZEROS)
        return page if isinstance(page, bytearray) else bytearray(page * (PAGE // len(page)))

    def read(self, start: int, size: int) -> bytes:
        return b"".join(self._spelt_out(number)[low:high] for number, low, high in self._spans(start, size))

    def write(self, start: int, data: bytes) -> None:
        for number, low, high in self._spans(start, len(data)):
            page = self._pages[number] = self._spelt_out(number)
            offset = number * PAGE - start
            page[low:high] = data[offset + low : offset + high]

    def fill(self, start: int, size: int, pattern: bytes) -> None:
        for number, low, high in self._spans(start, size):
            if high - low == PAGE:
                self._pages[number] = pattern
            else:
                self.write(number * PAGE + low, (pattern * (high // len(pattern) + 1))[low:high])

    def copy_from(self, source: "Cells", origin: int, start: int, size: int) -> None:
        for number, low, high in self._spans(origin, size):
            page = source._pages.get(number, ZEROS)
            target = start + number * PAGE + low - origin
            if isinstance(page, bytearray) or (start - origin) % len(page):
                self.write(target, source.read(number * PAGE + low, high - low))
            else:
                self.fill(target, high - low, page)

    def holds(self, text: bytes) -> bool:
        repeats = len(text) // len(ZEROS) + 2
        return any(
            text in (page if isinstance(page, bytearray) else page * repeats) for page in self._pages.values()
        )


Extent = tuple[int, int]  # start and size


class Heap:
    """The memory of a GPU or a slice. The lowest free addresses go first, so freed memory is soon reused."""

    def __init__(self, cells: Cells, start: int, size: int) -> None:
        self.cells = cells
        self.total = size
        self.free = size
        self._holes: list[Extent] = [(start, size)]

    def take(self, size: int) -> list[Extent]:
        require(size <= self.free, Cuda.OUT_OF_MEMORY)
        self.free -= size
        taken = []
        while size > 0:
            start, length = self._holes.pop(0)
            if length > size:
                self._holes.insert(0, (start + size, length - size))
            taken.append((start, min(length, size)))
            size -= length
        return taken

    def give_back(self, extents: list[Extent]) -> None:
        self.free += sum(size for _, size in extents)
        merged: list[Extent] = []
        for start, size in sorted(self._holes + extents):
            if merged and sum(merged[-1]) == start:
                merged[-1] = (merged[-1][0], merged[-1][1] + size)
            else:
                merged.append((start, size))
        self._holes = merged


def host_heap() -> Heap:
    return Heap(Cells(), 0, 1 << 50)


@dataclass(eq=False)
class Block:
    """Physical memory, which need not be contiguous."""

    heap: Heap
    extents: list[Extent]
    size: int
    ordinal: int | None  # None for host memory
    references: int = 1

    def locate(self, offset: int, size: int) -> Iterator[Extent]:
        for start, length in self.extents:
            low, high = max(offset, 0), min(offset + size, length)
            if low < high:
                yield start + low, high - low
            offset -= length

    def move_to(self, heap: Heap) -> None:
        moved = Block(heap, heap.take(self.size), self.size, self.ordinal)
        offset = 0
        for origin, length in self.extents:
            for start, size in moved.locate(offset, length):
                heap.cells.copy_from(self.heap.cells, origin, start, size)
                origin += size
            offset += length
        self.heap.give_back(self.extents)
        self.heap, self.extents = heap, moved.extents
