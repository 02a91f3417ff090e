"""The exceptions that the SDK raises."""

from __future__ import annotations


class StokerError(Exception):
    """The base of the SDK's exceptions."""


class UsageError(StokerError):
    """The SDK was used wrongly. The message says how to put it right."""


class CallError(StokerError):
    """A call was refused or got no answer. `status` is None when nothing answered."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class RemoteError(CallError):
    """The endpoint's own code raised. `traceback` is the text of its traceback."""

    traceback = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n\nIn the replica:\n{self.traceback.rstrip()}"
