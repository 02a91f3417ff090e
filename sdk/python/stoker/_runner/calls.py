"""Turns a request into a call of the user's handler, and the outcome into a status and a body."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable
from types import CoroutineType
from typing import Any, NoReturn

from .._tracebacks import summary, user_traceback
from .._values import to_json
from .application import Application
from .wire import error_body

# The status and the body.
Answer = tuple[int, bytes]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


class Calls:
    def __init__(self, application: Application) -> None:
        self._finish = application.finish
        self.cancel_coroutine = application.cancel_coroutine
        self._handlers = application.handlers()
        self._routes = {b"/" + name.encode(): handler for name, handler in self._handlers.items()}
        if len(self._handlers) == 1:
            self._routes[b"/"] = next(iter(self._handlers.values()))

    def answer(self, verb: bytes, path: bytes, body: bytes) -> Answer:
        handler = self._routes.get(path) or self._route_loosely(path)
        if handler is None:
            return 404, error_body("unknown_method", self._unknown_method(path))
        if verb != b"POST":
            return 405, error_body("method_not_allowed", "POST a JSON object of keyword arguments")
        try:
            arguments = _decode(body.decode()) if body else {}
        except (ValueError, RecursionError) as error:
            return 400, error_body("bad_json", f"the body is not JSON: {error}")
        if not isinstance(arguments, dict):
            return 400, error_body(
                "bad_arguments", 'the body must be an object of arguments: {"name": value}'
            )
        try:
            result = handler(**arguments)
            if isinstance(result, CoroutineType):
                result = self._finish(result)
        except BaseException as error:
            # Checked only now, so that a good call never pays for it.
            if isinstance(error, TypeError) and (mismatch := _mismatch(handler, arguments)):
                return 400, error_body("bad_arguments", mismatch)
            return _raised(error)
        return _returned(result)

    def _route_loosely(self, path: bytes) -> Callable[..., Any] | None:
        from urllib.parse import unquote_to_bytes

        return self._routes.get(b"/" + unquote_to_bytes(path).strip(b"/"))

    def _unknown_method(self, path: bytes) -> str:
        name = path.decode(errors="replace").strip("/")
        if "" in self._handlers:
            return f"this endpoint is a function, so it has no method {name!r}: call it with no path"
        problem = f"there is no method {name!r}" if name else "the path names no method"
        return f"{problem}; the methods are {', '.join(self._handlers)}"


def _mismatch(handler: Callable[..., Any], arguments: dict[str, Any]) -> str | None:
    import inspect

    try:
        signature = inspect.signature(handler)
    except ValueError:
        return None
    try:
        # A misspelt name is also a missing one, and the misspelling is the more useful to hear of.
        signature.bind_partial(**arguments)
        signature.bind(**arguments)
    except TypeError as error:
        return f"{error}; {handler.__name__} takes ({', '.join(signature.parameters)})"
    return None


def _returned(result: object) -> Answer:
    try:
        return 200, to_json(result)
    except ValueError as error:
        message = f"the result is not JSON: {error}"
        _log(message + "\n")
        return 500, error_body("bad_result", message)
    except Exception as error:
        return _raised(error)


def _raised(error: BaseException) -> Answer:
    traceback = user_traceback(error)
    _log(traceback)
    return 500, error_body("exception", summary(error), traceback=traceback)


def _log(text: str) -> None:
    # The user's code may have closed the stream, and the caller must still get an answer.
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(text)
