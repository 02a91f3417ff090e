"""The socket to the keeper: a JSON object a packet, with descriptors beside it."""

from __future__ import annotations

import array
import contextlib
import json
import os
import socket
from typing import Any

KEEPER_FD = 3
MAX_PACKET_BYTES = 64 * 1024
MAX_DESCRIPTORS = 8
# JSON may spend 12 bytes on a character, and this many still fit in a packet.
ALWAYS_FITTING_CHARACTERS = 5000


class Message:
    def __init__(self, fields: dict[str, Any], descriptors: list[int]) -> None:
        self.type = fields.get("type")
        self.fields = fields
        self.descriptors = descriptors

    def close_descriptors(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, fileno=descriptor)
        self.adopt()

    def adopt(self) -> None:
        """Sets the descriptor up. A forked child calls this again, with its own socket at the same number."""
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> Message | None:
        """Waits for a message. None means that the keeper is gone."""
        descriptors = array.array("i")
        # There is room for credentials too, which the kernel adds if the keeper asked for them on both ends.
        room = socket.CMSG_SPACE(MAX_DESCRIPTORS * descriptors.itemsize) + socket.CMSG_SPACE(12)
        try:
            packet, extras, _, _ = self._socket.recvmsg(MAX_PACKET_BYTES, room, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            return None
        if not packet:
            return None
        for level, kind, data in extras:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                descriptors.frombytes(data)
        return Message(json.loads(packet), descriptors.tolist())

    def send(self, kind: str, **fields: object) -> None:
        packet = json.dumps({"type": kind, **fields}).encode()
        if len(packet) > MAX_PACKET_BYTES:
            shortened = {name: _shorten(value) for name, value in fields.items()}
            packet = json.dumps({"type": kind, **shortened}).encode()
        # If the keeper is gone, the next receive says so.
        with contextlib.suppress(ConnectionError):
            self._socket.send(packet)


def _shorten(value: object) -> object:
    if not isinstance(value, str) or len(value) <= ALWAYS_FITTING_CHARACTERS:
        return value
    half = ALWAYS_FITTING_CHARACTERS // 2
    return f"{value[:half]}\n[...]\n{value[-half:]}"
