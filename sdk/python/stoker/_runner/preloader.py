"""Imports what the record lists, each module under the variables that a fresh start has by then."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES

from .._tracebacks import summary
from .native import Unsafe
from .record import Record, Variables
from .watcher import Watcher, place_of


class Preloader:
    def __init__(self, app_prefix: str) -> None:
        self._app_prefix = app_prefix
        self._record = Record()
        self._preloaded: set[str] = set()
        self._failed: set[str] = set()
        # The changes that were made for the user's code, which each child's own start must repeat.
        self._assumed: set[tuple[str, str | None]] = set()
        self._wanted_own: list[str] = []

    def holds_wrong_modules(self, record: Record) -> bool:
        return bool(self._preloaded & record.withheld())

    def preload(self, record: Record, already_changed: Variables) -> None:
        """`already_changed` is what the user's code did itself, in a snapshot."""
        self._record = record
        before = set(sys.modules)
        sys.meta_path.insert(0, self)
        try:
            for name, variables in record.preloadable().items():
                if name not in sys.modules and not self._is_below_failed(name):
                    self._import(name, dict(variables.items() - already_changed.items()))
        finally:
            sys.meta_path.remove(self)
        added = sys.modules.keys() - before
        self._check_no_user_code(added)
        if record.withheld() & added:
            raise Unsafe(volatile_reason(record))

    def check(self, watcher: Watcher, finished: bool) -> tuple[set[str], set[str]]:
        """In a child: the variables that its start set otherwise, and those that no start set before."""
        if not self._preloaded:
            return set(), set()
        differing = {name for name, _ in self._assumed - watcher.every_change}
        if not finished:
            differing &= watcher.changed.keys()
        return differing, watcher.changed.keys() - self._record.variables - self._record.volatile

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # Only an import counts: libraries also ask whether a module exists, without importing it.
        if name in self._record.own and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            self._wanted_own.append(name)

    def _is_below_failed(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{failed}.") for failed in self._failed)

    def _import(self, name: str, variables: Variables) -> None:
        count_before = len(sys.modules)
        self._assumed.update(variables.items())
        try:
            with _changed(variables):
                __import__(name)
        except BaseException as error:
            print(
                f"stoker: each replica will import {name} itself, because here: {summary(error)}",
                file=sys.stderr,
            )
            self._failed.add(name)
            _forget_orphans(name, list(sys.modules)[count_before:])
        self._preloaded.add(name)

    def _check_no_user_code(self, added: set[str]) -> None:
        from_app = [name for name in added if place_of(sys.modules[name]).startswith(self._app_prefix)]
        if wanted := self._wanted_own or from_app:
            raise Unsafe(
                f"a library imports {wanted[0]}, which is the endpoint's own module and cannot run in the "
                "template. Rename the module, or use a snapshot."
            )
        for name, place in self._record.own.items():
            if name in sys.modules and place_of(sys.modules[name]) != place:
                raise Unsafe(f"{place} has the name of a module that the template needs. Rename it.")


def volatile_reason(record: Record) -> str:
    return (
        f"the endpoint's code sets {', '.join(sorted(record.volatile))} differently at each start, and then "
        "imports libraries that may read it. Give it one value, or set it after the imports."
    )


@contextlib.contextmanager
def _changed(variables: Variables) -> Iterator[None]:
    """Undone afterwards, since the user's code in a child must find what it would in a fresh start."""
    before = {name: os.environ.get(name) for name in variables}
    _apply(variables)
    try:
        yield
    finally:
        _apply(before)


def _apply(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _forget_orphans(failed: str, added: list[str]) -> None:
    """A package that fails leaves its submodules behind, and its next import would not bind them."""
    for name in sorted(added):
        parent = name.rpartition(".")[0]
        if not parent or parent in sys.modules:
            continue
        if place_of(sys.modules.pop(name)).endswith(tuple(EXTENSION_SUFFIXES)):
            raise Unsafe(
                f"{failed} imports only after the endpoint's own code has run, and it left native code half "
                "loaded. Use a snapshot."
            )
