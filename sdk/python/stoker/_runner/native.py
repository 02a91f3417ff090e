"""What this process has mapped, and calls into the C libraries among it."""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)
libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
libc.malloc.argtypes = (ctypes.c_size_t,)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = (ctypes.c_void_p,)
libc.free.restype = None
libc.mmap.argtypes = (
    ctypes.c_void_p,
    ctypes.c_size_t,
    ctypes.c_int,
    ctypes.c_int,
    ctypes.c_int,
    ctypes.c_long,
)
libc.mmap.restype = ctypes.c_void_p

SYS_PIDFD_OPEN = 434
SYS_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237}
MFD_CLOEXEC = 1
MPOL_PREFERRED = 1


class Unsafe(Exception):
    """A fork would misbehave. The message gives the cause and the next step."""


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    path: str


# The os module of conda's Pythons, which many images use, lacks the next two.
def pidfd_open(pid: int) -> int:
    return _descriptor(libc.syscall(SYS_PIDFD_OPEN, pid, 0))


def memfd_create(name: str) -> int:
    return _descriptor(libc.memfd_create(name.encode(), MFD_CLOEXEC))


def prefer_memory_node(node: int) -> None:
    """A failure costs only speed."""
    number = SYS_SET_MEMPOLICY.get(os.uname().machine)
    if number is not None:
        nodes = ctypes.c_uint64(1 << node)
        bits = ctypes.c_ulong(8 * ctypes.sizeof(nodes) + 1)
        libc.syscall(number, MPOL_PREFERRED, ctypes.byref(nodes), bits)


def _descriptor(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mappings() -> list[Mapping]:
    found = []
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            addresses, permissions, _, _, _, *path = line.rstrip("\n").split(maxsplit=5)
            start, end = addresses.split("-")
            found.append(Mapping(int(start, 16), int(end, 16), permissions, "".join(path)))
    return found


def loaded_libraries(prefix: str) -> list[ctypes.CDLL]:
    """The loaded libraries whose file names start so. It never loads one."""
    paths = {mapping.path for mapping in mappings() if os.path.basename(mapping.path).startswith(prefix)}
    libraries = []
    for path in sorted(paths):
        try:
            libraries.append(ctypes.CDLL(path, mode=os.RTLD_NOLOAD))
        except OSError:
            continue  # It is mapped as data.
    return libraries
