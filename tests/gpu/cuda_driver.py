"""CUDA's driver API through ctypes, for programs that use a GPU, real or fake, without PyTorch."""

from __future__ import annotations

import ctypes
import uuid
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

OUT_OF_MEMORY = 2
# The version whose signatures this file and its callers use.
API_VERSION = 11040

# It counts down, so it is work that a GPU does only in its process's turns. A round takes a few
# nanoseconds on a real GPU, and exactly one on the fake, which knows the kernel by its name.
SPIN_PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 rounds) {
    .reg .pred more;
    .reg .u64 left;
    .reg .u32 ticks;
    ld.param.u64 left, [rounds];
again:
    mov.u32 ticks, %clock;
    min.u32 ticks, ticks, 1;
    {
        .reg .u64 step;
        cvt.u64.u32 step, ticks;
        sub.s64 left, left, step;
    }
    setp.gt.s64 more, left, 0;
    @more bra again;
    ret;
}
"""


class CudaError(Exception):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name} failed with CUDA error {status}")
        self.status = status


class Driver:
    """Finds functions as the CUDA runtime does: dlopen, dlsym for the resolver, and the resolver."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self._functions: dict[str, Any] = {}

    def resolve(self, name: str, version: int = API_VERSION, flags: int = 0) -> int | None:
        found = c_void_p()
        resolver = getattr(self.library, "cuGetProcAddress_v2", None) or self.library.cuGetProcAddress
        resolver(name.encode(), byref(found), version, c_uint64(flags), None)
        return found.value

    def status(self, name: str, *arguments: Any) -> int:
        """`name` is a base name, or an export's. A Python int is passed as 64 bits."""
        if name not in self._functions:
            address = self.resolve(name)
            self._functions[name] = ctypes.CFUNCTYPE(c_int)(address) if address else self.library[name]
            self._functions[name].argtypes = None
        wide = [c_uint64(each) if isinstance(each, int) else each for each in arguments]
        return int(self._functions[name](*wide))

    def call(self, name: str, *arguments: Any) -> None:
        status = self.status(name, *arguments)
        if status != 0:
            raise CudaError(name, status)

    def make(self, name: str, *arguments: Any) -> int:
        """For a call whose first parameter receives a handle, an address or a count."""
        made = c_uint64()
        self.call(name, byref(made), *arguments)
        return made.value


class Cuda(Driver):
    """One device's primary context, which each method makes current in the thread that calls it."""

    def __init__(self, ordinal: int = 0) -> None:
        super().__init__()

        self.context = 0
        self.call("cuInit", 0)
        self.device = self.make("cuDeviceGet", ordinal)
        self.context = self.make("cuDevicePrimaryCtxRetain", self.device)
        self._spin = 0

    def call(self, name: str, *arguments: Any) -> None:
        if self.context:
            super().call("cuCtxSetCurrent", self.context)
        super().call(name, *arguments)

    def alloc(self, size: int) -> int:
        return self.make("cuMemAlloc", size)

    def free(self, address: int) -> None:
        self.call("cuMemFree", address)

    def write(self, address: int, data: bytes) -> None:
        self.call("cuMemcpyHtoD", address, data, len(data))

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH", buffer, address, size)
        return buffer.raw

    def fill(self, address: int, byte: int, size: int) -> None:
        self.call("cuMemsetD8", address, byte, size)

    def mem_info(self) -> tuple[int, int]:
        """Free and total bytes."""
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo", byref(free), byref(total))
        return free.value, total.value

    def uuid(self) -> str:
        """As NVML writes a GPU's. A slice's has MIG in place of GPU there."""
        raw = ctypes.create_string_buffer(16)
        self.call("cuDeviceGetUuid", raw, self.device)
        return f"GPU-{uuid.UUID(bytes=raw.raw)}"

    def spin(self, rounds: int, stream: int = 0) -> None:
        if not self._spin:
            self._spin = self.make("cuModuleGetFunction", self.make("cuModuleLoadData", SPIN_PTX), b"spin")
        parameter = c_uint64(rounds)
        parameters = (c_void_p * 1)(ctypes.addressof(parameter))
        self.call("cuLaunchKernel", self._spin, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")
