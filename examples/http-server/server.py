"""Any program that serves HTTP on $PORT can be an endpoint. This one answers with what it was sent."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer("")

    def do_POST(self) -> None:
        if "Transfer-Encoding" in self.headers:
            self.send_error(411, "Send a Content-Length")
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.answer(body.decode(errors="replace"))

    def answer(self, body: str) -> None:
        echo = json.dumps({"method": self.command, "path": self.path, "body": body}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(echo)))
        self.end_headers()
        self.wfile.write(echo)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Echo).serve_forever()
