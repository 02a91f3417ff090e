"""Starts the runner afresh in the same process, to be rid of imports that turned out to be wrong."""

from __future__ import annotations

import json
import os
import sys
from typing import NoReturn

from .channel import KEEPER_FD, Message

_FIRST_ENVIRONMENT = dict(os.environ)
_FIRST_FOLDER = os.getcwd()
_BOOT = os.path.join(os.path.dirname(__file__), "boot.py")


def restart(message: Message, **added_fields: object) -> NoReturn:
    """The new runner acts as if the keeper had just sent it `message`."""
    # A fresh start never comes here, and is faster without ctypes.
    from .native import memfd_create

    sys.stdout.flush()
    sys.stderr.flush()
    # Not on the command line, which every user of the node can read.
    state = memfd_create("stoker-restart")
    for descriptor in (KEEPER_FD, state, *message.descriptors):
        os.set_inheritable(descriptor, True)
    with open(state, "w", encoding="utf-8", closefd=False) as file:
        json.dump([{**message.fields, **added_fields}, message.descriptors], file)
    os.chdir(_FIRST_FOLDER)
    os.execve(sys.executable, [sys.executable, _BOOT, "--resume", str(state)], _FIRST_ENVIRONMENT)


def resumed() -> Message | None:
    """The message that `restart` handed over, if that is how this runner began."""
    if sys.argv[1:2] != ["--resume"]:
        return None
    with open(int(sys.argv[2]), encoding="utf-8") as file:
        file.seek(0)
        fields, descriptors = json.load(file)
    del sys.argv[1:]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return Message(fields, descriptors)
