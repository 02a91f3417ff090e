"""What a test can do to the machine, and ask of it. A GPU is named by its index."""

import dataclasses
import re

from .engine import SECOND_NS
from .machine import Fault, Machine
from .nvml_devices import XID_EVENT
from .nvml_mig import SLICES_OF_COMPUTE_PROFILE

OFF_THE_BUS = 79


def base_name(export: str) -> str:
    return re.sub(r"(_v\d)?(_pt..)?$", "", export)


class Controls:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._gpus = machine.gpus

    def xid(self, gpu: int, code: int, gpu_instance: int | None = None) -> None:
        """Raises the event, and changes nothing else."""
        self._machine.raise_event(self._gpus[gpu], XID_EVENT, code, gpu_instance)

    def lose(self, gpu: int) -> None:
        self.xid(gpu, OFF_THE_BUS)
        self._gpus[gpu].is_lost = True

    def recover(self, gpu: int) -> None:
        self._gpus[gpu].is_lost = False

    def corrupt(self, gpu: int, on: bool = True) -> None:
        self._gpus[gpu].corrupts = on

    def fail(self, name: str, status: int, times: int | None = None, gpu: int | None = None) -> None:
        self._machine.faults[base_name(name)] = Fault(status, gpu, times)

    def hang(self, name: str, gpu: int | None = None) -> None:
        self._machine.faults[base_name(name)] = Fault(None, gpu)

    def hanging(self, name: str) -> int:
        return sum(stuck == base_name(name) and client.is_alive for stuck, client in self._machine.hanging)

    def heal(self, name: str) -> None:
        self._machine.faults.pop(base_name(name), None)

    def set(self, gpu: int, **figures: int) -> None:
        self._gpus[gpu].figures = dataclasses.replace(self._gpus[gpu].figures, **figures)

    def cut(self, gpu: int, profile_id: int, start: int) -> str:
        """As an administrator would, with its compute instance. Returns the UUID."""
        instance = self._gpus[gpu].cut(self._gpus[gpu].profile(profile_id), start)
        instance.compute_profile = SLICES_OF_COMPUTE_PROFILE.index(instance.profile.compute)
        self._machine.publish_caps(instance)
        return instance.uuid

    def reset(self, gpu: int) -> None:
        self._machine.reset(self._gpus[gpu])

    def uuid(self, gpu: int) -> str:
        return self._gpus[gpu].uuid

    def processes(self, gpu: int) -> dict[int, int]:
        return self._machine.users(self._gpus[gpu])

    def used(self, gpu: int) -> int:
        return sum(self.processes(gpu).values())

    def gpu_time(self, gpu: int) -> dict[int, float]:
        """Seconds by pid, for those that have ended too."""
        for device in self._gpus[gpu].devices:
            device.engine.advance()
        return {pid: spent / SECOND_NS for pid, spent in self._gpus[gpu].spent_ns.items()}

    def calls(self, name: str) -> int:
        """Of one export; a name without a suffix counts its variants too."""
        return sum(count for each, count in self._machine.calls.items() if name in (each, base_name(each)))

    def holds(self, gpu: int, text: str) -> bool:
        """Whether those bytes are anywhere in its memory, free or not."""
        return self._gpus[gpu].heap.cells.holds(text.encode())

    def checkpoint_state(self, pid: int) -> str | None:
        process = self._machine.processes.get(pid)
        return process.state if process else None

    def mig_mode(self, gpu: int) -> bool:
        return self._gpus[gpu].mig

    def slices(self, gpu: int) -> list[dict[str, object]]:
        return [
            {"profile": each.profile.name, "start": each.start, "size": each.profile.size, "id": each.id}
            | {"uuid": each.uuid, "pids": list(self._machine.users(each))}
            for each in sorted(self._gpus[gpu].instances, key=lambda each: each.start)
        ]
