"""Remembers the regular expressions that a start compiles, so that the template can compile them once.

Libraries compile tables of them on first use. Loading any model with transformers compiles over a thousand,
which `re` is slow at and too many for its own cache.
"""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

MAX_PATTERNS = 10_000
MAX_PATTERN_CHARACTERS = 2000

Source = tuple[str, int]

# What `re` calls when its cache misses. Python 3.11 moved it.
_compiler: Any = vars(re).get("_compiler") or vars(re)["sre_compile"]
_compile = _compiler.compile


class Patterns:
    def __init__(self, is_worth_noting: Callable[[FrameType], bool]) -> None:
        self.noted: set[Source] = set()
        self._is_worth_noting = is_worth_noting
        self._compiled: dict[Source, re.Pattern[str]] = {}

    def install(self) -> None:
        _compiler.compile = self._compile

    def precompile(self, sources: Iterable[Source]) -> None:
        with warnings.catch_warnings():
            # A pattern that warns is left for the replica, where the warning belongs.
            warnings.simplefilter("error")
            for source in sources:
                if source not in self._compiled:
                    self._try_to_precompile(source)

    def _try_to_precompile(self, source: Source) -> None:
        try:
            self._compiled[source] = _compile(*source)
        except (re.error, Warning, ValueError, TypeError):
            return

    def _compile(self, pattern: Any, flags: int = 0) -> Any:
        if type(pattern) is not str or flags & re.DEBUG.value:
            return _compile(pattern, flags)
        compiled = self._compiled.get((pattern, flags))
        if compiled is not None:
            return compiled
        compiled = _compile(pattern, flags)
        within_limits = len(pattern) <= MAX_PATTERN_CHARACTERS and len(self.noted) < MAX_PATTERNS
        if within_limits and self._is_worth_noting(sys._getframe(1)):
            self.noted.add((pattern, int(flags)))
        return compiled
