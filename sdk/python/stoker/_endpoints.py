"""The objects that the decorators leave in the user's module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _client
from ._errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")

DECLARATION = "__stoker_declaration__"
ENTER_SNAPSHOT = "__stoker_enter_snapshot__"
_ENTERED = "__stoker_entered__"


class Declaration:
    """An endpoint as its decorator gave it. `fields` are the spec's, not yet validated."""

    def __init__(self, name: str, fields: dict[str, Any], snapshot: bool) -> None:
        self.name = name
        self.fields = fields
        self.snapshot = snapshot


def declaration_of(value: object) -> Declaration | None:
    """None for anything but a decorated function or class. A subclass is not its parent's endpoint."""
    # Not isinstance, which reads __class__ and so wakes the lazy proxies that a module may hold.
    if issubclass(type(value), Function | type):
        return vars(value).get(DECLARATION)
    return None


def _members(owner: type) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for base in reversed(owner.__mro__):
        members.update(vars(base))
    return members


def methods_of(owner: type) -> dict[str, Method[..., Any]]:
    return {name: member for name, member in _members(owner).items() if isinstance(member, Method)}


def enter_methods(owner: type, *, snapshot: bool) -> list[str]:
    """Their names in the order of definition, a base class's first."""
    members = _members(owner).items()
    return [name for name, member in members if getattr(member, ENTER_SNAPSHOT, None) is snapshot]


class Function(Generic[P, R]):
    """A function that is an endpoint. Calling it runs it here, as `local` does."""

    __qualname__: str

    def __init__(self, function: Callable[P, R], declaration: Declaration) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._name = declaration.name
        setattr(self, DECLARATION, declaration)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def local(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the function in this process."""
        return self.function(*args, **kwargs)

    def remote(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the deployed endpoint and returns its result, as JSON carries it."""
        return _client.call(self._name, None, _by_keyword(self.function, args, kwargs))

    def __reduce__(self) -> str:
        # Pickled by name like a plain function, so that multiprocessing can send it.
        return self.__qualname__


class Method(Generic[P, R]):
    """A method that takes calls. Reading it from its class or an instance binds it."""

    def __init__(self, function: Callable[Concatenate[Any, P], R]) -> None:
        self.function = function
        self.name = function.__name__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> BoundMethod[P, R]:
        return BoundMethod(self, instance, owner)


class BoundMethod(Generic[P, R]):
    """Calling it is an ordinary method call, so that methods can use each other."""

    def __init__(self, method: Method[P, R], instance: object, owner: type) -> None:
        self._method = method
        self._instance = instance
        self._owner = owner

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        function: Callable[..., R] = self._method.function
        if self._instance is None:
            return function(*args, **kwargs)
        return function(self._instance, *args, **kwargs)

    def local(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the method in this process, after the instance's enter methods, which run once."""
        if self._instance is None:
            example = f"{self._owner.__name__}().{self._method.name}.local(...)"
            raise UsageError(f"local() needs an instance: write {example}")
        _enter_once(self._instance)
        return self._method.function(self._instance, *args, **kwargs)

    def remote(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the deployed endpoint and returns its result, as JSON carries it."""
        declaration = declaration_of(self._owner)
        if declaration is None:
            raise UsageError(f"{self._owner.__name__} is not an endpoint: decorate it with @stoker.cls()")
        without_self = functools.partial(self._method.function, None)
        return _client.call(declaration.name, self._method.name, _by_keyword(without_self, args, kwargs))


def _enter_once(instance: object) -> None:
    if vars(instance).get(_ENTERED):
        return
    for snapshot in (True, False):
        for name in enter_methods(type(instance), snapshot=snapshot):
            result = getattr(instance, name)()
            if isinstance(result, Coroutine):
                _run_to_end(result)
    vars(instance)[_ENTERED] = True


def _run_to_end(coroutine: Coroutine[Any, Any, object]) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    # On a thread of its own, because the caller may already be inside an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, coroutine).result()


def _by_keyword(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """A call carries keyword arguments only, so this names the positional ones."""
    import inspect

    signature = inspect.signature(function)
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif kind is inspect.Parameter.VAR_POSITIONAL:
            raise UsageError(f"a remote call cannot fill *{name}: give the function a list parameter instead")
        else:
            named[name] = value
    return named
