"""Imports the user's file, in the same way at a deploy and in a sandbox."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from ._errors import UsageError


def import_root(path: str) -> str:
    """The file's folder, or the folder above the top package when the file is in a package."""
    folder = os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def dotted_name(path: str, root: str) -> str:
    relative = os.path.relpath(path, root).removesuffix(".py").removesuffix("/__init__")
    return relative.replace("/", ".")


def find_file(dotted: str, root: str) -> str | None:
    """The reverse of `dotted_name`. A dot may also be part of a file's or a folder's name."""
    for candidate in (f"{root}/{dotted}/__init__.py", f"{root}/{dotted}.py"):
        if os.path.isfile(candidate):
            return candidate
    for index, character in enumerate(dotted):
        folder = f"{root}/{dotted[:index]}"
        if character == "." and index and os.path.isdir(folder):
            found = find_file(dotted[index + 1 :], folder)
            if found:
                return found
    return None


def import_file(path: str) -> ModuleType:
    root = import_root(path)
    if root not in sys.path:
        sys.path.insert(0, root)
    name = dotted_name(path, root)
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top in ("stoker", "__main__"):
        raise UsageError(f"{path} would hide the module {top!r}, which has the same name: rename it")
    if "." in os.path.relpath(path, root).removesuffix(".py"):
        return _import_by_path(name.replace(".", "_"), path)
    # Unlike importlib.import_module, this adds no frames for warnings and tracebacks to point at.
    __import__(name)
    return sys.modules[name]


def _import_by_path(name: str, path: str) -> ModuleType:
    import importlib.util

    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
