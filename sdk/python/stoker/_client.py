"""Calls to deployed endpoints. The network modules load at the first call, to keep `import stoker` fast."""

from __future__ import annotations

import functools
import os
from typing import Any

from ._errors import CallError, RemoteError, UsageError

DEFAULT_URL = "http://127.0.0.1:7700"
CONNECT_TIMEOUT_S = 10
# The gateway enforces the endpoint's own timeouts; this only ends a wait on a gateway that vanished.
ANSWER_TIMEOUT_S = 24 * 3600
MAX_ANSWER_BYTES = 1 << 30
MAX_QUOTED_CHARACTERS = 500


class RemoteEndpoint:
    """A deployed endpoint: `.remote(...)` calls a function, and `.METHOD.remote(...)` a method."""

    def __init__(self, name: str, method: str | None = None) -> None:
        self._name = name
        self._method = method

    def remote(self, /, *args: object, **kwargs: object) -> Any:
        if args:
            raise UsageError("an endpoint that was looked up takes keyword arguments only: remote(text=...)")
        return call(self._name, self._method, kwargs)

    def __getattr__(self, method: str) -> RemoteEndpoint:
        if method.startswith("_") or self._method is not None:
            raise AttributeError(method)
        return RemoteEndpoint(self._name, method)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self._method in ("map", "spawn"):
            raise UsageError(f".{self._method}() is not supported by this version; use .remote(...)")
        raise UsageError(f"{self._name} runs remotely: call it with .remote(...)")


def lookup(name: str) -> RemoteEndpoint:
    """The deployed endpoint of this name. Nothing is sent until the first call."""
    return RemoteEndpoint(name)


def call(endpoint: str, method: str | None, arguments: dict[str, Any]) -> Any:
    from urllib.parse import quote

    from ._values import to_json

    try:
        body = to_json(arguments)
    except ValueError as error:
        raise UsageError(f"an argument for {endpoint} is not JSON: {error}") from None
    server, token = _credentials()
    gateway, tenant = _gateway(server, token)
    path = "/".join(quote(part, safe="") for part in (tenant, endpoint, method) if part is not None)
    return _request("POST", f"{gateway}/{path}", token, body)


def _credentials() -> tuple[str, str]:
    url = os.environ.get("STOKER_URL", "").rstrip("/")
    token = os.environ.get("STOKER_TOKEN", "").strip()
    if url and token:
        return url, token
    saved_url, saved_token = _saved_login()
    url = url or saved_url or DEFAULT_URL
    # A saved token goes only to the server that it was saved for.
    if not token and url == saved_url:
        token = saved_token
    if not token:
        raise UsageError(f"no token for {url}: set STOKER_TOKEN (admin.token in the server's data folder)")
    return url, token


def _saved_login() -> tuple[str, str]:
    import json

    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = os.path.join(folder, "stoker", "login.json")
    try:
        with open(path, encoding="utf-8") as file:
            login = json.load(file)
        return login["url"].rstrip("/"), login["token"].strip()
    except FileNotFoundError:
        return "", ""
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f"cannot read a url and a token from {path} ({type(error).__name__}): "
            "remove it, or set STOKER_URL and STOKER_TOKEN"
        ) from None


@functools.lru_cache(maxsize=16)
def _gateway(server: str, token: str) -> tuple[str, str]:
    info = _request("GET", f"{server}/v1/info", token, None)
    if not isinstance(info, dict) or not {"gateway_url", "tenant"} <= info.keys():
        raise CallError(f"{server} is not a Stoker server: check STOKER_URL")
    return info["gateway_url"].rstrip("/"), info["tenant"]


def _request(verb: str, url: str, token: str, body: bytes | None) -> Any:
    import json

    status, answer = _exchange(verb, url, token, body)
    quoted = answer[:MAX_QUOTED_CHARACTERS].decode(errors="replace")
    try:
        document = json.loads(answer)
    except ValueError:
        raise CallError(f"{url} answered {status} with something other than JSON: {quoted}", status) from None
    if 200 <= status < 300:
        return document
    error = document.get("error") if isinstance(document, dict) else None
    if not isinstance(error, dict):
        raise CallError(f"{url} answered {status}: {quoted}", status)
    if "traceback" not in error:
        raise CallError(str(error.get("message")), status, error.get("code"))
    raised = RemoteError(str(error.get("message")), status, error.get("code"))
    raised.traceback = str(error["traceback"])
    raise raised


def _exchange(verb: str, url: str, token: str, body: bytes | None) -> tuple[int, bytes]:
    import contextlib
    import http.client
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError(f"{url} is not a URL: STOKER_URL looks like {DEFAULT_URL}")
    if not (token.isascii() and token.isprintable()):
        raise UsageError("the token has characters that no token has: check STOKER_TOKEN")
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        with contextlib.closing(kind(parts.netloc, timeout=CONNECT_TIMEOUT_S)) as connection:
            connection.connect()
            connection.sock.settimeout(ANSWER_TIMEOUT_S)
            # A gateway that refuses a body may close before all of it is sent; its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(verb, parts.path, body, headers)
            response = connection.getresponse()
            answer = response.read(MAX_ANSWER_BYTES + 1)
    except (OSError, http.client.HTTPException) as error:
        raise CallError(f"no answer from {url}: {error}. Check STOKER_URL, and that Stoker is up.") from None
    if len(answer) > MAX_ANSWER_BYTES:
        raise CallError(f"the answer from {url} is over {MAX_ANSWER_BYTES >> 20} MiB", response.status)
    return response.status, answer
