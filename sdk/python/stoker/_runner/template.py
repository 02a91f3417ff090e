"""The template: it holds the imports, and perhaps a snapshot, and forks replicas."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import select
import signal
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from . import ending, gpu, holes, primers, record, restart, shared, threads
from .application import Application, start_failure
from .bytecode import Precompiled
from .channel import KEEPER_FD, Channel, Message
from .child import Inheritance
from .collector import StartingCollector
from .hooks import AfterImport
from .native import Unsafe, libc, pidfd_open, prefer_memory_node
from .pages import PageProfile
from .preloader import Preloader, volatile_reason
from .replica import Replica
from .seeds import Seeds
from .watcher import Watcher, place_of


@contextlib.contextmanager
def _borrowed(variables: dict[str, str]) -> Iterator[None]:
    """They go with the GPUs of one replica, so its siblings must not inherit them."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    yield
    for name, value in variables.items():
        if os.environ.get(name) == value:
            del os.environ[name]
            if name in before:
                os.environ[name] = before[name]


class Template:
    def __init__(self, channel: Channel, application: Application, watcher: Watcher) -> None:
        self._channel = channel
        self._application = application
        self._watcher = watcher
        self._first_descriptors = shared.open_descriptors()
        self._first_modules = set(sys.modules)
        self._after_import = AfterImport()
        self._after_import.install()
        self._threads = threads.Threads(self._after_import)
        self._seeds = Seeds(self._after_import)
        self._preloader = Preloader(watcher.app_prefix)
        self._precompiled = Precompiled()
        wanted = {**gpu.TEMPLATE_VARIABLES, **threads.TEMPLATE_VARIABLES}
        self._template_variables = {name: value for name, value in wanted.items() if name not in os.environ}
        os.environ.update(self._template_variables)
        self._signal_handlers: dict[int, Any] = {}
        self._files: list[io.IOBase] = []
        # Both are set only while it is safe to fork.
        self._shared: shared.SharedState | None = None
        self._profile: PageProfile | None = None
        # Each child's pid, by its pidfd. SIGCHLD is left to the user's code.
        self._children: dict[int, int] = {}

    def run(self, first: Message) -> NoReturn:
        for pid in first.fields.get("children", ()):
            self._children[pidfd_open(pid)] = pid
        self._prepare(first)
        while True:
            poll = select.poll()
            for descriptor in (KEEPER_FD, *self._children):
                poll.register(descriptor, select.POLLIN)
            ready = [descriptor for descriptor, _ in poll.poll()]
            for pidfd in self._children.keys() & ready:
                self._report_exit(pidfd)
            if KEEPER_FD in ready:
                self._handle(self._channel.receive())

    def _handle(self, message: Message | None) -> None:
        if message is None:
            os._exit(0)
        if message.type == "prepare":
            self._prepare(message)
        elif message.type == "fork":
            self._fork(message)
        message.close_descriptors()

    def _prepare(self, message: Message) -> None:
        if self._profile is not None:
            self._profile.close()
        self._profile = self._shared = None
        gc.unfreeze()
        try:
            collector = StartingCollector()
            with _borrowed(message.fields.get("env") or {}):
                self._load(message)
            collector.end()
            self._settle()
        except Unsafe as unsafe:
            self._channel.send("unsafe", reason=str(unsafe))
        except BaseException as error:
            self._channel.send("failed", message=start_failure(error))
            ending.end(1)
        else:
            self._channel.send("prepared", modules=self._third_party_modules())

    def _load(self, message: Message) -> None:
        listed = record.read(self._watcher.record_path)
        if self._preloader.holds_wrong_modules(listed):
            restart.restart(message, children=list(self._children.values()))
        if message.fields.get("snapshot") and not self._application.loaded:
            # The user's code goes first, so that it imports in its own order and under its own variables.
            self._watcher.start()
            self._application.load()
            self._application.enter_snapshot()
            self._watcher.pause()
        self._preloader.preload(listed, self._watcher.changed)
        if listed.withheld() and not self._application.loaded:
            if not self._third_party_modules():
                raise Unsafe(volatile_reason(listed))
            print(f"stoker: replicas start more slowly, because {volatile_reason(listed)}", file=sys.stderr)
        self._precompiled.add(listed.own.items())
        self._watcher.patterns.precompile(listed.patterns - self._watcher.patterns.noted)
        primers.prime_imported_libraries()
        self._watcher.catch_up(listed)

    def _settle(self) -> None:
        """Brings the process to a state that can be forked, or raises Unsafe."""
        self._take_signals()
        gpu.check_cuda()
        gpu.shut_down_nvml()
        shared.close_idle_connections()
        gc.collect()
        objects = gc.get_objects()
        self._files = ending.buffered_files(objects)
        # Each child would write out its own copy of what is still buffered.
        ending.flush(self._files)
        libc.fflush(None)
        self._check_no_subprocess()
        self._threads.stop_and_check()
        self._shared = shared.SharedState({*self._first_descriptors, *self._children})
        self._seeds.settle(objects)
        # They remove such things as the template's temporary folders, which outlive any one replica.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False
        del objects
        # A collection in a child would otherwise write to, and so copy, every page that holds an object.
        gc.freeze()
        holes.fill()
        self._profile = PageProfile()

    def _take_signals(self) -> None:
        """The user's handlers are for replicas. An ignored SIGCHLD would even lose their exits."""
        for number in (signal.SIGTERM, signal.SIGCHLD):
            if signal.getsignal(number) not in (signal.SIG_DFL, None):
                self._signal_handlers[number] = signal.signal(number, signal.SIG_DFL)

    def _check_no_subprocess(self) -> None:
        if self._children:
            return
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            raise Unsafe(
                "a subprocess is running, and every replica would share it. "
                "Start it in a plain @stoker.enter() method, not in imports or a snapshot."
            )

    def _third_party_modules(self) -> int:
        return sum(
            name.partition(".")[0] not in sys.stdlib_module_names
            and not place_of(sys.modules[name]).startswith(self._watcher.app_prefix)
            for name in sys.modules.keys() - self._first_modules
            if not name.startswith(("stoker.", "__"))
        )

    def _fork(self, message: Message) -> None:
        """When there is no child, the keeper sees the socket that it sent close without a `hello`."""
        if self._profile is None or len(message.descriptors) != 3:
            print("stoker: cannot fork: the template is not prepared, or lacks descriptors", file=sys.stderr)
            return
        ending.flush(())
        try:
            pid = os.fork()
        except OSError as error:
            print(f"stoker: cannot fork: {error.strerror}", file=sys.stderr)
            return
        if pid != 0:
            self._children[pidfd_open(pid)] = pid
            return
        try:
            self._become_replica(message, self._profile)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)

    def _become_replica(self, message: Message, profile: PageProfile) -> NoReturn:
        keeper, output, errors = message.descriptors
        os.dup2(keeper, KEEPER_FD)
        os.dup2(output, 1)
        os.dup2(errors, 2)
        self._channel.adopt()
        self._channel.send("hello", pid=os.getpid())
        message.close_descriptors()
        for pidfd in self._children:
            os.close(pidfd)
        inheritance = Inheritance(self._preloader, profile, self._files, self._restore_in_child)
        serve = inheritance.wait_for_serve(self._channel)
        if serve.fields.get("memory_node") is not None:
            prefer_memory_node(serve.fields["memory_node"])
        for number, handler in self._signal_handlers.items():
            signal.signal(number, handler)
        Replica(self._channel, self._application, self._watcher, inheritance).serve(serve)

    def _restore_in_child(self) -> None:
        """Undoes what made the template differ from a fresh start."""
        assert self._shared is not None
        self._shared.separate_in_child()
        self._after_import.remove()
        for name, value in self._template_variables.items():
            if name not in self._watcher.changed and os.environ.get(name) == value:
                del os.environ[name]
        self._seeds.reseed_in_child()
        self._threads.restore_in_child()

    def _report_exit(self, pidfd: int) -> None:
        pid = self._children.pop(pidfd)
        os.close(pidfd)
        # Until it is reaped its pid cannot be used again, so the keeper cannot mistake whose exit this is.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        if ended.si_code == os.CLD_EXITED:
            status = ended.si_status << 8
        else:
            status = ended.si_status | (0x80 if ended.si_code == os.CLD_DUMPED else 0)
        self._channel.send("exited", pid=pid, status=status)
        os.waitpid(pid, 0)
