"""Declare Python functions and classes as Stoker endpoints, and call them."""

from ._client import RemoteEndpoint, lookup
from ._decorators import cls, enter, function, method
from ._endpoints import Function, Method
from ._errors import CallError, RemoteError, StokerError, UsageError
from ._resources import GPU, Image

__all__ = [
    "GPU",
    "CallError",
    "Function",
    "Image",
    "Method",
    "RemoteEndpoint",
    "RemoteError",
    "StokerError",
    "UsageError",
    "cls",
    "enter",
    "function",
    "lookup",
    "method",
]
