"""A proxy on loopback in front of a test's server, which can answer in the server's place."""

import gzip
import json
import socket
import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Seen(NamedTuple):
    """A request that has reached the proxy."""

    path: str
    port: int  # The client's, which tells its connections apart.
    events: list[dict]


class Front(ThreadingHTTPServer):
    """Passes requests on to `behind`, less the `prefix` of their path.

    While `answer` is set, it is called with each `Visit`, and answers it in its own way.
    """

    request_queue_size = 64

    def __init__(self, behind, prefix=""):
        super().__init__(("127.0.0.1", 0), Visit)
        self.behind = urlsplit(behind).netloc
        self.prefix = prefix
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.answer = None
        self.seen = []
        self.connections = []
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def hang_up(self):
        """Drop every connection."""
        while self.connections:
            with suppress(OSError):
                self.connections.pop().shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.hang_up()
        self.server_close()


class Visit(BaseHTTPRequestHandler):
    """The present request of one connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def do_POST(self):
        self.body = text = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            text = gzip.decompress(text)
        self.events = [json.loads(line) for line in text.splitlines()]
        _host, port = self.client_address
        self.server.seen.append(Seen(self.path, port, self.events))
        (self.server.answer or Visit.pass_on)(self)

    def pass_on(self):
        self.reply(*self.ask_the_server())

    def ask_the_server(self):
        """The real server's status and body."""
        server = HTTPConnection(self.server.behind, timeout=120)
        try:
            path = self.path.removeprefix(self.server.prefix)
            server.request("POST", path, self.body, dict(self.headers))
            response = server.getresponse()
            return response.status, response.read()
        finally:
            server.close()

    def reply(self, status, body=b"", **headers):
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def write_and_hang_up(self, data):
        self.wfile.write(data)
        self.close_connection = True

    def say_nothing(self):
        self.server.closed.wait()

    def trickle(self):
        """Answer a byte at a time, without end."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
        while not self.server.closed.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        """Nothing is printed."""
