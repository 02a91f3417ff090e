"""The event loop for `async def` code. It has a thread, so background tasks also run between calls."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any


class EventLoop:
    creation_lock = threading.Lock()

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_forever, name="stoker-event-loop", daemon=True)
        self._closing = False
        self._awaited: dict[int, Future[Any]] = {}
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        future = asyncio.run_coroutine_threadsafe(_outcome(coroutine), self._loop)
        try:
            self._awaited[threading.get_ident()] = future
            result, error = future.result()
        finally:
            future.cancel()  # If the wait was interrupted.
            self._awaited.pop(threading.get_ident(), None)
        if error is not None:
            raise error
        return result

    def cancel(self, thread: int) -> bool:
        future = self._awaited.get(thread)
        return future is not None and future.cancel()

    def close(self) -> None:
        self.run(self._loop.shutdown_default_executor())
        self._closing = True
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_forever(self) -> None:
        asyncio.set_event_loop(self._loop)
        while True:
            try:
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt):
                # asyncio lets these out of a task, which also keeps them for whoever awaits it.
                continue
            if self._closing:
                return


async def _outcome(coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error
