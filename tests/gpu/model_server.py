"""An HTTP server that knows nothing of Stoker, and holds a model on the GPU."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

import gpu_workloads

workload = gpu_workloads.make(os.environ["WORKLOAD"])
workload.prepare(int(os.environ["MODEL_BYTES"]))
workload.start()
life = os.urandom(8).hex()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = {"digest": workload.predict(), "total_memory": workload.total_memory(), "life": life}
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
