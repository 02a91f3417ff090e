"""Lets the keeper's first message make this process a template or a replica."""

from __future__ import annotations

import io
import os
import sys
from typing import NoReturn

from . import restart
from .application import Application
from .channel import KEEPER_FD, Channel
from .replica import Replica
from .watcher import Watcher

# From 3.11, Python keeps its frames in 16 KiB chunks, and a loop that calls across a chunk's end maps and
# unmaps memory at every call. A frame just over a power of two gets a chunk with as much again to spare.
ROOMY_FRAME_SLOTS = 32 * 1024
# libgomp's threads spin for milliseconds after each operation. When a neighbour takes one of their cores, the
# others spin waiting for it, and a call takes many times as long. This is tens of microseconds.
OPENMP_SPIN_COUNT = "1000"


def run() -> NoReturn:
    _take_role.__code__ = _take_role.__code__.replace(co_stacksize=ROOMY_FRAME_SLOTS)
    _take_role()


def _take_role() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", OPENMP_SPIN_COUNT)
    channel = Channel(KEEPER_FD)
    resumed = restart.resumed()
    message = resumed or channel.receive()
    while message is not None and message.type not in ("prepare", "serve"):
        message.close_descriptors()
        message = channel.receive()
    if message is None:
        os._exit(0)

    application = Application(os.environ["STOKER_ENTRY"], os.getcwd())
    watcher = Watcher(application.folder, os.environ["STOKER_IMPORT_RECORD"])
    if message.type == "serve":
        sys.path.insert(0, application.folder)
        Replica(channel, application, watcher).serve(message)

    from .template import Template

    template = Template(channel, application, watcher)
    sys.path.insert(0, application.folder)
    template.run(message)
