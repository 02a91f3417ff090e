"""Stands for the world outside a node: a name server and a web server on one address.

    outside.py ADDRESS NAME

NAME resolves to ADDRESS, and the web server answers with the address that its caller came from.
"""

import socket
import socketserver
import struct
import sys
import threading

ADDRESS, NAME = sys.argv[1:]
DNS_HEADER_BYTES = 12
TYPE_A = b"\0\1"


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        name_end = query.index(b"\0", DNS_HEADER_BYTES) + 1
        question = query[DNS_HEADER_BYTES : name_end + 4]
        wanted = b"".join(bytes([len(label)]) + label.encode() for label in NAME.split(".")) + b"\0"
        is_known = question.startswith(wanted + TYPE_A)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, is_known, 0, 0)
        # 0xC00C points back at the question's name.
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ADDRESS)
        connection.sendto(header + question + record * is_known, self.client_address)


class WebServer(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{self.client_address[0]}".encode())


socketserver.TCPServer.allow_reuse_address = True
names = socketserver.UDPServer((ADDRESS, 53), NameServer)
web = socketserver.TCPServer((ADDRESS, 80), WebServer)
threading.Thread(target=names.serve_forever, daemon=True).start()
print("ready", flush=True)
web.serve_forever()
