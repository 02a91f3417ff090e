"""A replica's life from `serve` to its exit, whether it was forked or not."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from . import ending, restart
from .application import Application, start_failure
from .calls import Calls
from .channel import Channel, Message
from .collector import StartingCollector
from .server import Server
from .watcher import Watcher

if TYPE_CHECKING:
    from .child import Inheritance


def _take_variables(variables: dict[str, str]) -> None:
    os.environ.update(variables)
    if "tempfile" in sys.modules and "TMPDIR" in variables:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    if share := variables.get("STOKER_SHARE"):
        # By this the shim knows the replica's processes, even those whose environment was cleared.
        with open("/proc/self/cgroup") as own, open(f"{share}/cgroup", "w") as note:
            note.write(own.read())


class Replica:
    def __init__(
        self,
        channel: Channel,
        application: Application,
        watcher: Watcher,
        inheritance: Inheritance | None = None,
    ) -> None:
        self._channel = channel
        self._application = application
        self._watcher = watcher
        self._inheritance = inheritance
        self._phases: list[dict[str, object]] = []
        self._collector = StartingCollector()
        self._answered = False
        self._terminated = False

    def serve(self, message: Message) -> NoReturn:
        try:
            server = self._start(message)
        except BaseException as error:
            failure = start_failure(error)
            with contextlib.suppress(OSError, ValueError):
                sys.stderr.write(failure)
            self._channel.send("failed", message=failure)
            self._end(1)
        users_handler = self._stop_on_sigterm(server)
        self._channel.send("ready", phases=self._phases)
        # A waiting call goes first, and the record is saved after its answer.
        if not server.has_caller():
            self._save_record()
        try:
            server.run()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            self._end(1)
        self._save_record()
        try:
            if self._terminated and callable(users_handler):
                users_handler(signal.SIGTERM, None)
        finally:
            self._end(0)

    def _start(self, message: Message) -> Server:
        with self._phase("setup"):
            _take_variables(message.fields.get("env") or {})
            if self._inheritance is not None:
                self._inheritance.before_user_code()
            self._watcher.volatile.update(message.fields.get("volatile", ()))
            self._watcher.start()
        try:
            self._run_user_code()
        except Exception:
            # The wrong variables may be the very reason why it raised.
            self._restart_if_misled(message, finished=False)
            raise
        self._restart_if_misled(message, finished=True)
        self._watcher.end_start()
        listener = socket.socket(fileno=message.descriptors[0])
        concurrency = max(1, message.fields.get("concurrency", 1))
        return Server(listener, self._channel, Calls(self._application), concurrency, self._after_answer)

    def _run_user_code(self) -> None:
        in_snapshot = self._application.loaded
        if not in_snapshot:
            with self._phase("import"):
                self._application.load()
        with self._phase("enter"):
            if not in_snapshot:
                self._application.enter_snapshot()
            self._application.enter()

    def _restart_if_misled(self, message: Message, finished: bool) -> None:
        """The template imported under an earlier start's variables. If ours differ, so may its modules."""
        if self._inheritance is None:
            return
        differing, unforeseen = self._inheritance.preloader.check(self._watcher, finished)
        if differing or unforeseen:
            names = ", ".join(sorted(differing | unforeseen))
            print(f"stoker: starting afresh, because the last start set {names} differently", file=sys.stderr)
            restart.restart(message, volatile=sorted(differing))

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        began = time.monotonic_ns()
        try:
            yield
        finally:
            self._phases.append({"name": name, "us": (time.monotonic_ns() - began) // 1000})

    def _stop_on_sigterm(self, server: Server) -> object:
        """Returns the handler that the user's code had set, to be called when the calls are done."""
        pid = os.getpid()

        def on_sigterm(number: int, frame: FrameType | None) -> None:
            if os.getpid() == pid:
                self._terminated = True
                server.stop()
                return
            # This is a process that a handler forked, such as a worker of a multiprocessing pool.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

        return signal.signal(signal.SIGTERM, on_sigterm)

    def _after_answer(self, status: int) -> None:
        if not self._answered:
            self._collector.end()
            self._answered = status == 200
            if self._answered and self._inheritance is not None:
                self._inheritance.after_first_result()
        if self._watcher.has_news:
            self._save_record()

    def _save_record(self) -> None:
        if self._watcher.has_news and self._watcher.save():
            self._channel.send("learned")

    def _end(self, code: int) -> NoReturn:
        if self._inheritance is None:
            ending.end(code)
        self._inheritance.before_exit()
        ending.end(code, self._inheritance.files)
