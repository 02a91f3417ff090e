"""Serves the libraries, which have a connection for each thread and one more for the process's lifetime.

A request is a line of fields with tabs between them, then a payload: the export's name, the payload's size,
and the arguments, of which a text starts with a quote. A reply has a status in place of the name.
"""

import contextlib
import select
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from . import cuda_checkpoint, cuda_contexts, cuda_memory, cuda_work, files, nvml_devices, nvml_mig
from .catalog import cuda_version
from .controls import base_name
from .hardware import Gpu, Instance
from .machine import Client, Machine, NvmlClient
from .process import Process, Thread
from .status import Cuda, Nvml, Refusal, require

HANDLERS: dict[str, Callable[..., Any]] = {
    name: function
    for module in (cuda_checkpoint, cuda_contexts, cuda_memory, cuda_work, nvml_devices, nvml_mig)
    for name, function in vars(module).items()
    if name.startswith(("cu", "nvml"))
}


def encode(status: int, result: Any) -> bytes:
    payload = result if isinstance(result, bytes) else b""
    values = result if isinstance(result, tuple | list) else [] if result is None or payload else [result]
    fields = [int(value) if isinstance(value, int) else value for value in (status, len(payload), *values)]
    return "\t".join(map(str, fields)).encode() + b"\n" + payload


class Server:
    def __init__(self, machine: Machine, listener: socket.socket) -> None:
        self._machine = machine
        self._listener = listener
        self._hangups = select.epoll()
        self._clients: dict[int, Client] = {}  # by the descriptor of the connection that it lives by

    def run(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def bury_the_dead(self) -> None:
        """Runs before every call, so that whoever has seen a process end finds its memory free."""
        for descriptor, _ in self._hangups.poll(0):
            self._hangups.unregister(descriptor)
            client = self._clients.pop(descriptor)
            client.end()
            for table in (self._machine.processes, self._machine.monitors):
                if table.get(client.pid) is client:
                    del table[client.pid]
            self._machine.changed.notify_all()

    def _serve(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        pid, uid, _ = struct.unpack("iII", credentials)
        threads: dict[Process, Thread] = {}
        with connection, connection.makefile("rb") as requests, contextlib.suppress(ConnectionError):
            while (line := requests.readline()).endswith(b"\n"):
                export, size, *fields = line[:-1].decode().split("\t")
                arguments = [field[1:] if field.startswith("'") else int(field) for field in fields]
                payload = requests.read(int(size))
                if export == "attach":
                    self._hold(connection, requests, pid, uid == 0, arguments == ["cuda"])
                    return
                with self._machine.changed:
                    self.bury_the_dead()
                    try:
                        reply = encode(0, self._call(pid, threads, export, arguments, payload))
                    except Refusal as refusal:
                        reply = encode(refusal.status, None)
                connection.sendall(reply)

    def _hold(self, line: socket.socket, answers: BinaryIO, pid: int, is_root: bool, is_cuda: bool) -> None:
        machine = self._machine
        process = Process(machine, pid, is_root, line=line)
        with machine.changed:
            self.bury_the_dead()
            if is_cuda:
                self._clients[line.fileno()] = machine.processes[pid] = process
            else:
                self._clients[line.fileno()] = machine.monitors[pid] = NvmlClient(machine, pid, is_root)
            self._hangups.register(line, select.EPOLLRDHUP)
        with contextlib.suppress(ConnectionError):
            line.sendall(encode(0, None))
            for answer in answers:
                with machine.changed:
                    process.answers.append(answer.rstrip(b"\n"))
                    machine.changed.notify_all()
        with machine.changed:
            self.bury_the_dead()

    def _call(
        self, pid: int, threads: dict[Process, Thread], export: str, arguments: list[Any], payload: bytes
    ) -> Any:
        machine, name = self._machine, base_name(export)
        if export == "nodes":
            used = {node for gpu in machine.gpus for device in gpu.devices for node in device.nodes}
            return [str(machine.nodes.folder / node) for node in [*files.CONTROL_MINORS, *used]]
        machine.calls[export] += 1
        if export == "cuDriverGetVersion":
            return cuda_version(machine.release)
        if export.startswith("nvml"):
            return self._call_nvml(pid, name, arguments, payload)
        process = machine.processes.get(pid) or Process(machine, pid, is_root=False)
        may_precede_init = name.startswith("cuCheckpoint") and machine.description.persistence
        require(process.is_initialised or name == "cuInit" or may_precede_init, Cuda.NOT_INITIALIZED)
        thread = threads.get(process) or threads.setdefault(process, Thread(process))
        thread.export, thread.payload = export, payload
        if name.startswith("cuCheckpoint"):
            devices = cuda_checkpoint.gpus_of_target(thread, arguments[0])
        else:
            process.wait(lambda: process.state == "running")
            devices = [process.devices[thread.stack[-1].ordinal]] if thread.stack else process.devices
        machine.suffer(name, process, [device.gpu for device in devices])
        return HANDLERS[name](thread, *arguments)

    def _call_nvml(self, pid: int, name: str, arguments: list[Any], payload: bytes) -> Any:
        require(pid in self._machine.monitors, Nvml.UNINITIALIZED)
        client = self._machine.monitors[pid]
        if name.startswith("nvmlInit"):
            self._machine.suffer("nvmlInit", client, [])
            return HANDLERS[name](client, payload)
        require(client.sessions > 0, Nvml.UNINITIALIZED)
        subject = client.objects.get(arguments[0]) if arguments else None
        subject = subject.instance if isinstance(subject, nvml_mig.InstanceHandle) else subject
        self._machine.suffer(name, client, [subject.gpu] if isinstance(subject, Gpu | Instance) else [])
        return HANDLERS[name](client, *arguments)
