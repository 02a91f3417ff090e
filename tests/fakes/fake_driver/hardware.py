"""GPUs and their MIG instances."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from .catalog import MIB, Model, Profile
from .engine import Engine
from .memory import GRANULE, Cells, Heap
from .status import Nvml, require

FIRST_PCI_BUS = 0x1A
CAPS_PER_INSTANCE = 9
INSTANCES_PER_GPU = 15
FIRST_INSTANCE_CAP = 3

_serials = itertools.count(1)


@dataclass
class Figures:
    """What a test may set."""

    temperature: int = 41
    memory_temperature: int = 47
    power_mw: int = 62_000
    power_limit_mw: int = 400_000
    throttle_reasons: int = 0
    utilization: int | None = None
    memory_utilization: int | None = None
    sm_activity: int | None = None
    dram_activity: int | None = None
    encoder: int = 0
    decoder: int = 0
    sm_clock: int = 1410
    memory_clock: int = 1593
    ecc_corrected: int = 0
    ecc_uncorrected: int = 0
    remap_pending: int = 0
    remap_failed: int = 0
    recovery_action: int = 0


def cap_minor(gpu_minor: int, instance: int, compute_instance: int = -1) -> int:
    place = gpu_minor * INSTANCES_PER_GPU + instance
    return FIRST_INSTANCE_CAP + place * CAPS_PER_INSTANCE + compute_instance + 1


class Gpu:
    def __init__(self, index: int, model: Model, memory_mib: int, minor: int, turn_ns: int) -> None:
        self.index = index
        self.model = model
        self.minor = minor
        self.uuid = f"GPU-fa4e0000-0000-0000-0000-{index:012}"
        self.bus = FIRST_PCI_BUS + index
        self.turn_ns = turn_ns
        self.spent_ns: Counter[int] = Counter()
        self.heap = Heap(Cells(), 0, memory_mib * MIB)
        self.engine = Engine(turn_ns, self.spent_ns)
        self.figures = Figures()
        self.profiles = [
            replace(profile, memory_mib=profile.memory_mib * memory_mib // model.memory_mib // 2 * 2)
            for profile in model.profiles
        ]
        self.instances: list[Instance] = []
        self.mig = False
        self.pending_mig = False
        self.is_lost = False
        self.corrupts = False

    @property
    def gpu(self) -> "Gpu":
        return self

    @property
    def nodes(self) -> list[str]:
        return [f"nvidia{self.minor}"]

    @property
    def devices(self) -> "list[Device]":
        return [self, *self.instances]

    def profile(self, profile_id: int) -> Profile:
        found = [profile for profile in self.profiles if profile.id == profile_id]
        require(found, Nvml.NOT_SUPPORTED if not self.profiles else Nvml.INVALID_ARGUMENT)
        return found[0]

    def free_starts(self, profile: Profile) -> list[int]:
        taken = {each.start + step for each in self.instances for step in range(each.profile.size)}
        starts = [start for start in profile.starts if taken.isdisjoint(range(start, start + profile.size))]
        return starts if self.room_for(profile) > 0 else []

    def room_for(self, profile: Profile) -> int:
        return profile.most - sum(each.profile == profile for each in self.instances)

    def cut(self, profile: Profile, start: int) -> "Instance":
        require(self.mig, Nvml.NOT_SUPPORTED)
        require(start in profile.starts, Nvml.INVALID_ARGUMENT)
        require(start in self.free_starts(profile), Nvml.INSUFFICIENT_RESOURCES)
        slices = max(each.size for each in self.profiles)
        first_byte = self.heap.total // slices * start // GRANULE * GRANULE
        # Ids count through a binary tree of the memory slices, from its root.
        instance_id = slices // profile.size - 1 + start // profile.size
        heap = Heap(self.heap.cells, first_byte, profile.memory_mib * MIB)
        instance = Instance(self, profile, start, instance_id, heap, Engine(self.turn_ns, self.spent_ns))
        self.instances.append(instance)
        return instance


@dataclass(eq=False)
class Instance:
    """A GPU instance. It has at most one compute instance, whose id is 0."""

    gpu: Gpu
    profile: Profile
    start: int
    id: int
    heap: Heap
    engine: Engine
    compute_profile: int | None = None
    uuid: str = field(default_factory=lambda: f"MIG-fa4e0000-0000-0000-0001-{next(_serials):012}")

    @property
    def nodes(self) -> list[str]:
        minors = [cap_minor(self.gpu.minor, self.id), cap_minor(self.gpu.minor, self.id, 0)]
        return [*self.gpu.nodes, *(f"nvidia-caps/nvidia-cap{minor}" for minor in minors)]


Device = Gpu | Instance
