"""A worker that greets every worker of its gang by name, answers their greetings, and waits for SIGUSR1."""

import os
import signal
import socket
import sys
import threading
import time

PORT = 80
JOB, RANK, WORKERS = (
    os.environ["STOKER_JOB"],
    int(os.environ["STOKER_RANK"]),
    int(os.environ["STOKER_WORKERS"]),
)
ATTEMPTS = 600


def answer(listener):
    while True:
        connection, _ = listener.accept()
        with connection:
            connection.sendall(socket.gethostname().encode())


def greet(name):
    for _ in range(ATTEMPTS):
        try:
            with socket.create_connection((name, PORT), timeout=0.5) as connection:
                connection.settimeout(None)
                return connection.recv(100).decode()
        except OSError:
            time.sleep(0.05)
    sys.exit(f"{name} does not answer")


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
listener = socket.create_server((socket.gethostname(), PORT))
threading.Thread(target=answer, args=[listener], daemon=True).start()
print(f"{RANK} heard", *(greet(f"{JOB}-{rank}") for rank in range(WORKERS)))
print("holding")
signal.sigwait([signal.SIGUSR1])
