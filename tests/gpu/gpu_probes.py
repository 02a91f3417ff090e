"""Questions put straight to the driver, each from a process of its own."""

from __future__ import annotations

import ctypes
import struct
from ctypes import byref, c_char_p, c_void_p
from typing import Any

from cuda_driver import Cuda, Driver

PER_THREAD = 2
# A name and version as the CUDA runtime asks for them, and the export that has that signature.
RESOLVED = [
    ("cuMemAlloc", 3020, 0, "cuMemAlloc_v2"),
    ("cuMemGetInfo", 3020, 0, "cuMemGetInfo_v2"),
    ("cuMemCreate", 10020, PER_THREAD, "cuMemCreate"),
    ("cuMemAllocAsync", 11020, 0, "cuMemAllocAsync"),
    ("cuMemAllocAsync", 11020, PER_THREAD, "cuMemAllocAsync_ptsz"),
    ("cuLaunchKernel", 4000, 0, "cuLaunchKernel"),
    ("cuLaunchKernel", 7000, PER_THREAD, "cuLaunchKernel_ptsz"),
    ("cuGraphLaunch", 10000, 0, "cuGraphLaunch"),
    ("cuGraphLaunch", 10000, PER_THREAD, "cuGraphLaunch_ptsz"),
    ("cuGetProcAddress", 11030, 0, "cuGetProcAddress"),
]
# After "nvmlDeviceGet": the arguments that follow the device, and the struct format of each result.
NVML_QUERIES: dict[str, tuple[tuple[int, ...], list[str]]] = {
    "MinorNumber": ((), ["I"]),
    "Architecture": ((), ["I"]),
    "PersistenceMode": ((), ["I"]),
    "MigMode": ((), ["I", "I"]),
    "MemoryInfo": ((), ["3Q"]),
    "UtilizationRates": ((), ["2I"]),
    "EncoderUtilization": ((), ["I", "I"]),
    "DecoderUtilization": ((), ["I", "I"]),
    "Temperature": ((0,), ["I"]),
    "FanSpeed": ((), ["I"]),
    "PowerUsage": ((), ["I"]),
    "TotalEnergyConsumption": ((), ["Q"]),
    "CurrentClocksThrottleReasons": ((), ["Q"]),
    "TotalEccErrors": ((1, 0), ["Q"]),
    "RemappedRows": ((), ["I"] * 4),
    "SupportedEventTypes": ((), ["Q"]),
    "NumaNodeId": ((), ["I"]),
    "NvLinkState": ((0,), ["I"]),
    "NvLinkRemoteDeviceType": ((0,), ["I"]),
    "MaxMigDeviceCount": ((), ["I"]),
}
NVML_FIELDS = [82, 142, 143, 144, 145, 147, 230]
MIG_PROFILES = 17
MARKER = b"left by a tenant"
MARKED_BYTES = 32 << 20


def _file_of(address: int | None) -> str:
    found = (c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(c_void_p(address), found)
    return (found[0] or b"").decode()


def resolver() -> dict[str, dict[str, Any]]:
    driver = Driver()
    driver.call("cuInit", 0)
    answers = {}
    for name, version, flags, export in RESOLVED:
        address = driver.resolve(name, version, flags)
        exported = ctypes.cast(driver.library[export], c_void_p).value
        answers[export] = {"is_export": address == exported, "file": _file_of(address)}
    return answers


def _open_nvml(uuid: str) -> tuple[ctypes.CDLL, c_void_p]:
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
    status = nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), byref(device))
    if status != 0:
        raise RuntimeError(f"NVML cannot open {uuid}: error {status}")
    return nvml, device


def _query(nvml: ctypes.CDLL, name: str, arguments: tuple[Any, ...], formats: list[str]) -> dict[str, Any]:
    function = getattr(nvml, f"nvmlDeviceGet{name}", None)
    if function is None:
        return {"status": "no symbol"}
    buffers = [ctypes.create_string_buffer(struct.calcsize(each)) for each in formats]
    status = function(*arguments, *buffers)
    values = [
        value for each, raw in zip(formats, buffers, strict=True) for value in struct.unpack(each, raw.raw)
    ]
    return {"status": status, "values": values if status == 0 else None}


def nvml_answers(uuid: str) -> dict[str, Any]:
    nvml, device = _open_nvml(uuid)
    answers = {
        name: _query(nvml, name, (device, *arguments), formats)
        for name, (arguments, formats) in NVML_QUERIES.items()
    }
    for index in range(MIG_PROFILES + 1):
        answers[f"profile {index}"] = _query(nvml, "GpuInstanceProfileInfo", (device, index), ["10IQ"])
    for field in NVML_FIELDS:
        raw = ctypes.create_string_buffer(struct.pack("I36x", field))
        status = nvml.nvmlDeviceGetFieldValues(device, 1, raw)
        kind, own_status, value = struct.unpack_from("24xIIQ", raw.raw)
        answers[f"field {field}"] = {"status": status or own_status, "type": kind, "values": [value]}
    return answers


def nvml_memory(uuid: str) -> dict[str, int]:
    nvml, device = _open_nvml(uuid)
    answer = _query(nvml, "MemoryInfo", (device,), ["3Q"])
    if answer["status"] != 0:
        raise RuntimeError(f"NVML does not give the GPU's memory: error {answer['status']}")
    return dict(zip(("total", "free", "used"), answer["values"], strict=True))


def cuda_uuid() -> str:
    return Cuda().uuid()


def leave_marker() -> None:
    cuda = Cuda()
    cuda.write(cuda.alloc(MARKED_BYTES), MARKER * (MARKED_BYTES // len(MARKER)))
    cuda.synchronize()


def finds_marker() -> bool:
    cuda = Cuda()
    return MARKER in cuda.read(cuda.alloc(2 * MARKED_BYTES), 2 * MARKED_BYTES)
