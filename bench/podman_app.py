"""What runs in podman's container: the example's class behind the least HTTP that will answer one call.

It listens before it imports anything, so the caller waits in the backlog and never polls.
"""

import importlib
import json
import socket
import sys

listener = socket.create_server(("", int(sys.argv[1])))
model = importlib.import_module("app").MiniLM()

while True:
    connection, _ = listener.accept()
    with connection, connection.makefile("rb") as request:
        length = 0
        while line := request.readline().strip().lower():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        body = json.dumps(model.embed.local(**json.loads(request.read(length)))).encode()
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
