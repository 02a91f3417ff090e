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


def run() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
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
