"""What the driver keeps for a process that uses CUDA, and for each of its threads."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from .engine import SECOND_NS, Work
from .hardware import Device
from .machine import Client
from .memory import GRANULE, Block, Heap, host_heap, round_up
from .status import Cuda, Refusal, require

T = TypeVar("T")
SHORTEST_NAP_S = 0.0001
QUEUE_DEPTH = 1024
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
GLOBAL_CAPTURE, RELAXED_CAPTURE = 0, 2


@dataclass(eq=False)
class Node:
    kind: str  # "kernel", "alloc", "free" or "child"
    address: int = 0
    size: int = 0
    duration_ns: int = 0
    child: "Graph | None" = None


@dataclass(eq=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    is_invalid: bool = False


@dataclass(eq=False)
class Stream:
    context: "Context"
    last: Work | None = None
    capture: Graph | None = None


@dataclass(eq=False)
class Context:
    ordinal: int
    overhead: list[Block]
    references: int = 1
    last: Work | None = None
    streams: dict[object, Stream] = field(default_factory=dict)  # the default ones
    limits: dict[int, int] = field(default_factory=dict)


@dataclass(eq=False)
class Pool:
    """Keeps what is freed in `spare`, until it is trimmed."""

    process: "Process"
    ordinal: int | None
    most: int = 0
    threshold: int = 0
    used: int = 0
    reserved: int = 0
    unobserved: int = 0  # freed on a stream, with no synchronisation since
    spare: Block | None = None

    def _settle(self, reserved: int) -> None:
        if self.spare:
            self.process.release(self.spare)
        self.reserved = reserved
        self.spare = self.process.acquire(self.ordinal, reserved - self.used)

    def grow_for(self, size: int) -> None:
        needed = max(round_up(self.used + size, GRANULE), self.reserved)
        require(needed - self.reserved <= self.process.heap(self.ordinal).free, Cuda.OUT_OF_MEMORY)
        require(self.most == 0 or needed <= self.most, Cuda.OUT_OF_MEMORY)
        self._settle(needed)

    def take(self, size: int) -> Block:
        self.grow_for(size)
        self.used += size
        self.unobserved = max(self.unobserved - size, 0)
        self._settle(self.reserved)
        return self.process.acquire(self.ordinal, size)

    def give_back(self, block: Block) -> None:
        self.process.release(block)
        self.used -= block.size
        self._settle(self.reserved)

    def trim(self, keep: int) -> None:
        self._settle(min(self.reserved, round_up(max(keep, self.used + self.unobserved), GRANULE)))


@dataclass
class Mapping:
    size: int
    block: Block
    kind: str = "plain"  # or "managed", "imported" or "virtual"
    context: Context | None = None  # whose end frees it
    pool: Pool | None = None


@dataclass(eq=False)
class Process(Client):
    line: socket.socket | None = None  # to the thread that serves checkpoints
    answers: list[bytes] = field(default_factory=list)
    asked: int = 0
    is_initialised: bool = False
    launches_block: bool = False
    state: str = "running"
    devices: list[Device] = field(default_factory=list)
    host: Heap = field(default_factory=host_heap)
    blocks: set[Block] = field(default_factory=set)
    mappings: dict[int, Mapping] = field(default_factory=dict)
    contexts: list[Context] = field(default_factory=list)
    primaries: dict[int, Context] = field(default_factory=dict)
    pools: list[Pool] = field(default_factory=list)
    named_pools: dict[tuple[str, int | None], Pool] = field(default_factory=dict)
    captures: dict[Graph, tuple["Thread", int]] = field(default_factory=dict)  # who began each, in what mode
    exports: dict[int, Block] = field(default_factory=dict)
    copy_awaits: Work | None = None  # other threads' queries wait for it too
    # The second serves the entry points that have 32-bit pointers.
    next_addresses: list[int] = field(default_factory=lambda: [0x7F0000000000, GRANULE])

    def device(self, ordinal: int) -> Device:
        require(0 <= ordinal < len(self.devices), Cuda.INVALID_DEVICE)
        return self.devices[ordinal]

    def heap(self, ordinal: int | None) -> Heap:
        return self.host if ordinal is None else self.device(ordinal).heap

    def get(self, handle: int, kind: type[T]) -> T:
        return self.find(handle, kind, Cuda.INVALID_HANDLE)

    def pop(self, handle: int, kind: type[T]) -> T:
        thing = self.get(handle, kind)
        del self.objects[handle]
        return thing

    def acquire(self, ordinal: int | None, size: int) -> Block:
        heap = self.heap(ordinal)
        block = Block(heap, heap.take(size), size, ordinal)
        self.blocks.add(block)
        return block

    def release(self, block: Block) -> None:
        block.references -= 1
        if block.references == 0:
            block.heap.give_back(block.extents)
            self.blocks.discard(block)

    def reserve(self, size: int, narrow: bool = False) -> int:
        address = self.next_addresses[narrow]
        self.next_addresses[narrow] += round_up(size, GRANULE)
        return address

    def unmap(self, address: int) -> None:
        mapping = self.mappings.pop(address)
        if mapping.pool:
            mapping.pool.give_back(mapping.block)
        elif mapping.kind != "imported":
            self.release(mapping.block)

    def mapping_at(self, address: int) -> tuple[int, Mapping]:
        for base, mapping in self.mappings.items():
            if base <= address < base + mapping.size:
                return base, mapping
        raise Refusal(Cuda.INVALID_VALUE)

    def pool(self, name: str, ordinal: int | None) -> Pool:
        if (name, ordinal) not in self.named_pools:
            self.heap(ordinal)
            self.named_pools[name, ordinal] = Pool(self, ordinal, threshold=1 << 62 if name == "graph" else 0)
            self.pools.append(self.named_pools[name, ordinal])
        return self.named_pools[name, ordinal]

    def bytes_on(self, places: Sequence[Device]) -> int | None:
        heaps = [place.heap for place in places]
        sizes = [block.size for block in self.blocks if block.heap in heaps]
        return sum(sizes) if sizes else None

    def submit(self, stream: Stream, duration_ns: int) -> Work:
        engine = self.devices[stream.context.ordinal].engine
        queue = engine.queues.get(self.pid, ())
        if len(queue) >= QUEUE_DEPTH:
            self.finish(engine.queues[self.pid][0])
        work = stream.last = stream.context.last = engine.submit(self.pid, duration_ns)
        if self.launches_block and duration_ns > 0:
            self.finish(work)
        return work

    def finish(self, work: Work | None) -> None:
        if work:
            self.wait(work.is_done, lambda: max(work.engine.soonest_ns(work) / SECOND_NS, SHORTEST_NAP_S))

    def synchronise(self, work: Work | None) -> None:
        self.finish(work)
        for pool in self.pools:
            pool.unobserved = 0
            pool.trim(pool.threshold)

    def end(self) -> None:
        super().end()
        for device in self.devices:
            device.engine.drop(self.pid)
        for block in self.blocks:
            block.heap.give_back(block.extents)
        self.blocks.clear()
        self.pools.clear()


@dataclass(eq=False)
class Thread:
    process: Process
    stack: list[Context] = field(default_factory=list)
    capture_mode: int = 0
    # Of the call in progress:
    export: str = ""
    payload: bytes = b""

    @property
    def context(self) -> Context:
        require(self.stack, Cuda.INVALID_CONTEXT)
        context = self.stack[-1]
        require(context.references > 0, Cuda.CONTEXT_IS_DESTROYED)
        require(not self.process.devices[context.ordinal].gpu.is_lost, Cuda.LAUNCH_FAILED)
        return context

    def stream(self, handle: int) -> Stream:
        if handle > PER_THREAD_STREAM:
            return self.process.get(handle, Stream)
        is_own = handle == PER_THREAD_STREAM or (handle == 0 and self.export.endswith(("_ptsz", "_ptds")))
        return self.context.streams.setdefault(self if is_own else LEGACY_STREAM, Stream(self.context))

    def refuse_during_captures(self) -> None:
        """For the calls that cuda.h calls potentially unsafe. They spoil the captures that forbid them."""
        for graph, (thread, mode) in self.process.captures.items():
            is_mine = thread is self and mode != RELAXED_CAPTURE
            if self.capture_mode != RELAXED_CAPTURE and (
                is_mine or mode == self.capture_mode == GLOBAL_CAPTURE
            ):
                graph.is_invalid = True
                raise Refusal(Cuda.STREAM_CAPTURE_UNSUPPORTED)

    def idle_stream(self, handle: int) -> Stream:
        """For calls that a capture does not allow, and that spoil it."""
        stream = self.stream(handle)
        if stream.capture:
            stream.capture.is_invalid = True
            raise Refusal(Cuda.STREAM_CAPTURE_UNSUPPORTED)
        return stream
