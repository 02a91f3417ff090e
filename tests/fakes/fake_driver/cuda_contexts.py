"""CUDA's initialisation, devices, contexts and modules. A function here serves the exports of its name."""

import errno
from dataclasses import dataclass

from .catalog import MIB
from .hardware import Device, Instance
from .machine import Machine
from .memory import footprint
from .process import Context, Process, Thread
from .status import Cuda, require

MALLOC_HEAP_LIMIT = 2
LAZY_LOADING = 2


@dataclass
class Module:
    pass


@dataclass
class Function:
    name: str
    nanoseconds: int = 0  # as cuParamSetv left them


def open_errors(report: bytes) -> dict[str, int]:
    """From a library's account of opening each node."""
    pairs = (line.rpartition(" ") for line in report.decode().splitlines())
    return {path: int(error) for path, _, error in pairs}


def can_open(machine: Machine, report: bytes, device: Device) -> bool:
    errors = open_errors(report)
    paths = [str(machine.nodes.folder / name) for name in ["nvidiactl", "nvidia-uvm", *device.nodes]]
    return all(errors.get(path) in (0, errno.ENXIO) for path in paths)


def _choose(devices: list[Device], wanted: str) -> list[Device]:
    chosen = []
    for name in wanted.split(","):
        found = [
            device
            for number, device in enumerate(devices)
            if name == str(number) or (name[:4] in ("GPU-", "MIG-") and device.uuid.startswith(name))
        ]
        if len(found) != 1:
            break
        chosen += found
    return chosen


def cuInit(thread: Thread, flags: int, is_limited: int, wanted: str, launches_block: int = 0) -> None:
    process = thread.process
    require(flags == 0, Cuda.INVALID_VALUE)
    if process.is_initialised:
        return
    usable: list[Device] = []
    for gpu in process.machine.gpus:
        ready = [each for each in gpu.instances if each.compute_profile is not None]
        usable += [] if gpu.is_lost else ready if gpu.mig else [gpu]
    devices = [device for device in usable if can_open(process.machine, thread.payload, device)]
    devices = _choose(devices, wanted) if is_limited else devices
    require(devices, Cuda.NO_DEVICE)
    slices: list[Device] = [device for device in devices if isinstance(device, Instance)]
    process.devices = slices[:1] or devices
    process.launches_block = bool(launches_block)
    process.is_initialised = True


def cuDeviceGetCount(thread: Thread) -> int:
    return len(thread.process.devices)


def cuDeviceGet(thread: Thread, ordinal: int) -> int:
    thread.process.device(ordinal)
    return ordinal


def cuDeviceGetName(thread: Thread, ordinal: int) -> str:
    device = thread.process.device(ordinal)
    return device.gpu.model.name + (f" MIG {device.profile.name}" if isinstance(device, Instance) else "")


def cuDeviceGetUuid(thread: Thread, ordinal: int) -> bytes:
    device = thread.process.device(ordinal)
    # The first version names a slice's parent.
    uuid = device.uuid if thread.export.endswith("_v2") else device.gpu.uuid
    return bytes.fromhex(uuid[4:].replace("-", ""))


def cuDeviceGetPCIBusId(thread: Thread, ordinal: int) -> str:
    return f"0000:{thread.process.device(ordinal).gpu.bus:02X}:00.0"


def cuDeviceTotalMem(thread: Thread, ordinal: int) -> int:
    return thread.process.device(ordinal).heap.total


def cuDeviceGetAttribute(thread: Thread, attribute: int, ordinal: int) -> int:
    gpu = thread.process.device(ordinal).gpu
    major, minor = gpu.model.capability
    # Threads in a block, warp size, multiprocessors, bus, their threads, capability, and some features.
    known = {1: 1024, 10: 32, 16: gpu.model.multiprocessors, 33: gpu.bus, 39: 2048, 75: major, 76: minor}
    return known.get(attribute, int(attribute in (41, 83, 95, 102, 115)))


def _open(process: Process, ordinal: int) -> Context:
    require(not process.device(ordinal).gpu.is_lost, Cuda.LAUNCH_FAILED)
    context = Context(ordinal, [process.acquire(ordinal, process.machine.description.context_mib * MIB)])
    process.contexts.append(context)
    return context


def _close(process: Process, context: Context) -> None:
    process.finish(context.last)
    context.references = 0
    process.contexts.remove(context)
    for block in context.overhead:
        process.release(block)
    for address in [address for address, each in process.mappings.items() if each.context is context]:
        process.unmap(address)


def _context(thread: Thread, handle: int) -> Context:
    if handle == 0:
        return thread.context
    context = thread.process.find(handle, Context, Cuda.INVALID_CONTEXT)
    require(context.references > 0, Cuda.CONTEXT_IS_DESTROYED)
    return context


def cuCtxCreate(thread: Thread, ordinal: int) -> int:
    thread.stack.append(_open(thread.process, ordinal))
    return thread.process.add(thread.stack[-1])


def cuCtxDestroy(thread: Thread, handle: int) -> None:
    require(handle, Cuda.INVALID_VALUE)
    context = _context(thread, handle)
    _close(thread.process, context)
    if thread.stack[-1:] == [context]:
        thread.stack.pop()


def cuGreenCtxCreate(thread: Thread, ordinal: int) -> int:
    return cuDevicePrimaryCtxRetain(thread, ordinal)


def cuGreenCtxDestroy(thread: Thread, handle: int) -> None:
    cuDevicePrimaryCtxRelease(thread, _context(thread, handle).ordinal)


def cuDevicePrimaryCtxRetain(thread: Thread, ordinal: int) -> int:
    process = thread.process
    context = process.primaries.get(ordinal)
    if context and context.references > 0:
        context.references += 1
        return process.handle_of(context)
    # It keeps its handle from one life to the next.
    fresh = process.primaries[ordinal] = _open(process, ordinal)
    handle = process.handle_of(context or fresh)
    process.objects[handle] = fresh
    return handle


def cuDevicePrimaryCtxRelease(thread: Thread, ordinal: int) -> None:
    require(cuDevicePrimaryCtxGetState(thread, ordinal)[1], Cuda.INVALID_CONTEXT)
    context = thread.process.primaries[ordinal]
    if context.references == 1:
        _close(thread.process, context)
    else:
        context.references -= 1


def cuDevicePrimaryCtxReset(thread: Thread, ordinal: int) -> None:
    if cuDevicePrimaryCtxGetState(thread, ordinal)[1]:
        _close(thread.process, thread.process.primaries[ordinal])


def cuDevicePrimaryCtxGetState(thread: Thread, ordinal: int) -> tuple[int, bool]:
    thread.process.device(ordinal)
    context = thread.process.primaries.get(ordinal)
    return 0, context is not None and context.references > 0


def cuCtxSetCurrent(thread: Thread, handle: int) -> None:
    thread.stack[-1:] = [_context(thread, handle)] if handle else []


def cuCtxGetCurrent(thread: Thread) -> int:
    return thread.process.handle_of(thread.stack[-1]) if thread.stack else 0


def cuCtxPushCurrent(thread: Thread, handle: int) -> None:
    require(handle, Cuda.INVALID_CONTEXT)
    thread.stack.append(_context(thread, handle))


def cuCtxPopCurrent(thread: Thread) -> int:
    require(thread.stack, Cuda.INVALID_CONTEXT)
    return thread.process.handle_of(thread.stack.pop())


def cuCtxGetDevice(thread: Thread, handle: int = 0) -> int:
    return _context(thread, handle).ordinal


def cuCtxGetId(thread: Thread, handle: int) -> int:
    return id(_context(thread, handle))


def cuCtxSynchronize(thread: Thread, handle: int = 0) -> None:
    thread.process.synchronise(_context(thread, handle).last)


def cuCtxSetLimit(thread: Thread, limit: int, value: int) -> None:
    context = thread.context
    growth = value - context.limits.get(limit, 0)
    if limit == MALLOC_HEAP_LIMIT and growth > 0:
        context.overhead.append(thread.process.acquire(context.ordinal, footprint(growth)))
    context.limits[limit] = value


def cuCtxGetLimit(thread: Thread, limit: int) -> int:
    return thread.context.limits.get(limit, 0)


def cuModuleLoadData(thread: Thread) -> int:
    _context(thread, 0)
    return thread.process.add(Module())


def cuLibraryLoadData(thread: Thread) -> int:
    return thread.process.add(Module())


def cuModuleGetLoadingMode(thread: Thread) -> int:
    return LAZY_LOADING


def cuModuleUnload(thread: Thread, handle: int) -> None:
    thread.process.pop(handle, Module)


def cuModuleGetFunction(thread: Thread, handle: int, name: str) -> int:
    thread.process.get(handle, Module)
    # The lowest bit tells the library that a launch has a parameter to read.
    function = thread.process.add(Function(name))
    return function | (name == "spin")


def cuKernelGetFunction(thread: Thread, handle: int) -> int:
    thread.process.get(handle & ~1, Function)
    return handle


cuModuleLoad = cuModuleLoadDataEx = cuModuleLoadFatBinary = cuModuleLoadData
cuLibraryLoadFromFile = cuLibraryLoadData
cuFuncLoad = cuKernelGetFunction
cuLibraryUnload = cuModuleUnload
cuLibraryGetKernel = cuModuleGetFunction
