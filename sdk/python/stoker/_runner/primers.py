"""Has libraries build, once in the template, the constant tables that they would build in every replica.

Each primer only reads a table that its library fills on first use, from its own source and no setting.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

PRIMERS: dict[str, Callable[[Any], object]] = {
    # How the weights of every architecture that it knows are renamed, which loading any one of them asks.
    "transformers.conversion_mapping": lambda module: module.get_checkpoint_conversion_mapping(""),
}


def prime_imported_libraries() -> None:
    for name, primer in PRIMERS.items():
        if name in sys.modules:
            # Another version of the library may differ, and then each replica does the work itself.
            with contextlib.suppress(Exception):
                primer(sys.modules[name])
