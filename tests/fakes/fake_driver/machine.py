"""One fake machine: its description, its GPUs, its clients, and the faults that are planned for it."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import files
from .catalog import MODELS
from .hardware import Device, Gpu, Instance
from .status import Refusal

if TYPE_CHECKING:
    from .process import Process

T = TypeVar("T")
LONGEST_NAP_S = 0.05

handles = itertools.count(0x10000, 16)


@dataclass
class Description:
    gpus: int = 1
    model: str | Sequence[str] = "A100"
    memory_mib: int | None = 1024
    minors: Sequence[int] = ()
    driver: str = "580.95.05"
    without: Sequence[str] = ()
    mig: Sequence[int] = ()
    bridged: int = 0
    switched: int = 0
    context_mib: int = 16
    persistence: bool = False
    passthrough: bool = False
    profiles_need_mig: bool = False
    minor_changes_on_reset: bool = False
    cap_nodes: bool = True
    time_slice_us: int = 2000
    majors: tuple[int, int] | None = None  # of GPUs and capabilities, to make real nodes in /dev


@dataclass
class Fault:
    status: int | None  # None hangs
    gpu: int | None
    times: int | None = None


@dataclass(eq=False)
class Client:
    """A process that has loaded one of the libraries, for as long as it keeps its first connection."""

    machine: "Machine"
    pid: int
    is_root: bool
    is_alive: bool = True
    objects: dict[int, Any] = field(default_factory=dict)

    def add(self, thing: object) -> int:
        handle = next(handles)
        self.objects[handle] = thing
        return handle

    def handle_of(self, thing: object) -> int:
        return next((key for key, known in self.objects.items() if known is thing), 0) or self.add(thing)

    def find(self, handle: int, kind: type[T], status: int) -> T:
        thing = self.objects.get(handle)
        if not isinstance(thing, kind):
            raise Refusal(status)
        return thing

    def wait(self, is_over: Callable[[], object], nap_s: Callable[[], float] = lambda: LONGEST_NAP_S) -> None:
        while not is_over():
            if not self.is_alive:
                raise ConnectionError
            self.machine.changed.wait(min(nap_s(), LONGEST_NAP_S))

    def end(self) -> None:
        self.is_alive = False


@dataclass
class EventSet:
    masks: dict[Gpu, int] = field(default_factory=dict)
    events: list[tuple[Gpu, int, int, int | None]] = field(default_factory=list)  # type, data and instance


@dataclass(eq=False)
class NvmlClient(Client):
    sessions: int = 0
    visible: list[Gpu] = field(default_factory=list)
    attached: set[Gpu] = field(default_factory=set)


class Machine:
    def __init__(self, description: Description, folder: Path) -> None:
        self.description = description
        self.release = int(description.driver.split(".")[0])
        self.started_s = time.monotonic()
        # Whoever reads or changes anything holds this.
        self.changed = threading.Condition()
        self.processes: dict[int, Process] = {}
        self.monitors: dict[int, NvmlClient] = {}
        self.faults: dict[str, Fault] = {}
        self.calls: Counter[str] = Counter()
        self.hanging: list[tuple[str, Client]] = []
        self.nodes = files.Nodes(Path("/dev") if description.majors else folder / "dev", description.majors)
        self.gpus = [self._make_gpu(index) for index in range(description.gpus)]
        for name in [*files.CONTROL_MINORS, *(node for gpu in self.gpus for node in gpu.nodes)]:
            self.nodes.make(name)

    def _make_gpu(self, index: int) -> Gpu:
        wanted = self.description
        model = MODELS[wanted.model if isinstance(wanted.model, str) else wanted.model[index]]
        minor = wanted.minors[index] if wanted.minors else index
        gpu = Gpu(index, model, wanted.memory_mib or model.memory_mib, minor, wanted.time_slice_us * 1000)
        gpu.mig = gpu.pending_mig = index in wanted.mig
        return gpu

    def users(self, device: Device) -> dict[int, int]:
        """The bytes that each process has there, which for a GPU includes its slices."""
        places = device.devices if isinstance(device, Gpu) else [device]
        held = {pid: process.bytes_on(places) for pid, process in self.processes.items()}
        return {pid: size for pid, size in held.items() if size is not None}

    def publish_caps(self, instance: Instance) -> None:
        if self.description.cap_nodes:
            for name in instance.nodes[: 2 if instance.compute_profile is None else 3]:
                self.nodes.make(name)

    def reset(self, gpu: Gpu) -> None:
        gpu.mig = gpu.pending_mig
        gpu.instances.clear()
        gpu.figures.remap_pending = gpu.figures.recovery_action = 0
        if self.description.minor_changes_on_reset:
            (self.nodes.folder / gpu.nodes[0]).unlink()
            gpu.minor = max(each.minor for each in self.gpus) + 1
            self.nodes.make(gpu.nodes[0])

    def raise_event(self, gpu: Gpu, kind: int, data: int, instance: int | None = None) -> None:
        for monitor in self.monitors.values():
            for thing in monitor.objects.values():
                if isinstance(thing, EventSet) and thing.masks.get(gpu, 0) & kind:
                    thing.events.append((gpu, kind, data, instance))

    def suffer(self, name: str, client: Client, gpus: Sequence[Gpu]) -> None:
        """Hangs or fails, if a test has asked for that."""
        fault = self.faults.get(name)
        if fault is None or fault.gpu not in [None, *(gpu.index for gpu in gpus)]:
            return
        if fault.status is None:
            self.hanging.append((name, client))
            try:
                client.wait(lambda: self.faults.get(name) is not fault)
            finally:
                self.hanging.remove((name, client))
            self.suffer(name, client, gpus)
            return
        if fault.times is not None:
            fault.times -= 1
            if fault.times == 0:
                del self.faults[name]
        raise Refusal(fault.status)
