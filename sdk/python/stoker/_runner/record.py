"""The import record: what a revision was seen to import on this node, and under which variables."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from typing import Any

from .patterns import MAX_PATTERNS, Source

MAX_RECORD_BYTES = 8 * 1024 * 1024
LOCK_PATIENCE_S = 0.5
LOCK_RETRY_S = 0.002

# The variables that the user's code had changed, with None for one that it removed.
Variables = dict[str, str | None]


class Record:
    def __init__(self) -> None:
        # The image's modules that were imported from outside any other import, in order.
        self.imports: dict[str, Variables] = {}
        # The user's own modules and their files. They are never preloaded.
        self.own: dict[str, str] = {}
        # Every variable that a start has changed, and those that differed between starts.
        self.variables: set[str] = set()
        self.volatile: set[str] = set()
        self.patterns: set[Source] = set()

    def preloadable(self) -> dict[str, Variables]:
        return {name: seen for name, seen in self.imports.items() if self.volatile.isdisjoint(seen)}

    def withheld(self) -> set[str]:
        return self.imports.keys() - self.preloadable().keys()

    def merge(self, other: Record) -> None:
        # Patterns may differ at every start, so they alone never make the record grow.
        has_new_modules = other.own.keys() - self.own.keys() or other.imports.keys() - self.imports.keys()
        if has_new_modules and len(self.patterns) + len(other.patterns) <= MAX_PATTERNS:
            self.patterns |= other.patterns
        self.own.update(other.own)
        self.variables |= other.variables
        self.volatile |= other.volatile
        for name, now in other.imports.items():
            before = self.imports.setdefault(name, now)
            differing = {variable for variable, _ in before.items() ^ now.items()}
            if differing:
                self.volatile |= differing
                self.imports[name] = {**now, **before}

    def to_json(self) -> str:
        # Most imports share their variables, so each run of them is written once.
        stages: list[dict[str, Any]] = []
        for name, seen in self.imports.items():
            if not stages or stages[-1]["env"] != seen:
                stages.append({"env": seen, "modules": []})
            stages[-1]["modules"].append(name)
        variables = {"variables": sorted(self.variables), "volatile": sorted(self.volatile)}
        return json.dumps(
            {"imports": stages, "own": self.own, **variables, "patterns": sorted(self.patterns)}
        )


def read(path: str) -> Record:
    """An absent or damaged record is an empty one: replicas will fill it again."""
    record = Record()
    try:
        with open(path, "rb") as file:
            document = json.loads(file.read(MAX_RECORD_BYTES))
        for stage in document["imports"]:
            for name in stage["modules"]:
                record.imports[str(name)] = dict(stage["env"])
        record.patterns = {(str(pattern), int(flags)) for pattern, flags in document["patterns"]}
        record.own = dict(document["own"])
        record.variables = set(document["variables"])
        record.volatile = set(document["volatile"])
    except (OSError, ValueError, KeyError, TypeError):
        return Record()
    return record


def _lock(folder: int) -> bool:
    """Its holder may be parked. Going on without it can lose news, which a later replica brings again."""
    deadline = time.monotonic() + LOCK_PATIENCE_S
    while time.monotonic() < deadline:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(LOCK_RETRY_S)
        else:
            return True
    return False


def extend(path: str, learned: Record) -> bool:
    """Merges into the file, which other replicas may be extending too. Returns whether it grew."""
    with contextlib.ExitStack() as stack:
        folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, folder)
        draft = f"{path}.new" if _lock(folder) else f"{path}.{os.getpid()}"
        stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)
        record = read(path)
        before = record.to_json()
        record.merge(learned)
        after = record.to_json()
        if (after == before and os.path.exists(path)) or len(after) > MAX_RECORD_BYTES:
            return False
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(after)
        os.replace(draft, path)
        return True
