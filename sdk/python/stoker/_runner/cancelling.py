"""Ends a call whose caller has gone, as after a hang-up or a `timeout`.

The gateway has given its slot to the next call, which would otherwise wait behind it, perhaps for ever.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

# Native code cannot be interrupted. A replica whose every worker is in such a call for this long is replaced.
GRACE_S = 10
STUCK_EXIT_CODE = 124
CANCEL_SIGNAL = signal.SIGRTMIN + 7


class Cancelled(BaseException):
    """Not an Exception, so that a handler's `except Exception` does not carry on."""

    def __str__(self) -> str:
        return "the caller has gone"


class _Call:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.cancelled_at: float | None = None


class Canceller:
    """Made on the main thread. Its own thread sleeps until a caller hangs up."""

    def __init__(self, workers: int, cancel_coroutine: Callable[[int], bool]) -> None:
        self._workers = workers
        self._cancel_coroutine = cancel_coroutine
        self._main_thread = threading.get_ident()
        self._calls: dict[int, _Call] = {}
        self._hung_up: set[int] = set()
        self._lock = threading.Lock()
        self._epoll = select.epoll()
        signal.signal(CANCEL_SIGNAL, self._interrupt_main_thread)
        threading.Thread(target=self._watch, name="stoker-canceller", daemon=True).start()

    def add(self, peer: socket.socket) -> None:
        with self._lock:
            self._hung_up.discard(peer.fileno())
            self._epoll.register(peer, select.EPOLLHUP | select.EPOLLONESHOT)

    def remove(self, peer: socket.socket) -> None:
        self._epoll.unregister(peer)

    def run(self, peer: socket.socket, work: Callable[[], T]) -> T:
        """Raises ConnectionError if the caller goes first, unless `work` catches Cancelled."""
        call = _Call()
        descriptor = peer.fileno()
        try:
            try:
                with self._lock:
                    if descriptor in self._hung_up:
                        raise Cancelled
                    self._calls[descriptor] = call
                return work()
            finally:
                self._forget(descriptor, call)
        except Cancelled:
            self._forget(descriptor, call)  # It may have struck during the first attempt.
            raise ConnectionAbortedError from None

    def _forget(self, descriptor: int, call: _Call) -> None:
        with self._lock:
            self._calls.pop(descriptor, None)
        if call.cancelled_at is not None and call.thread != self._main_thread:
            _raise_in_thread(call.thread, None)

    def _watch(self) -> None:
        while True:
            cancelled = [call.cancelled_at for call in self._running() if call.cancelled_at is not None]
            wait_s = max(cancelled) + GRACE_S - time.monotonic() if len(cancelled) >= self._workers else None
            if wait_s is not None and wait_s <= 0:
                _give_up()
            for descriptor, _ in self._epoll.poll(wait_s):
                with self._lock:
                    self._cancel(descriptor)

    def _running(self) -> list[_Call]:
        # Without the lock, which the main thread may hold when its signal handler comes here.
        return list(self._calls.copy().values())

    def _cancel(self, descriptor: int) -> None:
        # The number may have passed to a new connection since the event.
        poll = select.poll()
        poll.register(descriptor, 0)
        if not any(events & select.POLLHUP for _, events in poll.poll(0)):
            return
        self._hung_up.add(descriptor)
        call = self._calls.get(descriptor)
        if call is None or call.cancelled_at is not None:
            return
        call.cancelled_at = time.monotonic()
        if self._cancel_coroutine(call.thread):
            return
        if call.thread == self._main_thread:
            signal.pthread_kill(call.thread, CANCEL_SIGNAL)  # Unlike an exception, it also ends a sleep.
        else:
            _raise_in_thread(call.thread, Cancelled)

    def _interrupt_main_thread(self, number: int, frame: FrameType | None) -> None:
        if any(call.thread == self._main_thread and call.cancelled_at for call in self._running()):
            raise Cancelled


def _raise_in_thread(thread: int, exception: type[BaseException] | None) -> None:
    """At its next Python instruction. None takes back one that has not been raised yet."""
    import ctypes

    argument = ctypes.py_object(exception) if exception else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), argument)


def _give_up() -> None:
    with contextlib.suppress(OSError, ValueError):
        print(
            f"stoker: exiting, because a call still runs {GRACE_S} s after its caller went", file=sys.stderr
        )
    os._exit(STUCK_EXIT_CODE)
