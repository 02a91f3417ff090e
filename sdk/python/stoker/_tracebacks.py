"""Tracebacks as the user's own: without the frames of the SDK or of the import system."""

from __future__ import annotations

import os

from ._resources import skipped_imports

_SDK_FOLDER = os.path.dirname(__file__) + os.sep


def _is_machinery(filename: str) -> bool:
    return filename.startswith((_SDK_FOLDER, "<frozen importlib")) or filename.endswith(
        "/importlib/__init__.py"
    )


def user_traceback(error: BaseException) -> str:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    unvisited = [report]
    while unvisited:
        part = unvisited.pop()
        part.stack[:] = [frame for frame in part.stack if not _is_machinery(frame.filename)]
        unvisited.extend(linked for linked in (part.__cause__, part.__context__) if linked is not None)
        unvisited.extend(getattr(part, "exceptions", None) or ())
    text = "".join(report.format())
    if isinstance(error, NameError) and skipped_imports:
        text += f"\nAn import under `with image.imports():` was skipped here: {skipped_imports[0][1]}\n"
    return text


def summary(error: BaseException) -> str:
    """The last line of a traceback."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
