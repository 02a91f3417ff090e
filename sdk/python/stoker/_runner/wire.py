"""HTTP/1.1 as bytes: requests in, answers out."""

from __future__ import annotations

import json
import re
from collections.abc import Generator

MAX_HEAD_BYTES = 64 * 1024
MAX_BODY_BYTES = 256 * 1024 * 1024
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_REASONS = {
    200: b"OK",
    400: b"Bad Request",
    404: b"Not Found",
    405: b"Method Not Allowed",
    413: b"Content Too Large",
    431: b"Request Header Fields Too Large",
    500: b"Internal Server Error",
    501: b"Not Implemented",
    503: b"Service Unavailable",
}
_HEADS = {
    status: b"HTTP/1.1 %d %b\r\nContent-Type: application/json\r\n" % (status, reason)
    for status, reason in _REASONS.items()
}
_HEADS[405] += b"Allow: POST\r\n"

_REQUEST_LINE = re.compile(rb"([!-~]+) (/[^ ?\r\n]*)[^ \r\n]* HTTP/1\.([01])(?:\r\n|$)")
_FRAMING_HEADERS = re.compile(rb"\r\n(content-length|transfer-encoding|connection|expect)([ \t]*):([^\r]*)")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(?:;.*)?")

# The verb, the path without its query, the body, and whether the connection stays open.
Request = tuple[bytes, bytes, bytes, bool]


class Refusal(Exception):
    """A request that cannot be read. The connection ends after this answer."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.answer = answer(status, error_body(code, message), keep_alive=False)


def error_body(code: str, message: str, **extra: str) -> bytes:
    return json.dumps({"error": {"code": code, "message": message, **extra}}).encode()


def answer(status: int, body: bytes, keep_alive: bool) -> bytes:
    closing = b"" if keep_alive else b"Connection: close\r\n"
    return b"%b%bContent-Length: %d\r\n\r\n%b" % (_HEADS[status], closing, len(body), body)


def requests(buffer: bytearray) -> Generator[Request | bytes | None, None, None]:
    """Consumes `buffer`. Yields each request, bytes to send at once, or None until the buffer has more."""
    while True:
        head = yield from _until(buffer, b"\r\n\r\n")
        line = _REQUEST_LINE.match(head := head.lstrip(b"\r\n"))
        if line is None:
            raise _malformed("the request line is not HTTP/1.1")
        verb, path, minor_version = line.groups()
        headers = _framing_headers(head)
        length = _body_length(headers)
        if headers.get(b"expect") == b"100-continue" and not buffer:
            yield CONTINUE
        if length is None:
            body = yield from _chunks(buffer)
        else:
            body = yield from _exactly(buffer, length)
        yield verb, path, body, minor_version == b"1" and b"close" not in headers.get(b"connection", b"")


def _framing_headers(head: bytes) -> dict[bytes, bytes]:
    headers: dict[bytes, bytes] = {}
    for name, gap, value in _FRAMING_HEADERS.findall(head.lower()):
        if gap:
            raise _malformed("a header has a space before its colon")
        headers[name] = headers[name] + b"," + value if name in headers else value.strip()
    return headers


def _body_length(headers: dict[bytes, bytes]) -> int | None:
    """None for a chunked body."""
    coding = headers.get(b"transfer-encoding")
    if coding is not None:
        if b"content-length" in headers:
            raise _malformed("the request has both Content-Length and Transfer-Encoding")
        if coding != b"chunked":
            raise Refusal(501, "unsupported_encoding", "the only Transfer-Encoding is chunked")
        return None
    digits = headers.get(b"content-length", b"0")
    if not digits.isdigit() or len(digits) > 20:
        raise _malformed("Content-Length is not one number")
    length = int(digits)
    if length > MAX_BODY_BYTES:
        raise _too_large()
    return length


def _until(buffer: bytearray, delimiter: bytes) -> Generator[None, None, bytes]:
    while (end := buffer.find(delimiter, 0, MAX_HEAD_BYTES)) < 0:
        if len(buffer) >= MAX_HEAD_BYTES:
            raise Refusal(431, "head_too_large", f"the headers are over {MAX_HEAD_BYTES >> 10} KiB")
        yield None
    taken = bytes(buffer[:end])
    del buffer[: end + len(delimiter)]
    return taken


def _exactly(buffer: bytearray, length: int) -> Generator[None, None, bytes]:
    while len(buffer) < length:
        yield None
    taken = bytes(buffer[:length])
    del buffer[:length]
    return taken


def _chunks(buffer: bytearray) -> Generator[None, None, bytes]:
    body = bytearray()
    while True:
        line = _CHUNK_SIZE.fullmatch((yield from _until(buffer, b"\r\n")))
        if line is None:
            raise _malformed("a chunk's size is not a hexadecimal number")
        size = int(line[1], 16)
        if size == 0:
            break
        if len(body) + size > MAX_BODY_BYTES:
            raise _too_large()
        body += yield from _exactly(buffer, size)
        if (yield from _exactly(buffer, 2)) != b"\r\n":
            raise _malformed("a chunk is longer than its size")
    trailer_bytes = 0
    while trailer := (yield from _until(buffer, b"\r\n")):
        trailer_bytes += len(trailer)
        if trailer_bytes > MAX_HEAD_BYTES:
            raise Refusal(431, "head_too_large", f"the trailers are over {MAX_HEAD_BYTES >> 10} KiB")
    return bytes(body)


def _malformed(message: str) -> Refusal:
    return Refusal(400, "bad_request", message)


def _too_large() -> Refusal:
    return Refusal(413, "body_too_large", f"the body is over {MAX_BODY_BYTES >> 20} MiB: pass it in a volume")
