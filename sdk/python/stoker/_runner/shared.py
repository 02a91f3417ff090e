"""Open files and shared memory, through which the children of one template would affect each other."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import stat
import sys
from collections.abc import Collection

from . import gpu
from .native import Mapping, Unsafe, libc, mappings

MAX_COPIED_SHARED_BYTES = 64 * 1024 * 1024
MAP_FIXED = 0x10
_ADVICE = "Open it in a plain @stoker.enter() method, or close it before the snapshot ends."
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_DIRECT


def open_descriptors() -> set[int]:
    listed = map(int, os.listdir("/proc/self/fd"))
    # The listing holds the descriptor that read it.
    return {descriptor for descriptor in listed if os.path.lexists(f"/proc/self/fd/{descriptor}")}


def close_idle_connections() -> None:
    """Loading a model leaves one to the Hugging Face hub. Its client dials again when it must."""
    hub = sys.modules.get("huggingface_hub.utils._http")
    for name in ("close_session", "reset_sessions"):
        if hasattr(hub, name):
            getattr(hub, name)()


class SharedState:
    """Made in the template, where it raises Unsafe for what cannot be made a child's own."""

    def __init__(self, runners_descriptors: Collection[int]) -> None:
        self._files: list[int] = []
        self._log_copies: dict[int, int] = {}
        for descriptor in sorted(open_descriptors().difference(runners_descriptors)):
            self._classify(descriptor)
        self._memory = [mapping for mapping in mappings() if _is_nameless_shared_memory(mapping)]
        if sum(mapping.end - mapping.start for mapping in self._memory) > MAX_COPIED_SHARED_BYTES:
            raise Unsafe(
                f"over {MAX_COPIED_SHARED_BYTES >> 20} MiB of shared memory is mapped, and every replica "
                "would write to the same copy. Make it in a plain @stoker.enter() method."
            )

    def separate_in_child(self) -> None:
        for descriptor, log in self._log_copies.items():
            os.dup2(log, descriptor, os.get_inheritable(descriptor))
        for descriptor in self._files:
            _reopen(descriptor)
        for mapping in self._memory:
            _copy_in_place(mapping)

    def _classify(self, descriptor: int) -> None:
        target = os.readlink(f"/proc/self/fd/{descriptor}")
        status = os.fstat(descriptor)
        logs = [log for log in (1, 2) if os.path.samestat(status, os.fstat(log))]
        if target.startswith("/dev/nvidia"):
            raise Unsafe(f"{target} is open, and every replica would inherit it. {gpu.ADVICE}")
        if logs:
            self._log_copies[descriptor] = logs[-1]
        elif stat.S_ISREG(status.st_mode) and not target.startswith("anon_inode:"):
            _check_file(descriptor, target, status)
            self._files.append(descriptor)
        elif not (stat.S_ISCHR(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise Unsafe(f"{_describe(target)} is open, and every replica would share it. {_ADVICE}")


def _check_file(descriptor: int, target: str, status: os.stat_result) -> None:
    writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    temporary = os.path.join(os.environ.get("TMPDIR", "/tmp"), "")
    if writable and (status.st_nlink == 0 or target.startswith(temporary)):
        raise Unsafe(f"the temporary file {target} is open, and every replica would write to it. {_ADVICE}")
    with open(f"/proc/self/fdinfo/{descriptor}") as details:
        if "\nlock:" in details.read():
            raise Unsafe(f"{target} is locked, and a replica would not hold the lock. {_ADVICE}")
    try:
        os.close(_open_again(descriptor))
    except OSError as error:
        raise Unsafe(
            f"{target} is open, and a replica cannot open it again ({error.strerror}). {_ADVICE}"
        ) from None


def _describe(target: str) -> str:
    if target.startswith(("socket:", "pipe:")):
        return f"a {target.partition(':')[0]}"
    return "an event loop" if "eventpoll" in target else target


def _open_again(descriptor: int) -> int:
    return os.open(f"/proc/self/fd/{descriptor}", fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS)


def _reopen(descriptor: int) -> None:
    """An inherited descriptor shares its position in the file."""
    own = _open_again(descriptor)
    os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(own, descriptor, os.get_inheritable(descriptor))
    os.close(own)


def _is_nameless_shared_memory(mapping: Mapping) -> bool:
    """Such as the locks of multiprocessing. tqdm has one, which a killed replica could hold for ever."""
    return mapping.permissions == "rw-s" and mapping.path.endswith(" (deleted)")


def _copy_in_place(mapping: Mapping) -> None:
    size = mapping.end - mapping.start
    content = ctypes.string_at(mapping.start, size)
    flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | MAP_FIXED
    if libc.mmap(mapping.start, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != mapping.start:
        raise OSError(ctypes.get_errno(), "cannot copy the template's shared memory")
    ctypes.memmove(mapping.start, content, size)
