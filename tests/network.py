"""A relay on loopback between the ledger and the tests' PostgreSQL, which can misbehave."""

import re
import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url

# The answer to a transaction, or to a swap that was stored, which is a row with one empty value.
_COMMITTED = re.compile(rb"COMMIT|accounting_swap.*D\0\0\0\n\0\x01\0\0\0\0", re.DOTALL)


class Relay:
    """`mode` is "up", "down" (hangs up), "frozen" (says nothing) or "lose a commit's answer"."""

    def __init__(self, url):
        target = make_url(url)
        self.mode = "up"
        self._target = (target.host, target.port)
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = target.set(port=port).render_as_string(hide_password=False)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every connection."""
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        self.mode = "down"
        self.cut()

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                if self.mode == "down":
                    client.close()
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for ends in ((client, server, False), (server, client, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, answers):
        with suppress(OSError):
            while data := source.recv(65536):
                if answers and self.mode == "lose a commit's answer" and _COMMITTED.search(data):
                    self.mode = "up"
                    break
                if self.mode != "frozen":
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
