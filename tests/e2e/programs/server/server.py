"""An HTTP server for the tests to deploy. It tells what it sees, and does what each route names.

Held calls go on when the process gets SIGUSR1, and from then on no call is held. SIGUSR2 makes it crash.
"""

import base64
import hashlib
import json
import os
import select
import signal
import socketserver
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
PROBES_UNTIL_READY = 3
STALL_S = 0.3

released = threading.Event()
held_calls = []
peak_held = 0
ready_probes = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        route = urlsplit(self.path).path.split("/")[1]
        length = int(self.headers.get("Content-Length", 0))
        arguments = json.loads(self.rfile.read(length)) if length else {}
        getattr(self, f"route_{route}", self.describe)(**arguments)

    do_GET = do_POST

    def describe(self, **arguments):
        self.answer(
            replica=os.environ["STOKER_REPLICA"],
            argv=sys.argv[1:],
            env=dict(os.environ),
            folder=os.getcwd(),
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
            arguments=arguments,
            ready_probes=ready_probes,
            peak_held=peak_held,
        )

    def route_ready(self):
        global ready_probes
        ready_probes += 1
        self.answer(200 if ready_probes >= PROBES_UNTIL_READY else 503)

    def route_hold(self):
        global peak_held
        held_calls.append(self)
        peak_held = max(peak_held, len(held_calls))
        print("holding", flush=True)
        released.wait()
        held_calls.remove(self)
        self.describe()

    def route_run(self, script):
        result = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.answer(status_code=result.returncode, output=result.stdout.decode())

    def route_print(self, text, times=1, stream="stdout"):
        for number in range(times):
            print(text.format(number=number), file=getattr(sys, stream))
        getattr(sys, stream).flush()
        self.answer()

    def route_allocate(self, mebibytes):
        self.answer(allocated=len(b"x" * (mebibytes << 20)))

    def route_exit(self, code):
        os._exit(code)

    def route_events(self):
        self.start_stream("text/event-stream")
        self.send_chunk(b"data: first\n\n")
        released.wait()
        self.send_chunk(b"data: second\n\n")
        self.send_chunk(b"")

    def route_shout(self):
        """Answers each chunk of the request with a chunk, before it reads the next."""
        self.start_stream("text/plain")
        while size := int(self.rfile.readline(), 16):
            self.send_chunk(self.rfile.read(size).upper())
            self.rfile.readline()
        self.rfile.readline()
        self.send_chunk(b"")

    def route_flood(self, mebibytes):
        """Sends as fast as it may, and logs how much had gone whenever it is made to wait."""
        self.start_stream("application/octet-stream")
        piece = bytes(1 << 14)
        for sent in range(0, mebibytes << 20, len(piece)):
            if not select.select([], [self.connection], [], STALL_S)[1]:
                print(f"stalled after {sent} bytes", flush=True)
            self.send_chunk(piece)
        self.send_chunk(b"")

    def route_websocket(self):
        """Echoes frames of under 126 bytes, the closing one included."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        self.close_connection = True
        while head := self.rfile.read(6):
            kind, length, mask = head[0], head[1] & 0x7F, head[2:]
            payload = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(length)))
            self.wfile.write(bytes([kind, length]) + payload)
            if kind & 0x0F == 8:
                return

    def answer(self, status=200, **fields):
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def start_stream(self, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def crash(*_):
    print("last words", flush=True)
    os._exit(7)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: released.set())
    signal.signal(signal.SIGUSR2, crash)
    port = sys.argv[sys.argv.index("--port") + 1] if "--port" in sys.argv else os.environ["PORT"]
    Server(("", int(port)), Handler).serve_forever(poll_interval=0.05)
