"""The decorators, and the checks that catch their misuse where it is written."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypedDict, TypeVar

from ._endpoints import DECLARATION, ENTER_SNAPSHOT, Declaration, Function, Method, enter_methods, methods_of
from ._errors import UsageError
from ._resources import GPU, Image

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Unpack

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])

_HTTP_SERVER_FIELDS = ("command", "args", "protocol", "port", "ready_path")
# inspect's CO_GENERATOR and CO_ASYNC_GENERATOR; importing inspect would slow every fresh start.
_GENERATOR_FLAGS = 0x20 | 0x200


class Fields(TypedDict, total=False):
    """The fields of an endpoint's spec that apply to Python code."""

    name: str
    image: Image | str
    source: str | os.PathLike[str]
    env: Mapping[str, str]
    secrets: Mapping[str, str]
    volumes: Mapping[str, str]
    labels: Mapping[str, str]
    cpu: float | str
    memory: int | str
    gpu: GPU | float | str | Mapping[str, object] | None
    pool: str
    node_labels: Mapping[str, str]
    near: str | Sequence[str]
    priority: int
    preemptible: bool
    start_timeout: float | str | timedelta
    concurrency: int
    max_queue: int
    queue_timeout: float | str | timedelta
    idle_timeout: float | str | timedelta
    min_replicas: int
    max_replicas: int
    keep_warm: float | str | timedelta
    timeout: float | str | timedelta
    park: bool


def function(
    *positional: object, snapshot: bool = False, **fields: Unpack[Fields]
) -> Callable[[Callable[P, R]], Function[P, R]]:
    """Makes a function an endpoint. With `snapshot`, its module runs once, in the template."""
    _refuse_positional("function", positional)
    _check_fields("function", fields)

    def decorate(target: Callable[P, R]) -> Function[P, R]:
        if isinstance(target, type):
            raise UsageError(
                f"{target.__name__} is a class: use @stoker.cls() in place of @stoker.function()"
            )
        _check_handler("function", target, bound_parameters=0)
        if _parameters(target)[:1] == ("self",):
            raise UsageError(
                f"{target.__name__} is a method: use @stoker.method(), and @stoker.cls() on its class"
            )
        return Function(target, _declare(target.__name__, fields, bool(snapshot)))

    return decorate


def cls(*positional: object, **fields: Unpack[Fields]) -> Callable[[C], C]:
    """Makes a class an endpoint. Each replica has one instance, made with no arguments."""
    _refuse_positional("cls", positional)
    _check_fields("cls", fields)

    def decorate(target: C) -> C:
        _check_class(target)
        snapshot = bool(enter_methods(target, snapshot=True))
        setattr(target, DECLARATION, _declare(target.__name__, fields, snapshot))
        return target

    return decorate


def method(
    *positional: object, **unknown: object
) -> Callable[[Callable[Concatenate[Any, P], R]], Method[P, R]]:
    """Lets a method of a `@stoker.cls()` class take calls."""
    _refuse_positional("method", positional)
    if unknown:
        raise UsageError(f"@stoker.method() takes no {next(iter(unknown))}=; fields go on @stoker.cls()")

    def decorate(target: Callable[Concatenate[Any, P], R]) -> Method[P, R]:
        _check_handler("method", target, bound_parameters=1)
        if hasattr(target, ENTER_SNAPSHOT):
            raise UsageError(f"{target.__name__} has both @stoker.method() and @stoker.enter(); keep one")
        return Method(target)

    return decorate


def enter(*positional: object, snapshot: bool = False, **unknown: object) -> Callable[[F], F]:
    """Runs a method before the first call: in each replica, or with `snapshot` once, in the template."""
    _refuse_positional("enter", positional)
    if unknown:
        raise UsageError(f"@stoker.enter() takes only snapshot=, not {next(iter(unknown))}=")

    def decorate(target: F) -> F:
        if isinstance(target, Method):
            raise UsageError(f"{target.name} has both @stoker.method() and @stoker.enter(); keep one")
        _check_handler("enter", target, bound_parameters=1)
        if required := _required_parameters(target)[1:]:
            raise UsageError(f"{target.__name__} is called with no arguments, so remove {required[0]!r}")
        setattr(target, ENTER_SNAPSHOT, bool(snapshot))
        return target

    return decorate


def _declare(python_name: str, fields: Mapping[str, object], snapshot: bool) -> Declaration:
    given = {key: value for key, value in fields.items() if value is not None}
    name = given.pop("name", _kebab_case(python_name))
    if not isinstance(name, str):
        raise UsageError(f"name= of {python_name} must be text, not {name!r}")
    return Declaration(name, given, snapshot)


_WORD_BREAK = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def _kebab_case(name: str) -> str:
    return _WORD_BREAK.sub("-", name.strip("_")).lower()


def _refuse_positional(decorator: str, positional: tuple[object, ...]) -> None:
    if positional and callable(positional[0]):
        raise UsageError(f"@stoker.{decorator} needs parentheses: write @stoker.{decorator}()")
    if positional:
        raise UsageError(f"@stoker.{decorator}() takes keyword arguments only, but got {positional[0]!r}")


def _check_fields(decorator: str, fields: Mapping[str, object]) -> None:
    known = list(Fields.__annotations__)
    for key in fields:
        if key in known:
            continue
        import difflib

        if key in _HTTP_SERVER_FIELDS:
            advice = "It is for an HTTP server, which a spec file declares."
        elif key == "snapshot":
            advice = "Put @stoker.enter(snapshot=True) on the method that loads."
        elif close := difflib.get_close_matches(key, known, n=1):
            advice = f"Did you mean {close[0]!r}?"
        else:
            advice = f"Its fields are {', '.join(known)}."
        raise UsageError(f"@stoker.{decorator}() has no field {key!r}. {advice}")


def _check_class(target: object) -> None:
    if not isinstance(target, type):
        raise UsageError("@stoker.cls() is for classes: use @stoker.function() on a function")
    if not methods_of(target):
        raise UsageError(f"{target.__name__} has no methods to call: put @stoker.method() on at least one")
    if required := _required_parameters(target.__init__)[1:]:  # type: ignore[misc]
        raise UsageError(
            f"a replica makes {target.__name__} with no arguments, so {required[0]!r} needs a default"
        )


def _check_handler(decorator: str, target: object, bound_parameters: int) -> None:
    if isinstance(target, staticmethod | classmethod) or not (
        callable(target) and hasattr(target, "__name__")
    ):
        raise UsageError(f"@stoker.{decorator}() goes on a plain function, not on a {type(target).__name__}")
    code = getattr(target, "__code__", None)
    if code is None:
        return
    if code.co_flags & _GENERATOR_FLAGS:
        raise UsageError(f"{target.__name__} is a generator, which an endpoint cannot run: return a list")
    if code.co_posonlyargcount > bound_parameters:
        raise UsageError(f"calls pass arguments by name, so remove the / from {target.__name__}'s parameters")


def _parameters(target: object) -> tuple[str, ...]:
    code = getattr(target, "__code__", None)
    return tuple(code.co_varnames[: code.co_argcount]) if code else ()


def _required_parameters(target: object) -> tuple[str, ...]:
    parameters = _parameters(target)
    return parameters[: len(parameters) - len(getattr(target, "__defaults__", None) or ())]
