"""A real `accounting serve` in a process of its own, and a client that adds little to its times."""

import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    """A body as it was sent. Unpacking it is work for another machine, and is not timed."""

    content: bytes
    is_gzipped: bool

    def json(self) -> Any:
        return json.loads(gzip.decompress(self.content) if self.is_gzipped else self.content)


class Client:
    """One connection that is kept open, as a browser's is. Any status but 200 stops the run."""

    def __init__(self, address: str, token: str) -> None:
        self._connection = HTTPConnection(urlsplit(address).netloc, timeout=600)
        self._headers = {"Authorization": f"Bearer {token}", "Accept-Encoding": "gzip"}

    def get(self, path: str) -> Reply:
        return self._request("GET", path, None)

    def post_events(self, body: bytes) -> None:
        """Send events, all of which must be recorded."""
        if rejected := self._request("POST", "/v1/events", body).json()["rejected"]:
            sys.exit(f"the server has rejected {rejected[:3]}")

    def close(self) -> None:
        self._connection.close()

    def _request(self, method: str, path: str, body: bytes | None) -> Reply:
        self._connection.request(method, path, body, self._headers)
        response = self._connection.getresponse()
        reply = Reply(response.read(), response.getheader("Content-Encoding") == "gzip")
        if response.status != HTTPStatus.OK:
            sys.exit(f"{method} {path} got {response.status}: {reply.content[:500]!r}")
        return reply


@contextmanager
def serving(url: str) -> Iterator[str]:
    """Serve the ledger at `url` on loopback, and give the server's address."""
    command = [sys.executable, "-m", "accounting", "serve", "--port=0", "--no-link", "--db", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            announcement = process.stdout.readline()
            if not announcement:
                sys.exit("accounting serve has not started")
            *_words, address = announcement.split()
            yield address.rstrip("/")
        finally:
            process.terminate()
