"""A forked child, from the fork to `serve`."""

from __future__ import annotations

import io
import os
import select
import threading
from collections.abc import Callable, Iterator

from . import gpu
from .channel import Channel, Message
from .heap import Heap
from .pages import PageProfile
from .preloader import Preloader


class Inheritance:
    """What a replica has from its template."""

    def __init__(
        self, preloader: Preloader, profile: PageProfile, files: list[io.IOBase], restore: Callable[[], None]
    ) -> None:
        self.preloader = preloader
        self.files = files
        self._profile = profile
        self._heap = Heap()
        self._restore: Callable[[], None] | None = restore
        self._learner: threading.Thread | None = None
        self._first_result = threading.Lock()

    def wait_for_serve(self, channel: Channel) -> Message:
        poll = select.poll()
        poll.register(channel.fileno(), select.POLLIN)
        steps: Iterator[None] | None = None
        while True:
            if steps is not None and not poll.poll(0):
                if next(steps, True):
                    steps = None
                continue
            message = channel.receive()
            if message is None:
                os._exit(0)
            if message.type == "serve":
                return message
            message.close_descriptors()
            if message.type == "stand_by":
                steps = self._stand_by(channel)

    def before_user_code(self) -> None:
        self._restore_once()
        gpu.restore_nvml()

    def after_first_result(self) -> None:
        if self._first_result.acquire(blocking=False) and not self._profile.is_published():
            self._learner = threading.Thread(
                target=self._profile.learn, args=(self._heap.growth(),), name="stoker-pages"
            )
            self._learner.start()

    def before_exit(self) -> None:
        if self._learner is not None:
            self._learner.join()

    def _restore_once(self) -> None:
        if self._restore is not None:
            self._restore()
            self._restore = None

    def _stand_by(self, channel: Channel) -> Iterator[None]:
        self._restore_once()
        yield
        if self._profile.is_published():
            yield from self._warm()
            channel.send("standing_by")
            return
        channel.send("standing_by")
        # An older sibling may yet learn which pages matter.
        either = select.poll()
        either.register(channel.fileno(), select.POLLIN)
        either.register(self._profile.published, select.POLLIN)
        while not self._profile.is_published():
            either.poll()
            yield
        yield from self._warm()

    def _warm(self) -> Iterator[None]:
        malloc_bytes, new_objects, steps = self._profile.read()
        yield from self._heap.prepare(malloc_bytes, new_objects)
        yield from steps
