"""A file server on loopback, the base of the package index and the model hub."""

import shutil
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COPY_BUFFER_BYTES = 1 << 20


@dataclass
class Reply:
    body: bytes | Path = b""
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200


class LoopbackServer:
    """Answers GET and HEAD with what `answer` returns, and records the name of each file that it sends."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.downloads: list[str] = []
        self._server = _Server(self)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, path: str, query: str) -> Reply:
        raise NotImplementedError

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    # uv opens dozens of connections at once.
    request_queue_size = 128

    def __init__(self, owner: LoopbackServer) -> None:
        self.owner = owner
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_HEAD(self) -> None:
        self._send_headers()

    def do_GET(self) -> None:
        body = self._send_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        self.server.owner.downloads.append(body.name)
        with body.open("rb") as file:
            shutil.copyfileobj(file, self.wfile, COPY_BUFFER_BYTES)

    def _send_headers(self) -> bytes | Path:
        url = urlsplit(self.path)
        reply = self.server.owner.answer(unquote(url.path), url.query)
        size = len(reply.body) if isinstance(reply.body, bytes) else reply.body.stat().st_size
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(size)}.items():
            self.send_header(name, value)
        self.end_headers()
        return reply.body

    def log_message(self, format: str, *args: object) -> None:
        """Keeps request lines out of the tests' output."""
