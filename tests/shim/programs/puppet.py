"""Uses CUDA as it is told: evaluates each line of its input, and answers with a line of JSON."""

import ctypes
import json
import os
import struct
import sys
import threading
import time
from ctypes import byref, c_uint64, c_void_p

from cuda_driver import OUT_OF_MEMORY, SPIN_PTX, Cuda, CudaError

MIB = 1 << 20
ON_DEVICE, ON_HOST = 1, 2
FLOAT = 0x20
cuda = None
kept = {}


def start(ordinal=0):
    global cuda
    cuda = Cuda(ordinal)
    cuda.call("cuCtxSetCurrent", cuda.context)


def packed(layout, *values):
    return ctypes.create_string_buffer(struct.pack(layout, *values), 128)


def properties(location=ON_DEVICE):
    return packed("4i", 1, 0, location, 0)


def used_mib():
    free, total = cuda.mem_info()
    return (total - free) / MIB


def fill_up():
    """How many MiB it got."""
    count = 0
    while (status := cuda.status("cuMemAlloc", byref(c_uint64()), 2 * MIB)) == 0:
        count += 1
    assert status == OUT_OF_MEMORY
    return count * 2


def in_child(expression):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.write(writer, answer(expression).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(pid, 0)
    return json.loads(os.read(reader, 4096))


def fork_sleeper():
    """A child that lasts until this program's input ends."""
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)


def threads():
    return len(os.listdir("/proc/self/task"))


# Each family allocates that many bytes, and returns what frees them.


def plain(size, name="cuMemAlloc_v2", free="cuMemFree_v2", *more):
    address = cuda.make(name, size, *more)
    return lambda: cuda.call(free, address)


def pitched(size, name="cuMemAllocPitch_v2", free="cuMemFree_v2"):
    address = cuda.make(name, byref(c_uint64()), 4, size // 512, 4)
    return lambda: cuda.call(free, address)


def array(name, shape, *levels, destroy="cuArrayDestroy"):
    handle = cuda.make(name, shape, *levels)
    return lambda: cuda.call(destroy, handle)


def pooled(size, name="cuMemAllocAsync", *pool, free="cuMemFreeAsync"):
    address = cuda.make(name, size, *pool, 0)
    return lambda: (cuda.call(free, address, 0), cuda.synchronize())


def new_pool(location=ON_DEVICE):
    return cuda.make("cuMemPoolCreate", properties(location))


def virtual(size):
    handle = cuda.make("cuMemCreate", size, properties(), 0)
    return lambda: cuda.call("cuMemRelease", handle)


def capture(record):
    stream = cuda.make("cuStreamCreate", 1)
    cuda.call("cuStreamBeginCapture", stream, 0)
    record(stream)
    graph = c_uint64()
    cuda.call("cuStreamEndCapture", stream, byref(graph))
    return graph.value


def captured_memory(size):
    return capture(lambda on: cuda.call("cuMemFreeAsync", cuda.make("cuMemAllocAsync", size, on), on))


def memory_node(size):
    graph = cuda.make("cuGraphCreate", 0)
    cuda.make("cuGraphAddMemAllocNode", graph, None, 0, packed("4i88xQ", 1, 0, ON_DEVICE, 0, size))
    return graph


def graphed(graph, use):
    executable = cuda.make("cuGraphInstantiateWithFlags", graph, 0)

    def free():
        cuda.call("cuGraphExecDestroy", executable)
        cuda.synchronize()
        cuda.call("cuDeviceGraphMemTrim", 0)

    try:
        cuda.call(use, executable, 0)
    except CudaError:
        free()
        raise
    return free


def uploaded_at_once(size):
    executable = cuda.make("cuGraphInstantiateWithParams", memory_node(size), packed("Q", 2))
    return lambda: (cuda.call("cuGraphExecDestroy", executable), cuda.call("cuDeviceGraphMemTrim", 0))


def heap(size):
    cuda.call("cuCtxSetLimit", 2, size + 8 * MIB)
    return lambda: cuda.call("cuCtxSetLimit", 2, 8 * MIB)


FAMILIES = {
    "plain": plain,
    "plain_32": lambda size: plain(size, "cuMemAlloc", "cuMemFree"),
    "managed": lambda size: plain(size, "cuMemAllocManaged", "cuMemFree_v2", 1),
    "pitched": pitched,
    "pitched_32": lambda size: pitched(size, "cuMemAllocPitch", "cuMemFree"),
    "array": lambda size: array("cuArrayCreate_v2", packed("2Q2I", 1024, size // 4096, FLOAT, 1)),
    "array_32": lambda size: array("cuArrayCreate", packed("4I", 1024, size // 4096, FLOAT, 1)),
    "volume": lambda size: array("cuArray3DCreate_v2", packed("3Q3I", 256, 4, size // 4096, FLOAT, 1, 0)),
    "volume_32": lambda size: array("cuArray3DCreate", packed("6I", 256, 4, size // 4096, FLOAT, 1, 0)),
    "mipmapped": lambda size: array(
        "cuMipmappedArrayCreate",
        packed("3Q3I", 1024, size // 5120, 0, FLOAT, 1, 0),
        2,
        destroy="cuMipmappedArrayDestroy",
    ),
    "stream_ordered": pooled,
    "stream_ordered_per_thread": lambda size: pooled(
        size, "cuMemAllocAsync_ptsz", free="cuMemFreeAsync_ptsz"
    ),
    "own_pool": lambda size: pooled(size, "cuMemAllocFromPoolAsync", new_pool()),
    "own_pool_per_thread": lambda size: pooled(
        size, "cuMemAllocFromPoolAsync_ptsz", new_pool(), free="cuMemFree_v2"
    ),
    "virtual": virtual,
    "captured": lambda size: graphed(captured_memory(size), "cuGraphLaunch"),
    "captured_per_thread": lambda size: graphed(captured_memory(size), "cuGraphLaunch_ptsz"),
    "graph_node": lambda size: graphed(memory_node(size), "cuGraphUpload"),
    "graph_uploaded_at_once": uploaded_at_once,
    "heap_limit": heap,
}


def allocate(family, mib):
    if family.endswith("_32"):  # their names are also the base names of the current calls
        for name in ("cuMemAlloc", "cuMemAllocPitch", "cuMemFree", "cuArrayCreate", "cuArray3DCreate"):
            cuda._functions[name] = cuda.library[name]
    kept[family] = FAMILIES[family](mib * MIB)


def launcher(name, nanoseconds, stream=0):
    """Returns what launches that much work once, through the call of that name."""
    kernel = cuda.make("cuModuleGetFunction", cuda.make("cuModuleLoadData", SPIN_PTX), b"spin")
    length = c_uint64(nanoseconds)
    parameters = (c_void_p * 1)(ctypes.addressof(length))
    kept[kernel] = (length, parameters)  # the driver is given only their addresses
    shape = (1, 1, 1, 1, 1, 1, 0)
    arguments = (kernel, *shape, stream, parameters, None)
    if name.startswith("cuGraph"):
        graph = capture(lambda on: [cuda.spin(nanoseconds // 10, on) for _ in range(10)])
        arguments = (cuda.make("cuGraphInstantiateWithFlags", graph, 0), stream)
    elif "Ex" in name:
        arguments = (packed("7IQ", *shape, stream), kernel, parameters, None)
    elif "MultiDevice" in name:
        arguments = (packed("Q7I2Q", kernel, *shape, stream, ctypes.addressof(parameters)), 1, 0)
    elif name in ("cuLaunch", "cuLaunchGrid", "cuLaunchGridAsync"):
        cuda.call("cuParamSetv", kernel, 0, byref(length), 8)
        arguments = (kernel, 1, 1, stream)
    return lambda: cuda.status(name, *arguments)


def keep_launching(name="cuLaunchKernel", microseconds=2000, stream=0, synchronise=False):
    launch = launcher(name, microseconds * 1000, stream)

    def run():
        cuda.call("cuCtxGetDevice", byref(c_uint64()))
        while True:
            status = launch() or (synchronise and cuda.status("cuStreamSynchronize", stream))
            if status:
                kept["failure"] = status

    threading.Thread(target=run, daemon=True).start()


def spin_on_passing_streams():
    while True:
        stream = cuda.make("cuStreamCreate", 1)
        cuda.spin(10_000_000, stream)
        cuda.call("cuStreamDestroy", stream)
        cuda.synchronize()


def spin_and_copy_back():
    address = cuda.alloc(512)
    while True:
        cuda.spin(30_000_000)
        cuda.read(address, 4)


def spin_as_a_guest_of_the_context():
    while True:
        cuda.make("cuDevicePrimaryCtxRetain", 0)
        cuda.spin(30_000_000)
        cuda.call("cuDevicePrimaryCtxRelease", 0)
        cuda.synchronize()


def spin_with_pauses(work_ms, pause_ms):
    while True:
        cuda.spin(work_ms * 1_000_000)
        cuda.synchronize()
        time.sleep(pause_ms / 1000)


def map_into_array(array, handle):
    cuda.call("cuMemMapArrayAsync", packed("iQ40x2iQ", 0, array, 1, 0, handle), 1, 0)


def file_of(address):
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(c_void_p(address), found)
    return (found[0] or b"").decode()


def load_in_background(path):
    threading.Thread(target=ctypes.CDLL(None).dlopen, args=[path.encode(), 1], daemon=True).start()


def nvml(name, *arguments, gpu=0):
    library, device = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
    library.nvmlInit_v2()
    library.nvmlDeviceGetHandleByIndex_v2(gpu, byref(device))
    return library[name](device, *arguments)


def nvml_mib(gpu=0):
    """Total, free and used, by both versions of the call."""
    first, second = packed(""), packed("I", 40 | 2 << 24)
    assert nvml("nvmlDeviceGetMemoryInfo", first, gpu=gpu) == 0
    assert nvml("nvmlDeviceGetMemoryInfo_v2", second, gpu=gpu) == 0
    layouts = (("3Q", first), ("8xQ8x2Q", second))
    return [[figure / MIB for figure in struct.unpack_from(*each)] for each in layouts]


def nvml_processes(name, layout, room=4):
    count, rows = ctypes.c_uint(room), packed("")
    status = nvml(name, byref(count), rows if room else None)
    listed = struct.iter_unpack(layout, rows.raw[: struct.calcsize(layout) * min(count.value, room)])
    return [status, count.value, sorted([pid, memory / MIB] for pid, memory, *_ in listed)]


def answer(expression):
    try:
        return json.dumps(eval(expression), default=repr)
    except CudaError as error:
        return json.dumps({"status": error.status})


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(line), flush=True)
