"""Reads a Python file's endpoints as spec documents."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from types import ModuleType

from . import _loading
from ._endpoints import Declaration, declaration_of
from ._errors import UsageError
from ._resources import GPU, Image, skipped_imports
from ._tracebacks import user_traceback

USER_CODE_RAISED = 1
MISUSE = 2


def describe(file: str, output: str) -> int:
    """Writes the file's specs to `output`, or the reason why not to standard error. Returns the exit code."""
    path = os.path.abspath(file)
    output = os.path.abspath(output)
    if not path.endswith(".py") or not os.path.isfile(path):
        print(f"{file} is not a Python file: give the path of an existing FILE.py", file=sys.stderr)
        return MISUSE
    sys.argv = [path]
    try:
        specs = _specs_of(_loading.import_file(path), path)
    except UsageError as error:
        print(user_traceback(error).replace("stoker._errors.UsageError: ", ""), end="", file=sys.stderr)
        return MISUSE
    except BaseException as error:
        print(f"{user_traceback(error)}\n{_next_step(error, file)}", file=sys.stderr)
        return USER_CODE_RAISED
    try:
        with open(output, "w", encoding="utf-8") as out:
            json.dump(specs, out)
    except OSError as error:
        print(f"cannot write {output}: {error.strerror}", file=sys.stderr)
        return MISUSE
    return 0


def _next_step(error: BaseException, file: str) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"This machine has no module {error.name!r}. If only the endpoint needs it, put the import under "
            "`with image.imports():` and add its package to the image's pip_install(...)."
        )
    if isinstance(error, NameError) and skipped_imports:
        return "Use what the image imports only inside functions and methods, and quote it in annotations."
    if isinstance(error, SystemExit):
        return f'{file} exits when it is imported. Put that code under `if __name__ == "__main__":`.'
    return f"A deploy imports {file} to find its endpoints. Fix this error and deploy again."


def _specs_of(module: ModuleType, path: str) -> list[dict[str, object]]:
    found: dict[str, tuple[str, Declaration]] = {}
    for attribute, value in list(vars(module).items()):
        declaration = declaration_of(value)
        if declaration is None:
            continue
        first_attribute, first = found.setdefault(declaration.name, (attribute, declaration))
        if first is not declaration:
            raise UsageError(
                f"{first_attribute} and {attribute} are both named {first.name!r}: give one another name="
            )
    if not found:
        raise UsageError(
            f"{path} has no endpoints: put @stoker.function() on a function or @stoker.cls() on a class, "
            "at the top level of the file"
        )
    return [_spec(declaration, attribute, path) for attribute, declaration in found.values()]


def _spec(declaration: Declaration, attribute: str, path: str) -> dict[str, object]:
    source = _source_folder(declaration, path)
    entry = f"{_loading.dotted_name(path, source)}:{attribute}"
    spec: dict[str, object] = {
        "kind": "Endpoint",
        "name": declaration.name,
        "python": {"entry": entry, "snapshot": declaration.snapshot},
        "image": "host",
    }
    for field, value in declaration.fields.items():
        try:
            spec[field] = json.loads(json.dumps(value, default=_plain, allow_nan=False))
        except (TypeError, ValueError):
            raise UsageError(
                f"{field}= of {attribute} cannot be {value!r}: use text, numbers, lists and dicts"
            ) from None
    spec["source"] = source
    return spec


def _source_folder(declaration: Declaration, path: str) -> str:
    given = declaration.fields.get("source")
    if given is None:
        return _loading.import_root(path)
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"source= of {declaration.name} must be a folder's path, not {given!r}")
    source = os.path.normpath(os.path.join(os.path.dirname(path), given))
    if os.path.commonpath([source, path]) != source:
        raise UsageError(f"source= of {declaration.name} is {source}: name a folder that holds {path}")
    if os.path.commonpath([source, _loading.import_root(path)]) != source:
        raise UsageError(
            f"source= of {declaration.name} is inside a package: name {_loading.import_root(path)} or a "
            "folder above it, or leave source= out"
        )
    return source


def _plain(value: object) -> object:
    if isinstance(value, Image | GPU):
        return value.to_spec()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    raise TypeError
