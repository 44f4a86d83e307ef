"""A stand-in for the API server on loopback, for faults and sizes that a real one cannot be given.

It lists and watches as the API's documentation says, and sends a bookmark as each watch ends.
"""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

_KUEUE = "/apis/kueue.x-k8s.io/"
_KUEUE_PLURALS = ("workloads", "localqueues", "clusterqueues", "resourceflavors")


class _Change(NamedTuple):
    plural: str
    version: int
    line: bytes


class KubeServer:
    """Keeps objects and all their changes. A test sets the attributes to bring about faults."""

    def __init__(self):
        self.token = "first-token"
        self.kueue_version = None  # The one that it serves, if any.
        self.version = 100
        self.oldest_version = 0  # A watch from before this one has expired.
        self.cuts_next_event = False  # It then hangs up in the middle of an event.
        self.holds_back_events = False  # As a cache does that lags behind.
        self.before_page = lambda plural, offset: None  # It may return a status to fail with.
        self._objects = {plural: {} for plural in ("pods", "nodes", *_KUEUE_PLURALS)}
        self._changes = []
        self._lists = {}  # By kind and version, the items of those that have further pages.
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.kube = self
        self._is_closed = False
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._is_closed = True
        self._http.shutdown()
        self._http.server_close()

    def kubeconfig(self, folder):
        """Write a kubeconfig with the present token, and return its path."""
        config = {
            "clusters": [{"name": "test", "cluster": {"server": self.url}}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        # A collector may be reading the file, and must not find it empty.
        draft = folder / "kubeconfig.new"
        draft.write_text(json.dumps(config))
        return draft.replace(folder / "kubeconfig")

    def put(self, api_object, *, gone=False):
        """Create, change or delete an object."""
        plural, name = api_object["kind"].lower() + "s", api_object["metadata"]["name"]
        with self._lock:
            self.version += 1
            metadata = api_object["metadata"] | {"resourceVersion": str(self.version)}
            stored = api_object | {"metadata": metadata}
            event_type = "MODIFIED" if name in self._objects[plural] else "ADDED"
            self._objects[plural][name] = stored
            if gone:
                event_type = "DELETED"
                del self._objects[plural][name]
            self._changes.append(_Change(plural, self.version, _line(event_type, stored)))

    def expire_history(self):
        self.oldest_version = self.version

    def restore(self, version):
        """Become an empty cluster at an earlier version."""
        with self._lock:
            self.version, self._changes = version, []
            for objects in self._objects.values():
                objects.clear()

    def page(self, plural, api_version, query):
        with self._lock:
            version, offset = self.version, 0
            if "continue" in query:
                version, offset = map(int, query["continue"].split())
                items = self._lists[plural, version]
            else:
                items = self._lists[plural, version] = list(self._objects[plural].values())
        end = offset + int(query["limit"])
        metadata = {"resourceVersion": str(version)}
        if end < len(items):
            metadata["continue"] = f"{version} {end}"
        bare = [{key: item[key] for key in item.keys() - {"kind"}} for item in items[offset:end]]
        return {"apiVersion": api_version, "metadata": metadata, "items": bare}

    def watch(self, plural, after, seconds):
        """The lines of a watch's answer."""
        if after < self.oldest_version:
            yield _line("ERROR", {"kind": "Status", "code": 410, "message": "too old"})
            return
        deadline, read = time.monotonic() + seconds, 0
        while time.monotonic() < deadline and not self._is_closed:
            if self.holds_back_events:
                yield _line("BOOKMARK", {"metadata": {"resourceVersion": str(after)}})
                time.sleep(0.02)
                continue
            with self._lock:
                changes, version = self._changes[read:], self.version
            read += len(changes)
            for change in changes:
                if change.plural == plural and change.version > after:
                    yield change.line
            after = max(after, version)
            time.sleep(0.02)
        yield _line("BOOKMARK", {"metadata": {"resourceVersion": str(after)}})


def _line(event_type, api_object):
    return json.dumps({"type": event_type, "object": api_object}).encode() + b"\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with suppress(OSError):
            self._answer(self.server.kube, urlsplit(self.path))

    def _answer(self, kube, url):
        query, path = dict(parse_qsl(url.query)), url.path.rstrip("/")
        api_version, plural = "v1", path.rpartition("/")[-1]
        if self.headers["Authorization"] != f"Bearer {kube.token}":
            return self._send(401, {"message": "Unauthorized"})
        if path.startswith(_KUEUE):
            version, _, plural = path.removeprefix(_KUEUE).partition("/")
            api_version = f"kueue.x-k8s.io/{version}"
            if version != kube.kueue_version:
                return self._send(404, {"message": "not found"})
            if not plural:
                return self._send(200, {"resources": [{"name": name} for name in _KUEUE_PLURALS]})
        if "watch" in query:
            lines = kube.watch(plural, int(query["resourceVersion"]), int(query["timeoutSeconds"]))
            return self._stream(kube, lines)
        _version, _, offset = query.get("continue", "0 0").partition(" ")
        if query["limit"] != "1" and (status := kube.before_page(plural, int(offset))):
            return self._send(status, {"message": "the test says no"})
        return self._send(200, kube.page(plural, api_version, query))

    def _send(self, status, body):
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def _stream(self, kube, lines):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")  # Or else the client may try to use it again.
        self.end_headers()
        for line in lines:
            if kube.cuts_next_event and b'"Pod"' in line:
                kube.cuts_next_event = False
                self._send_chunk(line[:50])
                return
            # A proxy may divide the stream anywhere.
            self._send_chunk(line[:10])
            self._send_chunk(line[10:])
        self._send_chunk(b"")

    def _send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
