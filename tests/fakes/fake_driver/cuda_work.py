"""CUDA's streams, events, launches and graphs. A function here serves the exports of its name."""

from dataclasses import dataclass

from .cuda_contexts import Function
from .cuda_memory import map_from_pool
from .engine import Work
from .memory import SMALL_GRANULE, round_up
from .process import LEGACY_STREAM, Context, Graph, Node, Stream, Thread
from .status import Cuda, Refusal, require

OTHER_KERNEL_NS = 10_000
EVENT_WITHOUT_TIMING = 2
AUTO_FREE_ON_LAUNCH = 1
GRAPH_MEMORY_USED = (0, 1)
NODE_TYPES = {"kernel": 0, "child": 4, "alloc": 10, "free": 11}


@dataclass
class Event:
    context: Context
    flags: int
    mark: Work | None = None
    capture: Graph | None = None


@dataclass
class Executable:
    nodes: list[Node]
    flags: int


def cuStreamCreate(thread: Thread) -> int:
    return thread.process.add(Stream(thread.context))


def cuStreamDestroy(thread: Thread, handle: int) -> None:
    thread.process.pop(handle, Stream)


def cuStreamSynchronize(thread: Thread, handle: int) -> None:
    thread.refuse_during_captures()
    thread.process.synchronise(thread.idle_stream(handle).last)


def cuStreamQuery(thread: Thread, handle: int) -> None:
    thread.refuse_during_captures()
    thread.process.finish(thread.process.copy_awaits)
    last = thread.idle_stream(handle).last
    require(last is None or last.is_done(), Cuda.NOT_READY)


def cuStreamGetCtx(thread: Thread, handle: int) -> int:
    return thread.process.handle_of(thread.stream(handle).context)


def cuStreamGetDevice(thread: Thread, handle: int) -> int:
    return thread.stream(handle).context.ordinal


def cuStreamGetId(thread: Thread, handle: int) -> int:
    return id(thread.stream(handle))


def cuStreamWaitEvent(thread: Thread, handle: int, event: int) -> None:
    stream = thread.stream(handle)
    stream.last = stream.context.last if thread.process.get(event, Event).mark else stream.last


def cuStreamBeginCapture(thread: Thread, handle: int, mode: int = 0, graph: Graph | None = None) -> None:
    stream = thread.stream(handle)
    require(stream is not stream.context.streams.get(LEGACY_STREAM), Cuda.STREAM_CAPTURE_UNSUPPORTED)
    require(stream.capture is None, Cuda.ILLEGAL_STATE)
    stream.capture = graph or Graph()
    thread.process.captures[stream.capture] = thread, mode


def cuStreamBeginCaptureToGraph(thread: Thread, handle: int, graph: int, mode: int = 0) -> None:
    cuStreamBeginCapture(thread, handle, mode, thread.process.get(graph, Graph))


def cuStreamIsCapturing(thread: Thread, handle: int) -> int:
    capture = thread.stream(handle).capture
    return 0 if capture is None else 1 + capture.is_invalid


def cuStreamEndCapture(thread: Thread, handle: int) -> int:
    stream = thread.stream(handle)
    graph, stream.capture = stream.capture, None
    if graph is None:
        raise Refusal(Cuda.ILLEGAL_STATE)
    del thread.process.captures[graph]
    require(not graph.is_invalid, Cuda.STREAM_CAPTURE_INVALIDATED)
    return thread.process.handle_of(graph)


def cuThreadExchangeStreamCaptureMode(thread: Thread, mode: int) -> int:
    previous, thread.capture_mode = thread.capture_mode, mode
    return previous


def cuEventCreate(thread: Thread, flags: int) -> int:
    return thread.process.add(Event(thread.context, flags))


def cuEventDestroy(thread: Thread, handle: int) -> None:
    _event(thread, handle)
    del thread.process.objects[handle]


def _event(thread: Thread, handle: int) -> Event:
    event = thread.process.get(handle, Event)
    require(event.context.references > 0, Cuda.CONTEXT_IS_DESTROYED)
    return event


def _mark(thread: Thread, handle: int) -> Work | None:
    event = _event(thread, handle)
    if event.capture:
        event.capture.is_invalid = True
        raise Refusal(Cuda.CAPTURED_EVENT)
    return event.mark


def cuEventRecord(thread: Thread, handle: int, stream_handle: int) -> None:
    event, stream = _event(thread, handle), thread.stream(stream_handle)
    require(event.context is stream.context, Cuda.INVALID_HANDLE)
    event.capture = stream.capture
    event.mark = None if stream.capture else thread.process.submit(stream, 0)


def cuEventQuery(thread: Thread, handle: int) -> None:
    thread.refuse_during_captures()
    thread.process.finish(thread.process.copy_awaits)
    mark = _mark(thread, handle)
    require(mark is None or mark.is_done(), Cuda.NOT_READY)


def cuEventSynchronize(thread: Thread, handle: int) -> None:
    thread.process.synchronise(_mark(thread, handle))


def cuEventElapsedTime(thread: Thread, *events: int) -> float:
    times = []
    for handle in events:
        mark = _mark(thread, handle)
        if mark is None or _event(thread, handle).flags & EVENT_WITHOUT_TIMING:
            raise Refusal(Cuda.INVALID_HANDLE)
        require(mark.is_done(), Cuda.NOT_READY)
        times.append(mark.finished_ns or 0)
    return (times[1] - times[0]) / 1e6


def _duration_ns(thread: Thread, handle: int, parameter: int) -> int:
    return parameter if thread.process.get(handle & ~1, Function).name == "spin" else OTHER_KERNEL_NS


def cuLaunchKernel(thread: Thread, function: int, stream_handle: int, parameter: int) -> None:
    duration_ns, stream = _duration_ns(thread, function, parameter), thread.stream(stream_handle)
    if stream.capture:
        stream.capture.nodes.append(Node("kernel", duration_ns=duration_ns))
    else:
        thread.process.submit(stream, duration_ns)


def cuParamSetv(thread: Thread, function: int, parameter: int) -> None:
    thread.process.get(function & ~1, Function).nanoseconds = parameter


def cuLaunch(thread: Thread, function: int, stream: int = 0) -> None:
    cuLaunchKernel(thread, function, stream, thread.process.get(function & ~1, Function).nanoseconds)


def cuLaunchHostFunc(thread: Thread, stream: int) -> int:
    """Returns an event, for which a thread of the library's then waits."""
    event = cuEventCreate(thread, 0)
    cuEventRecord(thread, event, stream)
    return event


def cuGraphCreate(thread: Thread) -> int:
    return thread.process.add(Graph())


def cuGraphDestroy(thread: Thread, handle: int) -> None:
    thread.process.pop(handle, Graph)


def _add_node(thread: Thread, graph: int, node: Node) -> int:
    thread.process.get(graph, Graph).nodes.append(node)
    return thread.process.add(node)


def cuGraphAddKernelNode(thread: Thread, graph: int, function: int, parameter: int) -> int:
    return _add_node(thread, graph, Node("kernel", duration_ns=_duration_ns(thread, function, parameter)))


def cuGraphAddMemAllocNode(thread: Thread, graph: int, size: int) -> tuple[int, int]:
    address = thread.process.reserve(size)
    return _add_node(thread, graph, Node("alloc", address, size)), address


def cuGraphAddMemFreeNode(thread: Thread, graph: int, address: int) -> int:
    return _add_node(thread, graph, Node("free", address))


def cuGraphAddChildGraphNode(thread: Thread, graph: int, child: int) -> int:
    return _add_node(thread, graph, Node("child", child=Graph(list(thread.process.get(child, Graph).nodes))))


def cuGraphGetNodes(thread: Thread, graph: int) -> list[int]:
    nodes = thread.process.get(graph, Graph).nodes
    return [len(nodes), *map(thread.process.handle_of, nodes)]


def cuGraphNodeGetType(thread: Thread, node: int) -> int:
    return NODE_TYPES[thread.process.get(node, Node).kind]


def cuGraphMemAllocNodeGetParams(thread: Thread, handle: int) -> tuple[int, int, int]:
    node = thread.process.get(handle, Node)
    require(node.kind == "alloc", Cuda.INVALID_VALUE)
    return node.address, node.size, thread.context.ordinal


def cuGraphChildGraphNodeGetGraph(thread: Thread, handle: int) -> int:
    child = thread.process.get(handle, Node).child
    require(child, Cuda.INVALID_VALUE)
    return thread.process.handle_of(child)


def _flattened(graph: Graph) -> list[Node]:
    return [each for node in graph.nodes for each in (_flattened(node.child) if node.child else [node])]


def cuGraphInstantiate(thread: Thread, graph: int, flags: int = 0) -> int:
    return thread.process.add(Executable(_flattened(thread.process.get(graph, Graph)), flags))


def cuGraphExecDestroy(thread: Thread, handle: int) -> None:
    thread.process.pop(handle, Executable)


def cuGraphUpload(thread: Thread, handle: int, stream: int) -> None:
    live: dict[int, int] = {}
    peak = 0
    for node in thread.process.get(handle, Executable).nodes:
        if node.kind == "alloc" and node.address not in thread.process.mappings:
            live[node.address] = round_up(node.size, SMALL_GRANULE)
        elif node.kind == "free":
            live.pop(node.address, 0)
        peak = max(peak, sum(live.values()))
    if peak:
        thread.process.pool("graph", thread.stream(stream).context.ordinal).grow_for(peak)


def cuGraphLaunch(thread: Thread, handle: int, stream_handle: int) -> None:
    process, stream = thread.process, thread.idle_stream(stream_handle)
    executable = process.get(handle, Executable)
    for node in executable.nodes:
        if node.kind == "alloc" and node.address in process.mappings:
            require(executable.flags & AUTO_FREE_ON_LAUNCH, Cuda.INVALID_VALUE)
            process.unmap(node.address)
    cuGraphUpload(thread, handle, stream_handle)
    for node in executable.nodes:
        if node.kind == "alloc":
            map_from_pool(process.pool("graph", stream.context.ordinal), node.address, node.size)
        elif node.kind == "free" and node.address in process.mappings:
            process.unmap(node.address)
    process.submit(stream, sum(node.duration_ns for node in executable.nodes))


def cuDeviceGraphMemTrim(thread: Thread, ordinal: int) -> None:
    thread.process.pool("graph", ordinal).trim(0)


def cuDeviceGetGraphMemAttribute(thread: Thread, ordinal: int, attribute: int) -> int:
    pool = thread.process.pool("graph", ordinal)
    return pool.used if attribute in GRAPH_MEMORY_USED else pool.reserved


cuStreamCreateWithPriority = cuStreamCreate
cuEventRecordWithFlags = cuEventRecord
cuLaunchKernelEx = cuLaunchCooperativeKernel = cuLaunchCooperativeKernelMultiDevice = cuLaunchKernel
cuLaunchGrid = cuLaunchGridAsync = cuLaunch
cuGraphInstantiateWithFlags = cuGraphInstantiateWithParams = cuGraphInstantiate
