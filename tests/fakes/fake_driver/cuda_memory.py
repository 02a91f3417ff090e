"""CUDA's ways to get, fill and free memory. A function here serves the exports of its name."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .memory import GRANULE, SMALL_GRANULE, Block, Cells, footprint, round_up
from .process import Mapping, Node, Pool, Process, Thread
from .status import Cuda, Refusal, require

ON_DEVICE = 1
RELEASE_THRESHOLD, RESERVED_NOW, RESERVED_HIGH, USED_NOW, USED_HIGH = range(4, 9)
BYTES_OF_FORMAT = {0x01: 1, 0x02: 2, 0x03: 4, 0x08: 1, 0x09: 2, 0x0A: 4, 0x10: 2, 0x20: 4}
ARRAY_WITHOUT_MEMORY = 0x40 | 0x80  # sparse, or mapped later
CORRUPTED_EVERY = 4096
EXPORT_NUMBERS = itertools.count(1000)


@dataclass
class Array:
    address: int
    mapped: Block | None = None


@dataclass
class Physical:
    block: Block
    handles: int = 1


def _ordinal(location_type: int, location: int) -> int | None:
    return location if location_type == ON_DEVICE else None


def _allocate(thread: Thread, size: int, ordinal: int | None, kind: str = "plain") -> int:
    require(size > 0, Cuda.INVALID_VALUE)
    thread.refuse_during_captures()
    process = thread.process
    mapping = Mapping(size, process.acquire(ordinal, footprint(size)), kind, thread.context)
    address = process.reserve(size, narrow=thread.export in ("cuMemAlloc", "cuMemAllocPitch"))
    process.mappings[address] = mapping
    return address


def cuMemGetInfo(thread: Thread) -> tuple[int, int]:
    heap = thread.process.heap(thread.context.ordinal)
    return heap.free, heap.total


def cuMemAlloc(thread: Thread, size: int) -> int:
    return _allocate(thread, size, thread.context.ordinal)


def cuMemAllocPitch(thread: Thread, width: int, height: int, element: int) -> tuple[int, int]:
    require(element in (4, 8, 16), Cuda.INVALID_VALUE)
    pitch = round_up(width, SMALL_GRANULE)
    return cuMemAlloc(thread, pitch * height), pitch


def cuMemAllocManaged(thread: Thread, size: int) -> int:
    """Its pages stay on the host, since no kernel here touches them."""
    return _allocate(thread, size, None, "managed")


def cuMemFree(thread: Thread, address: int) -> None:
    if address == 0:
        return
    process = thread.process
    if thread.stack:
        process.finish(thread.stack[-1].last)
    _free(process, address)


def _free(process: Process, address: int) -> None:
    mapping = process.mappings.get(address)
    require(mapping and mapping.kind in ("plain", "managed"), Cuda.INVALID_VALUE)
    process.unmap(address)


def cuMemGetAddressRange(thread: Thread, address: int) -> tuple[int, int]:
    base, mapping = thread.process.mapping_at(address)
    return base, mapping.size


def cuMemAllocHost(thread: Thread) -> None:
    require(thread.context, Cuda.INVALID_CONTEXT)


def cuArrayCreate(
    thread: Thread, width: int, height: int, depth: int, kind: int, channels: int, flags: int, levels: int
) -> int:
    require(width > 0 and kind in BYTES_OF_FORMAT and channels in (1, 2, 4), Cuda.INVALID_VALUE)
    size = 0
    for level in range(max(levels, 1)):
        row = round_up(max(width >> level, 1) * channels * BYTES_OF_FORMAT[kind], SMALL_GRANULE)
        size += row * max(height >> level, 1) * max(depth >> level, 1)
    return thread.process.add(Array(0 if flags & ARRAY_WITHOUT_MEMORY else cuMemAlloc(thread, size)))


def cuArrayDestroy(thread: Thread, handle: int) -> None:
    cuMemMapArrayAsync(thread, handle, 0)
    cuMemFree(thread, thread.process.pop(handle, Array).address)


def cuDeviceGetDefaultMemPool(thread: Thread, ordinal: int | None) -> int:
    return thread.process.handle_of(thread.process.pool("default", ordinal))


def cuDeviceGetMemPool(thread: Thread, ordinal: int | None) -> int:
    chosen = thread.process.named_pools.get(("current", ordinal))
    return thread.process.handle_of(chosen) if chosen else cuDeviceGetDefaultMemPool(thread, ordinal)


def cuDeviceSetMemPool(thread: Thread, ordinal: int | None, handle: int) -> None:
    thread.process.named_pools["current", ordinal] = thread.process.get(handle, Pool)


def cuMemGetDefaultMemPool(thread: Thread, location_type: int, location: int) -> int:
    return cuDeviceGetDefaultMemPool(thread, _ordinal(location_type, location))


def cuMemGetMemPool(thread: Thread, location_type: int, location: int) -> int:
    return cuDeviceGetMemPool(thread, _ordinal(location_type, location))


def cuMemSetMemPool(thread: Thread, location_type: int, location: int, handle: int) -> None:
    cuDeviceSetMemPool(thread, _ordinal(location_type, location), handle)


def cuMemPoolCreate(thread: Thread, location_type: int, location: int, most: int) -> int:
    process = thread.process
    process.heap(_ordinal(location_type, location))
    process.pools.append(Pool(process, _ordinal(location_type, location), most))
    return process.add(process.pools[-1])


def cuMemPoolDestroy(thread: Thread, handle: int) -> None:
    process = thread.process
    pool = process.get(handle, Pool)
    require(pool is not process.named_pools.get(("default", pool.ordinal)), Cuda.INVALID_VALUE)
    if pool is process.named_pools.get(("current", pool.ordinal)):
        del process.named_pools["current", pool.ordinal]
    del process.objects[handle]
    # What is still allocated from it lives on.
    pool.threshold = 0
    pool.trim(0)


def cuMemPoolTrimTo(thread: Thread, handle: int, keep: int) -> None:
    thread.process.get(handle, Pool).trim(keep)


def cuMemPoolSetAttribute(thread: Thread, handle: int, attribute: int, value: int) -> None:
    pool = thread.process.get(handle, Pool)
    require(attribute not in (RESERVED_NOW, USED_NOW), Cuda.INVALID_VALUE)
    if attribute == RELEASE_THRESHOLD:
        pool.threshold = value


def cuMemPoolGetAttribute(thread: Thread, handle: int, attribute: int) -> int:
    pool = thread.process.get(handle, Pool)
    if attribute in (RESERVED_NOW, RESERVED_HIGH):
        return pool.reserved
    return {RELEASE_THRESHOLD: pool.threshold, USED_NOW: pool.used, USED_HIGH: pool.used}.get(attribute, 1)


def map_from_pool(pool: Pool, address: int, size: int) -> None:
    pool.process.mappings[address] = Mapping(size, pool.take(round_up(size, SMALL_GRANULE)), pool=pool)


def cuMemAllocFromPoolAsync(thread: Thread, size: int, handle: int, stream: int) -> int:
    pool, capture = thread.process.get(handle, Pool), thread.stream(stream).capture
    if size == 0:
        return 0
    address = thread.process.reserve(size)
    if capture:
        capture.nodes.append(Node("alloc", address, size))
    else:
        map_from_pool(pool, address, size)
    return address


def cuMemAllocAsync(thread: Thread, size: int, stream: int) -> int:
    pool = cuDeviceGetMemPool(thread, thread.stream(stream).context.ordinal)
    return cuMemAllocFromPoolAsync(thread, size, pool, stream)


def cuMemFreeAsync(thread: Thread, address: int, stream: int) -> None:
    capture = thread.stream(stream).capture
    if capture:
        capture.nodes.append(Node("free", address))
    elif address:
        mapping = thread.process.mappings.get(address)
        _free(thread.process, address)
        if mapping and mapping.pool:
            mapping.pool.unobserved += mapping.block.size


def cuMemGetAllocationGranularity(thread: Thread) -> int:
    return GRANULE


def cuMemAddressReserve(thread: Thread, size: int) -> int:
    require(size > 0 and size % GRANULE == 0, Cuda.INVALID_VALUE)
    return thread.process.reserve(size)


def cuMemAddressFree(thread: Thread, address: int, size: int) -> None:
    require(not any(address <= base < address + size for base in thread.process.mappings), Cuda.INVALID_VALUE)


def cuMemCreate(thread: Thread, size: int, location_type: int, location: int) -> int:
    require(size > 0 and size % GRANULE == 0, Cuda.INVALID_VALUE)
    return thread.process.add(Physical(thread.process.acquire(_ordinal(location_type, location), size)))


def _physical(process: Process, handle: int) -> Physical:
    physical = process.find(handle, Physical, Cuda.INVALID_VALUE)
    require(physical.handles > 0, Cuda.INVALID_VALUE)
    return physical


def cuMemRelease(thread: Thread, handle: int) -> None:
    physical = _physical(thread.process, handle)
    physical.handles -= 1
    thread.process.release(physical.block)


def cuMemMap(thread: Thread, address: int, size: int, offset: int, handle: int) -> None:
    block = _physical(thread.process, handle).block
    is_vacant = address not in thread.process.mappings
    require(is_vacant and offset == 0 and 0 < size <= block.size and size % GRANULE == 0, Cuda.INVALID_VALUE)
    block.references += 1
    thread.process.mappings[address] = Mapping(size, block, "virtual")


def cuMemMapArrayAsync(thread: Thread, array_handle: int, handle: int) -> None:
    """An array has one mapping here, whatever its region. A handle of 0 unmaps it."""
    array = thread.process.get(array_handle, Array)
    block = _physical(thread.process, handle).block if handle else None
    if block:
        block.references += 1
    if array.mapped:
        thread.process.release(array.mapped)
    array.mapped = block


def cuMemUnmap(thread: Thread, address: int, size: int) -> None:
    mappings = thread.process.mappings
    bases = [base for base, each in mappings.items() if each.kind == "virtual" and 0 <= base - address < size]
    require(bases and all(base + mappings[base].size <= address + size for base in bases), Cuda.INVALID_VALUE)
    for base in bases:
        thread.process.unmap(base)


def cuMemSetAccess(thread: Thread, address: int) -> None:
    thread.process.mapping_at(address)


def cuMemRetainAllocationHandle(thread: Thread, address: int) -> int:
    block = thread.process.mapping_at(address)[1].block
    for handle, thing in thread.process.objects.items():
        if isinstance(thing, Physical) and thing.block is block:
            thing.handles += 1
            block.references += 1
            return handle
    raise Refusal(Cuda.INVALID_VALUE)


def cuMemExportToShareableHandle(thread: Thread, handle: int) -> int:
    """A number stands for the file descriptor, and means the same in every process."""
    number = next(EXPORT_NUMBERS)
    thread.process.exports[number] = _physical(thread.process, handle).block
    return number


def cuMemImportFromShareableHandle(thread: Thread, number: int) -> int:
    for owner in thread.process.machine.processes.values():
        if isinstance(owner, Process) and number in owner.exports:
            # The second reference is the owner's, so the importer never frees it.
            return thread.process.add(Physical(replace(owner.exports[number], references=2)))
    raise Refusal(Cuda.INVALID_VALUE)


def cuIpcGetMemHandle(thread: Thread, address: int) -> str:
    return f"{thread.process.pid} {thread.process.mapping_at(address)[0]}"


def cuIpcOpenMemHandle(thread: Thread, handle: str) -> int:
    pid, address = map(int, handle.split())
    process, owner = thread.process, thread.process.machine.processes.get(pid)
    if owner is None or owner is process:
        raise Refusal(Cuda.INVALID_CONTEXT)
    shared = owner.mapping_at(address)[1]
    address = process.reserve(shared.size)
    process.mappings[address] = Mapping(shared.size, shared.block, "imported", thread.context)
    return address


def cuIpcCloseMemHandle(thread: Thread, address: int) -> None:
    require(thread.process.mapping_at(address)[1].kind == "imported", Cuda.INVALID_VALUE)
    thread.process.unmap(address)


def _places(thread: Thread, address: int, size: int) -> Iterator[tuple[Cells, int, int]]:
    require(thread.context, Cuda.INVALID_CONTEXT)
    while size > 0:
        base, mapping = thread.process.mapping_at(address)
        length = min(size, base + mapping.size - address)
        require(length == size or mapping.kind == "virtual", Cuda.INVALID_VALUE)
        for extent in mapping.block.locate(address - base, length):
            yield mapping.block.heap.cells, *extent
        address += length
        size -= length


def _read(thread: Thread, address: int, size: int) -> bytes:
    data = bytearray().join(cells.read(*extent) for cells, *extent in _places(thread, address, size))
    if thread.process.device(thread.context.ordinal).gpu.corrupts:
        # Flipping a bit would come right again in a copy of a copy.
        data[::CORRUPTED_EVERY] = bytes((byte + 1) % 256 for byte in data[::CORRUPTED_EVERY])
    return bytes(data)


def _write(thread: Thread, address: int, data: bytes) -> None:
    done = 0
    for cells, start, size in _places(thread, address, len(data)):
        cells.write(start, data[done : done + size])
        done += size


def cuMemcpyHtoD(thread: Thread, address: int, stream: int = 0) -> None:
    if "Async" not in thread.export:
        thread.process.finish(thread.stream(stream).last)
    _write(thread, address, thread.payload)


def cuMemcpyDtoH(thread: Thread, address: int, size: int, stream: int = 0) -> bytes:
    thread.process.copy_awaits = thread.stream(stream).last
    thread.process.finish(thread.process.copy_awaits)
    return _read(thread, address, size)


def cuMemcpyDtoD(thread: Thread, target: int, source: int, size: int) -> None:
    _write(thread, target, _read(thread, source, size))


def cuMemsetD8(thread: Thread, address: int, value: int, count: int, width: int) -> None:
    require(address % width == 0, Cuda.INVALID_VALUE)
    for cells, start, size in _places(thread, address, count * width):
        cells.fill(start, size, value.to_bytes(width, "little") * (4 // width))


cuMemHostAlloc = cuMemFreeHost = cuMemAllocHost
cuArray3DCreate = cuMipmappedArrayCreate = cuArrayCreate
cuMipmappedArrayDestroy = cuArrayDestroy
cuMemcpyHtoDAsync, cuMemcpyDtoHAsync, cuMemcpyDtoDAsync = cuMemcpyHtoD, cuMemcpyDtoH, cuMemcpyDtoD
cuMemsetD16 = cuMemsetD32 = cuMemsetD8Async = cuMemsetD32Async = cuMemsetD8
