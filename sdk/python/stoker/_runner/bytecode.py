"""Compiles the user's modules once, in the template. /app is read-only, so Python cannot cache them."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, compiled: dict[str, tuple[bytes, CodeType]]) -> None:
        super().__init__(name, path)
        self._compiled = compiled

    def get_code(self, fullname: str) -> CodeType | None:
        source, code = self._compiled[self.path]
        # Reading is far cheaper than compiling, and a file in a volume may have changed.
        return code if self.get_data(self.path) == source else super().get_code(fullname)


class Precompiled:
    def __init__(self) -> None:
        self._compiled: dict[str, tuple[bytes, CodeType]] = {}
        self._names: set[str] = set()

    def add(self, modules: Iterable[tuple[str, str]]) -> None:
        for name, path in modules:
            if name in sys.modules or not path.endswith(".py"):
                continue
            try:
                with open(path, "rb") as file:
                    source = file.read()
                self._compiled[path] = source, compile(source, path, "exec", dont_inherit=True)
            except (OSError, SyntaxError, ValueError):
                continue  # The replica that imports it reports this, with the user's traceback.
            self._names.add(name)
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None and spec.origin in self._compiled:
            spec.loader = _Loader(name, spec.origin, self._compiled)
        return spec
