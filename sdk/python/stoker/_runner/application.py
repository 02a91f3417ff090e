"""The user's code: its module, its instance and its handlers."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType, MethodType
from typing import TYPE_CHECKING, Any

from .. import _loading
from .._endpoints import Function, declaration_of, enter_methods, methods_of
from .._errors import UsageError
from .._resources import Image, skipped_imports
from .._tracebacks import summary, user_traceback

if TYPE_CHECKING:
    from .event_loop import EventLoop


class Application:
    """A start is `load`, `enter_snapshot` and `enter`. A template may have done the first two."""

    def __init__(self, entry: str, folder: str) -> None:
        self.folder = folder
        self.loaded = False
        self._module_name, _, self._attribute = entry.rpartition(":")
        self.file = _loading.find_file(self._module_name, folder)
        self._target: Any = None
        self._instance: object = None
        self._loop: EventLoop | None = None

    def load(self) -> None:
        if self.file is None:
            raise UsageError(
                f"{self.folder} has no module {self._module_name}: check that .gitignore does not hide it"
            )
        self._target = getattr(_loading.import_file(self.file), self._attribute, None)
        declaration = declaration_of(self._target)
        if declaration is None:
            raise UsageError(
                f"{self._attribute} is not an endpoint when {self.file} runs in the sandbox: "
                "declare it at the top level, whatever the machine"
            )
        image = declaration.fields.get("image", "host")
        own_image = image.to_spec() if isinstance(image, Image) else image
        for other, error in skipped_imports:
            if other.to_spec() == own_image:
                raise error
        self.loaded = True

    def enter_snapshot(self) -> None:
        if isinstance(self._target, type):
            self._instance = self._target()
        self._run_enter_methods(snapshot=True)
        # Its thread and descriptors cannot be forked. A fresh start closes it too, so that both behave alike.
        if self._loop is not None:
            self._loop.close()
            self._loop = None

    def enter(self) -> None:
        self._run_enter_methods(snapshot=False)

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """By method name. A function's name is empty."""
        if isinstance(self._target, Function):
            return {"": self._target.function}
        methods = methods_of(self._target).items()
        return {name: MethodType(method.function, self._instance) for name, method in methods}

    def finish(self, coroutine: CoroutineType[Any, Any, Any]) -> Any:
        """Waits for a coroutine. All share one loop, so an enter method can make clients for the handlers."""
        from .event_loop import EventLoop

        if self._loop is None:
            with EventLoop.creation_lock:
                self._loop = self._loop or EventLoop()
        return self._loop.run(coroutine)

    def cancel_coroutine(self, thread: int) -> bool:
        """Cancels the coroutine that this thread waits for, and says whether there was one."""
        return self._loop is not None and self._loop.cancel(thread)

    def _run_enter_methods(self, snapshot: bool) -> None:
        if self._instance is None:
            return
        for name in enter_methods(self._target, snapshot=snapshot):
            result = getattr(self._instance, name)()
            if isinstance(result, CoroutineType):
                self.finish(result)


def start_failure(error: BaseException) -> str:
    """The message of `failed`: the user's traceback and, where it is known, the next step."""
    text = user_traceback(error).replace("stoker._errors.UsageError: ", "")
    if isinstance(error, ModuleNotFoundError) and error.name:
        text += (
            f"\nThe image has no module {error.name!r}: add its package to the image's pip_install(...).\n"
        )
    if isinstance(error, SystemExit):
        text += f"\nThe endpoint's code exited while it started ({summary(error)}).\n"
    return text
