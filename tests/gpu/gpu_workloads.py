"""What the checks do on a GPU, in two exchangeable forms: with PyTorch, and with the driver's API alone."""

from __future__ import annotations

import hashlib
import importlib
import os
import random
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any

from cuda_driver import OUT_OF_MEMORY, Cuda, CudaError

MIB = 1 << 20
# PyTorch's three, and its setting for each.
ALLOCATORS = {"plain": "", "expandable": "expandable_segments:True", "async": "backend:cudaMallocAsync"}
# A server such as vLLM launches dozens of short graphs for each step.
REPLAYS = {"graph": 1, "small_graph": 32}


class Workload(ABC):
    """Nothing touches the GPU before `start`, so that a template may call `prepare` and then be forked."""

    def __init__(self) -> None:
        self.held: list[Any] = []
        self._batches: dict[str, Callable[[], object]] = {}

    @abstractmethod
    def prepare(self, size: int) -> None:
        """Makes a model of about that many bytes, always the same one, in the host's memory."""

    @abstractmethod
    def start(self) -> None:
        """Makes a context, and moves the model there if there is one."""

    @abstractmethod
    def predict(self) -> str:
        """A digest of an answer that depends on all of the model."""

    @abstractmethod
    def total_memory(self) -> int: ...

    @abstractmethod
    def release(self) -> None:
        """Frees what `fill` took."""

    @abstractmethod
    def _take(self, size: int, in_graph: bool) -> Any: ...

    @abstractmethod
    def _is_out_of_memory(self, error: BaseException) -> bool: ...

    @abstractmethod
    def _batch(self, load: str) -> Callable[[], object]:
        """Some milliseconds of "large" or "small" kernels, or of either in a "graph" or "small_graph"."""

    @abstractmethod
    def _synchronize(self) -> None: ...

    def fill(self, step: int, most: int, in_graph: bool) -> int:
        """Allocates until memory runs out or it has `most`, and says how much it has."""
        try:
            while len(self.held) * step < most:
                self.held.append(self._take(step, in_graph))
        except Exception as error:
            # Ending a capture that ran out of memory may fail in its turn.
            if not any(map(self._is_out_of_memory, filter(None, [error, error.__context__]))):
                raise
        return len(self.held) * step

    def rate(self, load: str, warm_up_s: float, seconds: float) -> float:
        """Batches a second."""
        if load not in self._batches:
            self._batches[load] = self._batch(load)
        for length_s in (warm_up_s, seconds):
            began, count = time.monotonic(), 0
            while count == 0 or time.monotonic() - began < length_s:
                self._batches[load]()
                self._synchronize()
                count += 1
        return count / (time.monotonic() - began)


class TorchWorkload(Workload):
    WIDTH = 2048

    def __init__(self, allocator: str, device: str = "cuda") -> None:
        super().__init__()
        os.environ.pop("PYTORCH_ALLOC_CONF", None)
        os.environ.pop("PYTORCH_CUDA_ALLOC_CONF", None)
        if ALLOCATORS[allocator]:
            os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ALLOCATORS[allocator]
        self._torch: Any = importlib.import_module("torch")
        self._allocator = allocator
        self._device = device
        self._layers: list[Any] = []

    def prepare(self, size: int) -> None:
        torch, width = self._torch, self.WIDTH
        first = torch.randn(width, width, generator=torch.Generator().manual_seed(1)) / width**0.5
        self._layers = [first.roll(shift, 1) for shift in range(max(size // (4 * width * width), 1))]

    def start(self) -> None:
        self._layers = [layer.to(self._device) for layer in self._layers]
        # This loads the kernel that `fill` uses, which takes memory too.
        self._torch.empty(MIB, dtype=self._torch.uint8, device=self._device).fill_(1)
        self._synchronize()
        if self._device == "cuda":
            backend = self._torch.cuda.get_allocator_backend()
            segments = self._torch.cuda.memory_snapshot() if backend == "native" else []
            is_expandable = any(segment.get("is_expandable") for segment in segments)
            found = "async" if backend != "native" else "expandable" if is_expandable else "plain"
            if found != self._allocator:
                raise RuntimeError(f"PyTorch uses its {found} allocator, and not the {self._allocator} one")

    def predict(self) -> str:
        values = self._torch.linspace(-1, 1, self.WIDTH, device=self._device).unsqueeze(0)
        for layer in self._layers:
            values = values + self._torch.tanh(values @ layer)
        return hashlib.sha256(repr(values.tolist()).encode()).hexdigest()

    def total_memory(self) -> int:
        cuda = self._torch.cuda
        return int(max(cuda.mem_get_info()[1], cuda.get_device_properties(0).total_memory))

    def release(self) -> None:
        self.held.clear()
        self._synchronize()
        self._torch.cuda.empty_cache()

    def _captured(self, work: Callable[[], Any]) -> tuple[Any, Any]:
        graph = self._torch.cuda.CUDAGraph()
        with self._torch.cuda.graph(graph):
            result = work()
        return graph, result

    def _take(self, size: int, in_graph: bool) -> Any:
        def allocate() -> Any:
            return self._torch.empty(size, dtype=self._torch.uint8, device=self._device).fill_(1)

        taken = self._captured(allocate) if in_graph else allocate()
        if in_graph:
            taken[0].replay()
        self._synchronize()
        return taken

    def _is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, self._torch.cuda.OutOfMemoryError) or "out of memory" in str(error)

    def _batch(self, load: str) -> Callable[[], object]:
        torch = self._torch
        width = 8 if load.startswith("small") else self.WIDTH
        matrix = torch.randn(width, width, device=self._device)
        product = torch.empty_like(matrix)

        def multiply() -> None:
            for _ in range(200 if load == "small" else 16):
                torch.mm(matrix, matrix, out=product)

        if not load.endswith("graph"):
            return multiply
        # cuBLAS cannot set itself up during a capture.
        multiply()
        graph, _ = self._captured(multiply)
        # A graph does not keep the tensors that it uses alive, so this does.
        return lambda: ([graph.replay() for _ in range(REPLAYS[load])], multiply)

    def _synchronize(self) -> None:
        if self._device == "cuda":
            self._torch.cuda.synchronize()


class DriverWorkload(Workload):
    """Its allocators make the calls that PyTorch's make."""

    LAYER = 2 * MIB
    ON_FIRST_DEVICE = struct.pack("4i16x", 1, 0, 1, 0)  # a CUmemAllocationProp

    def __init__(self, allocator: str) -> None:
        super().__init__()
        self._allocator = allocator
        self._weights = b""
        self._layers = 0

    def prepare(self, size: int) -> None:
        self._weights = random.Random(1).randbytes(self.LAYER)
        self._layers = max(size // self.LAYER, 1)

    def start(self) -> None:
        self._cuda = Cuda()
        self._stream = self._cuda.make("cuStreamCreate", 0)
        self._addresses = [self._cuda.alloc(self.LAYER) for _ in range(self._layers)]
        for shift, address in enumerate(self._addresses):
            self._cuda.write(address, self._weights[shift:] + self._weights[:shift])
        # Loading the kernel is not allowed during a capture.
        self._cuda.spin(1, self._stream)

    def predict(self) -> str:
        self._cuda.spin(1000, self._stream)
        digest = hashlib.sha256()
        for address in self._addresses:
            digest.update(self._cuda.read(address, self.LAYER))
        return digest.hexdigest()

    def total_memory(self) -> int:
        return max(self._cuda.mem_info()[1], self._cuda.make("cuDeviceTotalMem", self._cuda.device))

    def release(self) -> None:
        while self.held:
            self._cuda.call(*self.held.pop())
        self._synchronize()

    def _captured(self, work: Callable[[], object]) -> int:
        graph = c_void_p()
        self._cuda.call("cuStreamBeginCapture", self._stream, 0)
        try:
            work()
        finally:
            self._cuda.call("cuStreamEndCapture", self._stream, byref(graph))
        return self._cuda.make("cuGraphInstantiateWithFlags", graph, 0)

    def _take(self, size: int, in_graph: bool) -> Any:
        """Returns the call that frees it."""
        cuda, stream = self._cuda, self._stream
        if in_graph and self._allocator == "async":
            executable = self._captured(lambda: cuda.make("cuMemAllocAsync", size, stream))
            cuda.call("cuGraphLaunch", executable, stream)
            return "cuGraphExecDestroy", executable
        if in_graph:
            cuda.call("cuGraphLaunch", self._captured(lambda: cuda.spin(1, stream)), stream)
        if self._allocator == "async":
            return "cuMemFreeAsync", cuda.make("cuMemAllocAsync", size, stream), stream
        if self._allocator == "plain":
            return "cuMemFree", cuda.alloc(size)
        handle = cuda.make("cuMemCreate", size, self.ON_FIRST_DEVICE, 0)
        address = cuda.make("cuMemAddressReserve", size, 0, 0, 0)
        cuda.call("cuMemMap", address, size, 0, handle, 0)
        cuda.call("cuMemRelease", handle)
        return "cuMemUnmap", address, size

    def _is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, CudaError) and error.status == OUT_OF_MEMORY

    def _batch(self, load: str) -> Callable[[], object]:
        def launch() -> None:
            for rounds in [100] * 50 if load.startswith("small") else [2_000_000] * 4:
                self._cuda.spin(rounds, self._stream)

        if not load.endswith("graph"):
            return launch
        executable = self._captured(launch)

        def replay() -> None:
            for _ in range(REPLAYS[load]):
                self._cuda.call("cuGraphLaunch", executable, self._stream)

        return replay

    def _synchronize(self) -> None:
        self._cuda.synchronize()


def make(kind: str, allocator: str = "plain") -> Workload:
    return TorchWorkload(allocator) if kind == "torch" else DriverWorkload(allocator)
