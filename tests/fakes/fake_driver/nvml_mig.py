"""NVML's MIG calls. A function here serves the exports of its name."""

from dataclasses import dataclass

from .catalog import HOPPER, Profile
from .hardware import Gpu, Instance
from .machine import NvmlClient
from .nvml_devices import device_of, gpu_of
from .status import Nvml, Refusal, require

PROFILE_COUNT = 0x11
# By NVML's enumeration, which for these is also the id.
SLICES_OF_COMPUTE_PROFILE = [1, 2, 3, 4, 7, 8, 6, 1]
MULTIPROCESSORS_IN_A_SLICE = 14


@dataclass(frozen=True)
class InstanceHandle:
    """NVML has three kinds of handle to what is one thing here, and refuses the wrong kind."""

    instance: Instance
    is_compute: bool


def _handle(client: NvmlClient, instance: Instance, is_compute: bool = False) -> int:
    wanted = InstanceHandle(instance, is_compute)
    return next((key for key, known in client.objects.items() if known == wanted), 0) or client.add(wanted)


def _instance(client: NvmlClient, handle: int, is_compute: bool = False) -> Instance:
    found = client.find(handle, InstanceHandle, Nvml.INVALID_ARGUMENT)
    instance = found.instance
    exists = instance in instance.gpu.instances and not (is_compute and instance.compute_profile is None)
    require(exists and found.is_compute == is_compute, Nvml.INVALID_ARGUMENT)
    require(not instance.gpu.is_lost, Nvml.GPU_IS_LOST)
    return instance


def _capable(client: NvmlClient, handle: int) -> Gpu:
    gpu = gpu_of(client, handle)
    require(gpu.profiles, Nvml.NOT_SUPPORTED)
    return gpu


def _listing(client: NvmlClient, handle: int) -> Gpu:
    gpu = _capable(client, handle)
    require(gpu.mig or not client.machine.description.profiles_need_mig, Nvml.NOT_SUPPORTED)
    return gpu


def _enabled(client: NvmlClient, handle: int) -> Gpu:
    gpu = _capable(client, handle)
    require(gpu.mig, Nvml.NOT_SUPPORTED)
    return gpu


def _require_root(client: NvmlClient) -> None:
    # A machine without real nodes serves tests that have no root.
    require(client.is_root or not client.machine.description.majors, Nvml.NO_PERMISSION)


def _mig_device(client: NvmlClient, handle: int) -> Instance:
    device = device_of(client, handle)
    if not isinstance(device, Instance):
        raise Refusal(Nvml.NOT_SUPPORTED)
    return device


def nvmlDeviceGetMigMode(client: NvmlClient, handle: int) -> tuple[bool, bool]:
    gpu = _capable(client, handle)
    return gpu.mig, gpu.pending_mig


def nvmlDeviceSetMigMode(client: NvmlClient, handle: int, mode: int) -> int:
    """Returns the activation's status, which may be a failure though the call succeeds."""
    machine, gpu = client.machine, _capable(client, handle)
    _require_root(client)
    gpu.pending_mig = bool(mode)
    if gpu.mig == gpu.pending_mig:
        return 0
    is_watched = any(gpu in other.attached for other in machine.monitors.values() if other is not client)
    needs_reset = gpu.model.architecture < HOPPER
    if is_watched or gpu.instances or machine.users(gpu):
        gpu.pending_mig = gpu.pending_mig if needs_reset else gpu.mig
        return Nvml.IN_USE
    if needs_reset and machine.description.passthrough:
        return Nvml.RESET_REQUIRED
    machine.reset(gpu)
    return 0


def nvmlDeviceGetGpuInstanceProfileInfo(client: NvmlClient, handle: int, index: int) -> tuple[int | str, ...]:
    gpu = _listing(client, handle)
    require(index < PROFILE_COUNT, Nvml.INVALID_ARGUMENT)
    found = [profile for profile in gpu.profiles if profile.index == index]
    require(found, Nvml.NOT_SUPPORTED)
    each = found[0]
    multiprocessors = each.compute * MULTIPROCESSORS_IN_A_SLICE
    return each.id, each.compute, each.most, multiprocessors, each.memory_mib, f"MIG {each.name}"


def nvmlDeviceGetGpuInstancePossiblePlacements(client: NvmlClient, handle: int, profile_id: int) -> list[int]:
    profile = _listing(client, handle).profile(profile_id)
    return [len(profile.starts), *(value for start in profile.starts for value in (start, profile.size))]


def nvmlDeviceGetGpuInstanceRemainingCapacity(client: NvmlClient, handle: int, profile_id: int) -> int:
    gpu = _enabled(client, handle)
    profile = gpu.profile(profile_id)
    return min(len(gpu.free_starts(profile)), gpu.room_for(profile))


def _cut(client: NvmlClient, gpu: Gpu, profile: Profile, start: int) -> int:
    _require_root(client)
    instance = gpu.cut(profile, start)
    client.machine.publish_caps(instance)
    return _handle(client, instance)


def nvmlDeviceCreateGpuInstanceWithPlacement(
    client: NvmlClient, handle: int, profile_id: int, start: int, size: int
) -> int:
    gpu = _enabled(client, handle)
    require(size == gpu.profile(profile_id).size, Nvml.INVALID_ARGUMENT)
    return _cut(client, gpu, gpu.profile(profile_id), start)


def nvmlDeviceCreateGpuInstance(client: NvmlClient, handle: int, profile_id: int) -> int:
    gpu = _enabled(client, handle)
    starts = gpu.free_starts(gpu.profile(profile_id))
    require(starts, Nvml.INSUFFICIENT_RESOURCES)
    return _cut(client, gpu, gpu.profile(profile_id), starts[-1])


def nvmlDeviceGetGpuInstances(client: NvmlClient, handle: int, profile_id: int) -> list[int]:
    gpu = _enabled(client, handle)
    _require_root(client)
    profile = gpu.profile(profile_id)
    found = [_handle(client, each) for each in gpu.instances if each.profile == profile]
    return [len(found), *found]


def nvmlDeviceGetGpuInstanceById(client: NvmlClient, handle: int, instance_id: int) -> int:
    found = [each for each in _enabled(client, handle).instances if each.id == instance_id]
    require(found, Nvml.NOT_FOUND)
    return _handle(client, found[0])


def nvmlGpuInstanceGetInfo(client: NvmlClient, handle: int) -> tuple[int, ...]:
    each = _instance(client, handle)
    return client.handle_of(each.gpu), each.id, each.profile.id, each.start, each.profile.size


def nvmlGpuInstanceDestroy(client: NvmlClient, handle: int) -> None:
    instance = _instance(client, handle)
    _require_root(client)
    require(instance.compute_profile is None, Nvml.IN_USE)
    instance.gpu.instances.remove(instance)


def nvmlGpuInstanceGetComputeInstanceProfileInfo(
    client: NvmlClient, handle: int, index: int, engines: int = 0
) -> tuple[int, ...]:
    whole = _instance(client, handle).profile.compute
    require(index < len(SLICES_OF_COMPUTE_PROFILE) and engines == 0, Nvml.INVALID_ARGUMENT)
    slices = SLICES_OF_COMPUTE_PROFILE[index]
    require(slices <= whole and index < 5, Nvml.NOT_SUPPORTED)
    return index, slices, whole // slices, slices * MULTIPROCESSORS_IN_A_SLICE


def nvmlGpuInstanceCreateComputeInstance(client: NvmlClient, handle: int, profile_id: int) -> int:
    nvmlGpuInstanceGetComputeInstanceProfileInfo(client, handle, profile_id)
    instance = _instance(client, handle)
    _require_root(client)
    require(instance.compute_profile is None, Nvml.INSUFFICIENT_RESOURCES)
    instance.compute_profile = profile_id
    client.machine.publish_caps(instance)
    return _handle(client, instance, is_compute=True)


def nvmlGpuInstanceGetComputeInstances(client: NvmlClient, handle: int, profile_id: int) -> list[int]:
    nvmlGpuInstanceGetComputeInstanceProfileInfo(client, handle, profile_id)
    instance = _instance(client, handle)
    return [1, _handle(client, instance, is_compute=True)] if instance.compute_profile == profile_id else [0]


def nvmlGpuInstanceGetComputeInstanceById(client: NvmlClient, handle: int, compute_id: int) -> int:
    instance = _instance(client, handle)
    require(compute_id == 0 and instance.compute_profile is not None, Nvml.NOT_FOUND)
    return _handle(client, instance, is_compute=True)


def nvmlComputeInstanceGetInfo(client: NvmlClient, handle: int) -> tuple[int, ...]:
    each = _instance(client, handle, is_compute=True)
    profile = each.compute_profile or 0
    return (
        client.handle_of(each.gpu),
        _handle(client, each),
        0,
        profile,
        0,
        SLICES_OF_COMPUTE_PROFILE[profile],
    )


def nvmlComputeInstanceDestroy(client: NvmlClient, handle: int) -> None:
    instance = _instance(client, handle, is_compute=True)
    _require_root(client)
    require(not client.machine.users(instance), Nvml.IN_USE)
    instance.compute_profile = None


def nvmlDeviceGetMaxMigDeviceCount(client: NvmlClient, handle: int) -> int:
    return max((profile.most for profile in gpu_of(client, handle).profiles), default=0)


def nvmlDeviceGetMigDeviceHandleByIndex(client: NvmlClient, handle: int, index: int) -> int:
    ready = [each for each in _enabled(client, handle).instances if each.compute_profile is not None]
    require(index < nvmlDeviceGetMaxMigDeviceCount(client, handle), Nvml.INVALID_ARGUMENT)
    require(index < len(ready), Nvml.NOT_FOUND)
    return client.handle_of(ready[index])


def nvmlDeviceIsMigDeviceHandle(client: NvmlClient, handle: int) -> bool:
    return isinstance(device_of(client, handle), Instance)


def nvmlDeviceGetGpuInstanceId(client: NvmlClient, handle: int) -> int:
    return _mig_device(client, handle).id


def nvmlDeviceGetComputeInstanceId(client: NvmlClient, handle: int) -> int:
    _mig_device(client, handle)
    return 0


def nvmlDeviceGetDeviceHandleFromMigDeviceHandle(client: NvmlClient, handle: int) -> int:
    return client.handle_of(_mig_device(client, handle).gpu)


nvmlDeviceGetGpuInstanceProfileInfoV = nvmlDeviceGetGpuInstanceProfileInfo
nvmlGpuInstanceGetComputeInstanceProfileInfoV = nvmlGpuInstanceGetComputeInstanceProfileInfo
