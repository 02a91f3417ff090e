"""Ends a process promptly. Tearing down an interpreter that holds PyTorch takes about a second."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

_BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def buffered_files(objects: Iterable[Any]) -> list[io.IOBase]:
    return [item for item in objects if type(item) in _BUFFERED_FILES]


def flush(files: Iterable[Any]) -> None:
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            file.flush()


def end(code: int, inherited_files: Iterable[io.IOBase] = ()) -> NoReturn:
    """Runs the atexit hooks, and writes out the files that teardown would have closed."""
    try:
        atexit._run_exitfuncs()
        flush([*inherited_files, *buffered_files(gc.get_objects())])
    finally:
        os._exit(code)
