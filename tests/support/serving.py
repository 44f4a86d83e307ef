"""A real server on a ledger under test, and clients that ask it."""

import threading
from contextlib import contextmanager

import httpx

from accounting.server.listening import Listener


class Served:
    """A running server at `url`. `ledger` is the one that it serves."""

    def __init__(self, ledger, app, url):
        self.ledger, self.app, self.url = ledger, app, url
        self._clients = []

    def token(self, **scope):
        """A new token. The scope is `username=`, `record=` or `admin=True`."""
        return self.ledger.add_token(f"token-{len(self.ledger.tokens())}", **scope)

    def client(self, token=None, **scope):
        """An HTTP client with this token, or with a new one of this scope, or with none."""
        if scope:
            token = self.token(**scope)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # No certificate is checked, and loading them for each client takes long.
        options = {"timeout": 120, "trust_env": False, "verify": False}
        self._clients.append(httpx.Client(base_url=self.url, headers=headers, **options))
        return self._clients[-1]

    def close_clients(self):
        for client in self._clients:
            client.close()


@contextmanager
def served(ledger, port=0, **options):
    """Serve a ledger on loopback, in a thread. The options are those of `asgi_app`."""
    app = ledger.asgi_app(**options)
    listener = Listener(app, "127.0.0.1", port)
    thread = threading.Thread(target=listener.serve, daemon=True)
    thread.start()
    server = Served(ledger, app, listener.url)
    try:
        yield server
    finally:
        server.close_clients()
        listener.stop()
        thread.join()
