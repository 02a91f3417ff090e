"""The replica's HTTP server.

Up to `concurrency` workers wait on one epoll. A worker reads a request, runs it and answers it, so a call
never changes threads. The main thread is the first worker, and the others start when they are needed.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable

from . import wire
from .calls import Answer, Calls
from .cancelling import Canceller
from .channel import Channel

MAX_IDLE_CONNECTIONS = 1024
SEND_STALL_LIMIT_S = 600
READ_BYTES = 64 * 1024
OUT_OF_DESCRIPTORS_PAUSE_S = 0.01


class _Connection:
    def __init__(self, peer: socket.socket) -> None:
        self.peer = peer
        self.buffer = bytearray()
        self.requests = wire.requests(self.buffer)


class Server:
    def __init__(
        self,
        listener: socket.socket,
        channel: Channel,
        calls: Calls,
        concurrency: int,
        after_answer: Callable[[int], None],
    ) -> None:
        self._listener = listener
        self._channel = channel
        self._calls = calls
        self._concurrency = concurrency
        self._after_answer = after_answer
        self._canceller = Canceller(concurrency, calls.cancel_coroutine)
        self._connections: dict[int, _Connection] = {}
        self._stopping = False
        self._stop_event = os.eventfd(0)
        self._workers_lock = threading.Lock()
        self._workers: list[threading.Thread] = []
        self._busy_workers = 0
        # One-shot events give a descriptor to one worker at a time. A lone worker saves the system call.
        self._shared = concurrency > 1
        self._events = select.EPOLLIN | (select.EPOLLONESHOT if self._shared else 0)
        self._epoll = select.epoll()
        listener.setblocking(False)
        self._epoll.register(listener, self._events)
        self._epoll.register(channel.fileno(), self._events)
        self._epoll.register(self._stop_event, select.EPOLLIN)

    def has_caller(self) -> bool:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        return bool(poll.poll(0))

    def run(self) -> None:
        """Returns after `stop`, once the calls that had arrived are answered."""
        self._work()
        for worker in self._workers:
            worker.join()
        self._answer_stragglers()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        os.eventfd_write(self._stop_event, 1)

    def _work(self) -> None:
        while not self._stopping:
            for descriptor, _ in self._epoll.poll(-1, 1):
                self._dispatch(descriptor)

    def _answer_stragglers(self) -> None:
        for _ in range(MAX_IDLE_CONNECTIONS):
            if not self._accept():
                break
        for connection in list(self._connections.values()):
            while self._read(connection):
                pass

    def _dispatch(self, descriptor: int) -> None:
        connection = self._connections.get(descriptor)
        if connection is not None:
            if self._read(connection) is None:
                return
        elif descriptor == self._listener.fileno():
            self._accept()
        elif descriptor == self._channel.fileno():
            message = self._channel.receive()
            if message is None:
                self.stop()
                return
            message.close_descriptors()
        else:
            return
        if self._shared:
            self._epoll.modify(descriptor, self._events)

    def _accept(self) -> bool:
        try:
            peer, _ = self._listener.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                time.sleep(OUT_OF_DESCRIPTORS_PAUSE_S)
            return False
        # The user's code may have given every new socket a timeout.
        peer.setblocking(True)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", SEND_STALL_LIMIT_S, 0))
        if peer.family != socket.AF_UNIX:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        limit = self._concurrency + MAX_IDLE_CONNECTIONS
        if len(self._connections) >= limit:
            refusal = wire.Refusal(
                503, "too_many_connections", f"a replica holds at most {limit} connections"
            )
            with peer, contextlib.suppress(OSError):
                peer.sendall(refusal.answer)
            return True
        self._canceller.add(peer)
        self._connections[peer.fileno()] = _Connection(peer)
        self._epoll.register(peer, self._events)
        return True

    def _read(self, connection: _Connection) -> int | None:
        """Reads once and answers what is complete. Returns the bytes read, or None once it is closed."""
        try:
            try:
                data = connection.peer.recv(READ_BYTES, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return 0
            connection.buffer += data
            if data and self._answer_buffered(connection):
                return len(data)
        except wire.Refusal as refusal:
            with contextlib.suppress(OSError):
                connection.peer.sendall(refusal.answer)
        except OSError:
            pass  # The caller hung up, so there is nobody to tell.
        # A process that a handler forked may hold the descriptor too, so closing it is not enough.
        self._epoll.unregister(connection.peer)
        self._canceller.remove(connection.peer)
        del self._connections[connection.peer.fileno()]
        with connection.peer, contextlib.suppress(OSError):
            connection.peer.shutdown(socket.SHUT_RDWR)
        return None

    def _answer_buffered(self, connection: _Connection) -> bool:
        """Returns whether the connection stays open."""
        for request in connection.requests:
            if request is None:
                break
            if isinstance(request, bytes):
                connection.peer.sendall(request)
                continue
            verb, path, body, keep_alive = request
            call = self._call_beside_others if self._shared else self._canceller.run
            status, result = call(connection.peer, functools.partial(self._calls.answer, verb, path, body))
            keep_alive = keep_alive and not self._stopping
            answer = wire.answer(status, result, keep_alive)
            connection.peer.sendall(answer.removesuffix(result) if verb == b"HEAD" else answer)
            self._after_answer(status)
            if not keep_alive:
                return False
        return True

    def _call_beside_others(self, peer: socket.socket, work: Callable[[], Answer]) -> Answer:
        with self._workers_lock:
            self._busy_workers += 1
            if len(self._workers) < self._busy_workers < self._concurrency and not self._stopping:
                worker = threading.Thread(target=self._work, name="stoker-worker", daemon=True)
                # At the limit on processes, the workers that exist take the calls in turn.
                with contextlib.suppress(RuntimeError):
                    worker.start()
                    self._workers.append(worker)
        try:
            return self._canceller.run(peer, work)
        finally:
            with self._workers_lock:
                self._busy_workers -= 1
