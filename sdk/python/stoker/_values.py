"""Python values to JSON, for arguments and results alike."""

from __future__ import annotations

import json
from typing import Any


def _plain(value: Any) -> object:
    if hasattr(type(value), "tolist"):
        return value.tolist()
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"it holds a value of type {type(value).__name__}")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


def to_json(value: object) -> bytes:
    """Raises ValueError with a clause that says why the value is not JSON and what to do."""
    try:
        return _encode(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        if str(error).startswith("Out of range float"):
            raise ValueError("it holds NaN or infinity, which JSON lacks. Use None in its place.") from None
        raise ValueError(
            f"{error}. Use dicts, lists, text, numbers, booleans, None, dataclasses, arrays or tensors."
        ) from None
