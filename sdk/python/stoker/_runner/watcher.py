"""Watches what the user's code imports, and which variables it changes first.

Both hooks run only when something is really imported or changed, so an ordinary call pays nothing.
"""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Any

from . import record
from .patterns import Patterns
from .record import Record, Variables

_SDK_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Watcher:
    def __init__(self, app_folder: str, record_path: str) -> None:
        self.record_path = record_path
        self.app_prefix = app_folder + os.sep
        self._image_prefixes = tuple(os.path.join(entry, "") for entry in sys.path if entry)
        # What the user's code has changed so far. It is replaced, never edited, so that imports can share it.
        self.changed: Variables = {}
        self.every_change: set[tuple[str, str | None]] = set()
        # What the record is known to hold already.
        self.known = Record()
        self.volatile: set[str] = set()
        self.patterns = Patterns(self._is_start_outside_imports)
        self.has_news = False
        self._changed_by_start: Variables | None = None
        # Each name that was looked for, with the variables then if the import is one to record.
        self._sought: dict[str, Variables | None] = {}
        self._saving = threading.Lock()
        self._watching = False
        self._putenv = os.putenv
        self._unsetenv = os.unsetenv

    def start(self) -> None:
        self._watching = True
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
            # os.environ calls these through the module.
            os.putenv = self._watched_putenv
            os.unsetenv = self._watched_unsetenv
            self.patterns.install()

    def pause(self) -> None:
        """For the runner's own imports and changes."""
        self._watching = False

    def catch_up(self, known: Record) -> None:
        """In a template: keeps only the news that the record lacks, so that most children have none."""
        self.known = known
        pending = dict(self._sought)
        news = self._take_news()
        unknown = (news.imports.keys() - known.imports.keys()) | (news.own.keys() - known.own.keys())
        self._sought = {name: variables for name, variables in pending.items() if name in unknown}
        self.has_news = bool(self._sought)

    def end_start(self) -> None:
        self._changed_by_start = self.changed
        new_variables = not self.known.variables.issuperset(self.changed)
        self.has_news |= new_variables or bool(self.volatile) or not self.known.own

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if not self._watching or name in self.known.own:
            return
        # A later start can check only the variables that a start changes, not those that a call does.
        checkable = self._changed_by_start is None or self.changed == self._changed_by_start
        outermost = checkable and not self._inside_library_import(sys._getframe(1))
        self._sought[name] = self.changed if outermost else None
        self.has_news = True

    def save(self) -> bool:
        """Adds what is new to the record. Returns whether the record grew."""
        with self._saving:
            self.has_news = False
            learned = self._take_news()
            if self.known.own and not (
                learned.imports or learned.own or learned.variables or learned.volatile
            ):
                return False
            try:
                grew = record.extend(self.record_path, learned)
            except OSError as error:
                print(f"stoker: cannot save the import record, so starts stay slow: {error}", file=sys.stderr)
                return False
            self.known.merge(learned)
            return grew

    def _take_news(self) -> Record:
        learned = Record()
        learned.variables = set(self._changed_by_start or ()) - self.known.variables
        learned.volatile = self.volatile - self.known.volatile
        learned.patterns = set(self.patterns.noted)
        # Libraries generate modules there, which are neither the image's nor the user's.
        temporary = os.path.join(os.environ.get("TMPDIR", "/tmp"), "")
        sought, self._sought = self._sought, {}
        for name, variables in sought.copy().items():
            if sys.modules.get(name) is None:
                continue
            place = place_of(sys.modules[name])
            if place.startswith(_SDK_PACKAGE):
                continue
            if self._in_image(place):
                if variables is not None:
                    learned.imports[name] = variables
            elif place.startswith(self.app_prefix) or not place.startswith(temporary):
                learned.own[name] = place
        return learned

    def _in_image(self, place: str) -> bool:
        if not place.startswith(os.sep):
            return True
        return place.startswith(self._image_prefixes) and not place.startswith(self.app_prefix)

    def _inside_library_import(self, frame: FrameType | None) -> bool:
        while frame is not None:
            code = frame.f_code
            is_import = code.co_name == "<module>" and frame.f_globals.get("__spec__") is not None
            if is_import and self._in_image(frame.f_globals.get("__file__") or ""):
                return True
            frame = frame.f_back
        return False

    def _is_start_outside_imports(self, frame: FrameType) -> bool:
        """What a call does may hold a caller's data, so it stays out of the record."""
        return self._watching and self._changed_by_start is None and not self._inside_library_import(frame)

    def _watched_putenv(self, name: Any, value: Any, /) -> None:
        self._putenv(name, value)
        self._note_change(os.fsdecode(name), os.fsdecode(value))

    def _watched_unsetenv(self, name: Any, /) -> None:
        self._unsetenv(name)
        self._note_change(os.fsdecode(name), None)

    def _note_change(self, name: str, value: str | None) -> None:
        # What a library sets as it is imported, it also sets in the template.
        if not self._watching or self._inside_library_import(sys._getframe(1)):
            return
        self.changed = {**self.changed, name: value}
        if self._changed_by_start is None:
            self.every_change.add((name, value))


def place_of(module: object) -> str:
    """A module's file, a namespace package's folder, or nothing for a built-in module."""
    try:
        # Lazy modules import things when their attributes are read.
        members = object.__getattribute__(module, "__dict__")
        place = members.get("__file__") or next(iter(members.get("__path__") or ()), "")
    except (AttributeError, KeyError, TypeError):
        return ""
    return os.path.abspath(place) if isinstance(place, str) and place else ""
