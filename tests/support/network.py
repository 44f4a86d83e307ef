"""A relay on loopback between the ledger and the tests' PostgreSQL, which can misbehave."""

import re
import socket
import threading
import time
from contextlib import suppress

from sqlalchemy import make_url

# The answer to a transaction, or to a conditional write that was stored: a row with an empty value.
_COMMITTED = re.compile(rb"COMMIT|accounting_swap.*D\0\0\0\n\0\x01\0\0\0\0", re.DOTALL)
_READY = b"Z\0\0\0\x05T"  # The server awaits the transaction's next statement.
_REASON = b"SFATAL\0VFATAL\0C57P01\0Mterminating connection due to administrator command\0\0"
_SHUTTING_DOWN = b"E" + (4 + len(_REASON)).to_bytes(4) + _REASON


class Relay:
    """A relay whose `mode` says how it behaves.

    The modes are "up", "down" (hangs up), "frozen" (says nothing), "lose a commit's answer" and
    "shut down after a batch" (as a server does that stops just after the last of several inserts).
    """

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
            with suppress(OSError), self._sockets.pop() as connection:
                connection.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        """Drop every connection, and hang up on new ones."""
        self.mode = "down"
        self.cut()

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _address = self._listener.accept()
                if self.mode == "down":
                    client.close()
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                self._start_pump(client, server, from_server=False)
                self._start_pump(server, client, from_server=True)

    def _start_pump(self, source, sink, from_server):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._pump, args=(source, sink, from_server), daemon=True).start()

    def _pump(self, source, sink, from_server):
        """Copy one direction of a connection, and misbehave as `mode` says."""
        inserts = 0  # In the batch that is being answered.
        with suppress(OSError):
            while data := source.recv(65536):
                loses_answer = from_server and self.mode == "lose a commit's answer"
                if loses_answer and _COMMITTED.search(data):
                    self.mode = "up"
                    break
                inserts += data.count(b"INSERT 0 1\0")
                if from_server and data.endswith(_READY):
                    if inserts > 1 and self.mode == "shut down after a batch":
                        self.mode = "up"
                        sink.sendall(data.removesuffix(_READY) + _SHUTTING_DOWN)
                        time.sleep(0.3)  # The client reads the reason before it sees the end.
                        break
                    inserts = 0
                if self.mode != "frozen":
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
