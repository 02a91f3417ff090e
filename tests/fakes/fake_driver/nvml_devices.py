"""NVML's discovery, topology, telemetry and events. A function here serves the exports of its name."""

import errno
import os
import time
from dataclasses import dataclass

from .catalog import AMPERE, HOPPER, cuda_version
from .cuda_contexts import open_errors
from .hardware import Device, Gpu, Instance
from .machine import EventSet, NvmlClient
from .status import Nvml, Refusal, require

NO_INSTANCE = 0xFFFFFFFF
XID_EVENT = 0x8
ECC_EVENTS = 0x1 | 0x2
SWITCH_BUS = 0xC0
SAMPLE_PERIOD_US = 167_000
GPM_SHORTEST_S = 0.1


@dataclass
class GpmSample:
    gpu: Gpu | None = None
    taken_s: float = 0


def device_of(client: NvmlClient, handle: int) -> Device:
    device = client.objects.get(handle)
    if not isinstance(device, Gpu | Instance) or device not in device.gpu.devices:
        raise Refusal(Nvml.INVALID_ARGUMENT)
    require(not device.gpu.is_lost, Nvml.GPU_IS_LOST)
    return device


def gpu_of(client: NvmlClient, handle: int) -> Gpu:
    device = device_of(client, handle)
    if not isinstance(device, Gpu):
        raise Refusal(Nvml.INVALID_ARGUMENT)
    return device


def _without_mig(client: NvmlClient, handle: int) -> Gpu:
    gpu = device_of(client, handle).gpu
    require(not gpu.mig, Nvml.NOT_SUPPORTED)
    return gpu


def _for_data_centres(client: NvmlClient, handle: int) -> Gpu:
    gpu = gpu_of(client, handle)
    require(not gpu.model.is_geforce, Nvml.NOT_SUPPORTED)
    return gpu


def _readable(client: NvmlClient, handle: int) -> Device:
    device = device_of(client, handle)
    require(client.is_root or isinstance(device, Instance) or not device.mig, Nvml.NO_PERMISSION)
    return device


def _attach(client: NvmlClient, device: Device) -> int:
    require(not device.gpu.is_lost, Nvml.GPU_IS_LOST)
    client.attached.add(device.gpu)
    return client.handle_of(device)


def nvmlInit(client: NvmlClient, report: bytes) -> None:
    machine, errors = client.machine, open_errors(report)
    require(errors[str(machine.nodes.folder / "nvidiactl")] != errno.EPERM, Nvml.DRIVER_NOT_LOADED)
    paths = {gpu: str(machine.nodes.folder / gpu.nodes[0]) for gpu in machine.gpus}
    client.visible = [gpu for gpu, path in paths.items() if errors.get(path) != errno.EPERM]
    client.sessions += 1


def nvmlShutdown(client: NvmlClient) -> None:
    client.sessions -= 1
    if client.sessions == 0:
        client.attached.clear()
        client.objects.clear()


def nvmlSystemGetDriverVersion(client: NvmlClient) -> str:
    return client.machine.description.driver


def nvmlSystemGetCudaDriverVersion(client: NvmlClient) -> int:
    return cuda_version(client.machine.release)


def nvmlDeviceGetCount(client: NvmlClient) -> int:
    return len(client.visible)


def nvmlDeviceGetHandleByIndex(client: NvmlClient, index: int) -> int:
    require(index < len(client.visible), Nvml.INVALID_ARGUMENT)
    return _attach(client, client.visible[index])


def nvmlDeviceGetHandleByUUID(client: NvmlClient, uuid: str) -> int:
    found = [device for gpu in client.visible for device in gpu.devices if device.uuid == uuid]
    require(found, Nvml.NOT_FOUND)
    return _attach(client, found[0])


def nvmlDeviceGetIndex(client: NvmlClient, handle: int) -> int:
    return client.visible.index(gpu_of(client, handle))


def nvmlDeviceGetName(client: NvmlClient, handle: int) -> str:
    device = device_of(client, handle)
    return device.gpu.model.name + (f" MIG {device.profile.name}" if isinstance(device, Instance) else "")


def nvmlDeviceGetUUID(client: NvmlClient, handle: int) -> str:
    return device_of(client, handle).uuid


def nvmlDeviceGetSerial(client: NvmlClient, handle: int) -> str:
    return f"{_for_data_centres(client, handle).index:013}"


def nvmlDeviceGetMinorNumber(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).minor


def nvmlDeviceGetPciInfo(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).bus


def nvmlDeviceGetCudaComputeCapability(client: NvmlClient, handle: int) -> tuple[int, int]:
    return gpu_of(client, handle).model.capability


def nvmlDeviceGetArchitecture(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).model.architecture


def nvmlDeviceGetPersistenceMode(client: NvmlClient, handle: int) -> int:
    gpu_of(client, handle)
    return client.machine.description.persistence


def nvmlDeviceGetTopologyCommonAncestor(client: NvmlClient, *pair: int) -> int:
    one, other = (gpu_of(client, handle).index for handle in pair)
    return 10 if one // 2 == other // 2 else 40 if one // 4 == other // 4 else 50


def nvmlDeviceGetP2PStatus(client: NvmlClient, first: int, second: int, capability: int) -> int:
    one, other, wiring = gpu_of(client, first), gpu_of(client, second), client.machine.description
    has_nvlink = wiring.switched or (wiring.bridged and one.index ^ 1 == other.index)
    works = not one.model.is_geforce and not one.mig and not other.mig and (capability != 2 or has_nvlink)
    return 0 if works else 5


def _links(client: NvmlClient, handle: int) -> int:
    gpu_of(client, handle)
    links = client.machine.description.switched or client.machine.description.bridged
    require(links, Nvml.NOT_SUPPORTED)
    return links


def nvmlDeviceGetNvLinkState(client: NvmlClient, handle: int, link: int) -> bool:
    require(link < max(_links(client, handle), 18), Nvml.INVALID_ARGUMENT)
    return link < _links(client, handle)


def nvmlDeviceGetNvLinkRemoteDeviceType(client: NvmlClient, handle: int, link: int) -> int:
    require(nvmlDeviceGetNvLinkState(client, handle, link), Nvml.NOT_SUPPORTED)
    return 2 if client.machine.description.switched else 0


def nvmlDeviceGetNvLinkRemotePciInfo(client: NvmlClient, handle: int, link: int) -> int:
    if nvmlDeviceGetNvLinkRemoteDeviceType(client, handle, link):
        return SWITCH_BUS + link % 4
    gpu = gpu_of(client, handle)
    return gpu.bus - gpu.index + (gpu.index ^ 1)


def nvmlDeviceGetMemoryAffinity(client: NvmlClient, handle: int) -> int:
    return 1 << gpu_of(client, handle).index // 4


def nvmlDeviceGetCpuAffinity(client: NvmlClient, handle: int) -> int:
    gpu_of(client, handle)
    return sum(1 << cpu for cpu in os.sched_getaffinity(0) if cpu < 64)


def nvmlDeviceGetNumaNodeId(client: NvmlClient, handle: int) -> None:
    gpu_of(client, handle)
    raise Refusal(Nvml.NOT_SUPPORTED)


def nvmlDeviceGetMemoryInfo(client: NvmlClient, handle: int) -> tuple[int, int, int]:
    device = _readable(client, handle)
    used = sum(client.machine.users(device).values())
    return device.heap.total, device.heap.total - used, used


def _busy_percent(gpu: Gpu) -> int:
    measured = min(sum(sum(device.engine.busy_percent().values()) for device in gpu.devices), 100)
    return _either(gpu.figures.utilization, measured)


def _either(chosen: int | None, otherwise: int) -> int:
    return otherwise if chosen is None else chosen


def nvmlDeviceGetUtilizationRates(client: NvmlClient, handle: int) -> tuple[int, int]:
    gpu = _without_mig(client, handle)
    return _busy_percent(gpu), _either(gpu.figures.memory_utilization, _busy_percent(gpu) // 2)


def nvmlDeviceGetEncoderUtilization(client: NvmlClient, handle: int) -> tuple[int, int]:
    return _without_mig(client, handle).figures.encoder, SAMPLE_PERIOD_US


def nvmlDeviceGetDecoderUtilization(client: NvmlClient, handle: int) -> tuple[int, int]:
    return _without_mig(client, handle).figures.decoder, SAMPLE_PERIOD_US


def nvmlDeviceGetTemperature(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).figures.temperature


def nvmlDeviceGetFanSpeed(client: NvmlClient, handle: int) -> int:
    require(gpu_of(client, handle).model.is_geforce, Nvml.NOT_SUPPORTED)
    return 30


def nvmlDeviceGetPowerUsage(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).figures.power_mw


def nvmlDeviceGetEnforcedPowerLimit(client: NvmlClient, handle: int) -> int:
    return gpu_of(client, handle).figures.power_limit_mw


def nvmlDeviceGetTotalEnergyConsumption(client: NvmlClient, handle: int) -> int:
    watts = _for_data_centres(client, handle).figures.power_mw
    return int(watts * (time.monotonic() - client.machine.started_s))


def nvmlDeviceGetClockInfo(client: NvmlClient, handle: int, clock: int) -> int:
    figures = gpu_of(client, handle).figures
    return figures.memory_clock if clock == 2 else figures.sm_clock


def nvmlDeviceGetCurrentClocksEventReasons(client: NvmlClient, handle: int) -> int:
    gpu = gpu_of(client, handle)
    # The lowest bit says only that it is idle.
    return gpu.figures.throttle_reasons or int(_busy_percent(gpu) == 0)


def nvmlDeviceGetTotalEccErrors(client: NvmlClient, handle: int, is_uncorrected: int) -> int:
    figures = _for_data_centres(client, handle).figures
    return figures.ecc_uncorrected if is_uncorrected else figures.ecc_corrected


def nvmlDeviceGetRemappedRows(client: NvmlClient, handle: int) -> tuple[int, int, int, int]:
    gpu = _for_data_centres(client, handle)
    require(gpu.model.architecture >= AMPERE and not gpu.instances, Nvml.NOT_SUPPORTED)
    return 0, gpu.figures.remap_pending, gpu.figures.remap_pending, gpu.figures.remap_failed


def _field(client: NvmlClient, handle: int, field: int) -> int:
    if field == 82:
        return _for_data_centres(client, handle).figures.memory_temperature
    if 142 <= field <= 145:
        return nvmlDeviceGetRemappedRows(client, handle)[field - 142]
    if field == 147:
        return client.machine.description.switched
    require(field == 230 and client.machine.release >= 570, Nvml.NOT_SUPPORTED)
    return gpu_of(client, handle).figures.recovery_action


def nvmlDeviceGetFieldValues(client: NvmlClient, handle: int, *fields: int) -> list[int]:
    gpu_of(client, handle)
    answers = []
    for field in fields:
        try:
            answers += [0, _field(client, handle, field)]
        except Refusal as refusal:
            answers += [refusal.status, 0]
    return answers


def nvmlDeviceGetComputeRunningProcesses(client: NvmlClient, handle: int) -> list[int]:
    device = _readable(client, handle)
    rows = []
    for place in device.instances if isinstance(device, Gpu) and device.mig else [device]:
        ids = (place.id, 0) if isinstance(place, Instance) else (NO_INSTANCE, NO_INSTANCE)
        rows += [(pid, size, *ids) for pid, size in client.machine.users(place).items()]
    return [len(rows), *(value for row in rows for value in row)]


def nvmlDeviceGetGraphicsRunningProcesses(client: NvmlClient, handle: int) -> int:
    _readable(client, handle)
    return 0


def nvmlDeviceGetRunningProcessDetailList(client: NvmlClient, handle: int, mode: int) -> list[int]:
    return nvmlDeviceGetComputeRunningProcesses(client, handle) if mode == 0 else [0]


def nvmlDeviceGetProcessUtilization(client: NvmlClient, handle: int, since_us: int) -> list[int]:
    busy, now_us = _without_mig(client, handle).engine.busy_percent(), time.time_ns() // 1000
    sampled_us = now_us - now_us % SAMPLE_PERIOD_US
    require(busy and sampled_us > since_us, Nvml.NOT_FOUND)
    return [len(busy), *(value for pid, percent in busy.items() for value in (pid, sampled_us, percent))]


def nvmlGpmQueryDeviceSupport(client: NvmlClient, handle: int) -> bool:
    return device_of(client, handle).gpu.model.architecture >= HOPPER


def nvmlGpmSampleAlloc(client: NvmlClient) -> int:
    return client.add(GpmSample())


def nvmlGpmSampleFree(client: NvmlClient, handle: int) -> None:
    require(client.objects.pop(handle, None), Nvml.INVALID_ARGUMENT)


def nvmlGpmSampleGet(client: NvmlClient, handle: int, sample_handle: int) -> None:
    require(nvmlGpmQueryDeviceSupport(client, handle), Nvml.NOT_SUPPORTED)
    sample = client.find(sample_handle, GpmSample, Nvml.INVALID_ARGUMENT)
    sample.gpu, sample.taken_s = gpu_of(client, handle), time.monotonic()


def nvmlGpmMetricsGet(client: NvmlClient, first: int, second: int, *metrics: int) -> list[int]:
    earlier, later = (client.find(handle, GpmSample, Nvml.INVALID_ARGUMENT) for handle in (first, second))
    gpu = later.gpu
    if gpu is None or earlier.gpu is not gpu or later.taken_s - earlier.taken_s < GPM_SHORTEST_S:
        raise Refusal(Nvml.INVALID_ARGUMENT)
    busy, figures = _busy_percent(gpu), gpu.figures
    known = {
        1: busy,
        2: _either(figures.sm_activity, busy),
        5: 0,
        10: _either(figures.dram_activity, busy // 2),
    }
    return [value for id in metrics for value in ((0, known[id]) if id in known else (Nvml.NOT_SUPPORTED, 0))]


def nvmlEventSetCreate(client: NvmlClient) -> int:
    return client.add(EventSet())


def nvmlDeviceGetSupportedEventTypes(client: NvmlClient, handle: int) -> int:
    return XID_EVENT | (0 if gpu_of(client, handle).model.is_geforce else ECC_EVENTS)


def nvmlDeviceRegisterEvents(client: NvmlClient, handle: int, mask: int, events: int) -> None:
    require(mask & ~nvmlDeviceGetSupportedEventTypes(client, handle) == 0, Nvml.NOT_SUPPORTED)
    client.find(events, EventSet, Nvml.INVALID_ARGUMENT).masks[gpu_of(client, handle)] = mask


def nvmlEventSetWait(client: NvmlClient, handle: int, timeout_ms: int) -> tuple[int, ...]:
    events = client.find(handle, EventSet, Nvml.INVALID_ARGUMENT).events
    deadline_s = time.monotonic() + timeout_ms / 1000
    client.wait(lambda: events or time.monotonic() >= deadline_s, lambda: deadline_s - time.monotonic())
    require(events, Nvml.TIMEOUT)
    gpu, kind, data, instance = events.pop(0)
    ids = (NO_INSTANCE, NO_INSTANCE) if instance is None else (instance, 0)
    return client.handle_of(gpu), kind, data, *ids


nvmlInitWithFlags = nvmlInit
nvmlDeviceGetTemperatureV = nvmlDeviceGetTemperature
nvmlDeviceGetPowerManagementLimit = nvmlDeviceGetEnforcedPowerLimit
nvmlDeviceGetCurrentClocksThrottleReasons = nvmlDeviceGetCurrentClocksEventReasons
nvmlDeviceGetMemoryErrorCounter = nvmlDeviceGetTotalEccErrors
nvmlDeviceGetMPSComputeRunningProcesses = nvmlDeviceGetGraphicsRunningProcesses
nvmlDeviceGetProcessesUtilizationInfo = nvmlDeviceGetProcessUtilization
nvmlGpmMigSampleGet = nvmlGpmSampleGet
nvmlEventSetFree = nvmlGpmSampleFree
