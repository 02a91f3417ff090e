"""CUDA's checkpoint calls. As in the real driver, a thread of the target has a part in each."""

import contextlib
import math
import os
import time
from pathlib import Path

from .cuda_contexts import can_open
from .hardware import Device, Instance
from .process import Process, Thread
from .status import Cuda, Refusal, require

STATES = ["running", "locked", "checkpointed", "failed"]
FIRST_RELEASE_THAT_REMAPS = 580


def _namespace_and_pid(pid: int) -> tuple[str, int] | None:
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        innermost = next(line for line in lines if line.startswith("NSpid:")).split()[-1]
        return os.readlink(f"/proc/{pid}/ns/pid"), int(innermost)
    return None


def _target(thread: Thread, pid: int) -> Process:
    processes = thread.process.machine.processes
    caller = _namespace_and_pid(thread.process.pid)
    if caller and caller[1] != thread.process.pid:
        pid = next((each for each in processes if _namespace_and_pid(each) == (caller[0], pid)), 0)
    require(pid in processes and processes[pid].is_initialised, Cuda.NOT_INITIALIZED)
    return processes[pid]


def _ask(thread: Thread, target: Process, order: str, deadline_s: float = math.inf) -> bytes:
    """Waits for the target's thread, which cannot answer while it is frozen."""
    assert target.line
    with contextlib.suppress(OSError):
        target.line.sendall(f"{order}\n".encode())
    turn = target.asked
    target.asked += 1
    thread.process.wait(
        lambda: len(target.answers) > turn or not target.is_alive or time.monotonic() > deadline_s
    )
    require(target.is_alive, Cuda.OPERATING_SYSTEM)
    require(len(target.answers) > turn, Cuda.NOT_READY)
    return target.answers[turn]


def _target_in(state: str, thread: Thread, pid: int, deadline_s: float = math.inf) -> Process:
    target = _target(thread, pid)
    _ask(thread, target, "thread", deadline_s)
    require(target.state == state, Cuda.ILLEGAL_STATE)
    return target


def cuCheckpointProcessGetRestoreThreadId(thread: Thread, pid: int) -> int:
    return int(_ask(thread, _target(thread, pid), "thread"))


def cuCheckpointProcessGetState(thread: Thread, pid: int) -> int:
    target = _target(thread, pid)
    _ask(thread, target, "thread")
    return STATES.index(target.state)


def cuCheckpointProcessLock(thread: Thread, pid: int, timeout_ms: int) -> None:
    deadline_s = time.monotonic() + timeout_ms / 1000 if timeout_ms else math.inf
    target = _target_in("running", thread, pid, deadline_s)

    def is_idle() -> bool:
        return all(context.last is None or context.last.is_done() for context in target.contexts)

    target.state = "locked"
    try:
        thread.process.wait(lambda: is_idle() or time.monotonic() > deadline_s, lambda: 0.002)
    finally:
        target.state = "locked" if is_idle() else "running"
    require(target.state == "locked", Cuda.NOT_READY)


def cuCheckpointProcessCheckpoint(thread: Thread, pid: int) -> None:
    target = _target_in("locked", thread, pid)
    # This misleading status is the one that the real driver gives.
    require(not any(isinstance(device, Instance) for device in target.devices), Cuda.OUT_OF_MEMORY)
    kinds = {mapping.kind for mapping in target.mappings.values()}
    require(kinds.isdisjoint({"managed", "imported"}), Cuda.NOT_SUPPORTED)
    require(not any(device.gpu.is_lost for device in target.devices), Cuda.LAUNCH_FAILED)
    blocks = [block for block in target.blocks if block.ordinal is not None]
    is_saved = _ask(thread, target, f"take {sum(block.size for block in blocks)}") == b"1"
    require(is_saved, Cuda.OUT_OF_MEMORY)
    for block in blocks:
        block.move_to(target.host)
    target.state = "checkpointed"


def _remapped(target: Process, pairs: bytes) -> list[Device]:
    machine = target.machine
    if not pairs:
        return target.devices
    require(machine.release >= FIRST_RELEASE_THAT_REMAPS, Cuda.INVALID_VALUE)
    gpus = {bytes.fromhex(gpu.uuid[4:].replace("-", "")): gpu for gpu in machine.gpus}
    named = [gpus.get(pairs[start : start + 16]) for start in range(0, len(pairs), 16)]
    moves = dict(zip(named[::2], named[1::2], strict=True))
    devices: list[Device] = []
    for device in target.devices:
        new = moves.get(device.gpu)
        if new is None or new.model != device.gpu.model or new in devices:
            raise Refusal(Cuda.INVALID_VALUE)
        devices.append(new)
    return devices


def cuCheckpointProcessRestore(thread: Thread, pid: int) -> None:
    target = _target_in("checkpointed", thread, pid)
    devices = _remapped(target, thread.payload)
    report = _ask(thread, target, "open").replace(b"\t", b"\n")
    blocks = [(block, devices[block.ordinal]) for block in target.blocks if block.ordinal is not None]
    try:
        for device in {device for _, device in blocks}:
            is_usable = not device.gpu.is_lost and not device.gpu.mig
            require(is_usable and can_open(target.machine, report, device), Cuda.NO_DEVICE)
            needed = sum(block.size for block, place in blocks if place is device)
            require(needed <= device.heap.free, Cuda.OUT_OF_MEMORY)
    except Refusal:
        target.state = "failed"
        raise
    for block, device in blocks:
        block.move_to(device.heap)
    target.devices = devices
    target.state = "locked"
    _ask(thread, target, "take 0")


def cuCheckpointProcessUnlock(thread: Thread, pid: int) -> None:
    _target_in("locked", thread, pid).state = "running"
    thread.process.machine.changed.notify_all()


def gpus_of_target(thread: Thread, pid: int) -> list[Device]:
    with contextlib.suppress(Refusal):
        return _target(thread, pid).devices
    return []
