"""An HTTP server that knows nothing of Stoker, and keeps its state on the GPU, in child processes.

POST with {"text": ...} writes that at both ends of each worker's memory. Every POST answers what is there.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cuda_driver import Cuda

TEXT_BYTES = 32
ATTACH_GLOBAL = 1


def work(pipe, options):
    cuda = Cuda()
    size = options.mib << 20
    memory = cuda.alloc(size)
    cuda.fill(memory, ord(" "), size)
    if options.managed:
        cuda.call("cuMemAllocManaged", ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096), ATTACH_GLOBAL)
    ends = (memory, memory + size - TEXT_BYTES)
    while True:
        texts = [cuda.read(end, TEXT_BYTES).decode().strip() for end in ends]
        pipe.send({"texts": texts, "gpu": cuda.uuid()})
        if text := pipe.recv():
            for end in ends:
                cuda.write(end, text.ljust(TEXT_BYTES).encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for pipe in pipes:
            pipe.send(arguments.get("text"))
        body = json.dumps([pipe.recv() for pipe in pipes]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--mib", type=int, default=32)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--managed", action="store_true")
    parser.add_argument("--bystanders", action="store_true", help="processes that never initialise CUDA")
    parser.add_argument("--hold", help="a device to keep open")
    options = parser.parse_args()

    pipes = []
    for _ in range(options.workers):
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=work, args=(theirs, options), daemon=True).start()
        theirs.close()
        ours.recv()
        pipes.append(ours)
    if options.bystanders:
        subprocess.Popen(["sleep", "infinity"])
        ctypes.CDLL("libcuda.so.1")
        assert ctypes.CDLL("libnvidia-ml.so.1").nvmlInit_v2() == 0
    if options.hold:
        os.open(options.hold, os.O_PATH)
    ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler).serve_forever()
