"""Listing and watching one kind of object, through the official client.

The client signs and sends the requests. Its typed models are passed over, because the importer
reads plain JSON, and because they would drop fields that are newer than the client.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from accounting.collectors.kubernetes.credentials import Credentials
from accounting.collectors.kubernetes.kinds import KUEUE_GROUP, KUEUE_VERSIONS, NODES, Kind
from accounting.errors import InputError
from accounting.fileio.json_node import Node
from accounting.fileio.jsonstream import MAX_OBJECT
from accounting.importers.formats.kubernetes.api_objects import version_of

PAGE_SIZE = 500

_CONNECT_SECONDS = 10
_LIST_SECONDS = 70  # The API server itself gives up after 60.
_SPARE_SECONDS = 15  # A watch that is silent for this long past its time limit has been cut off.


class ApiError(Exception):
    """A request failed. `status` is HTTP's, or 0 if there was no answer."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def is_passing(self) -> bool:
        """Whether the server has answered that the fault is not the caller's."""
        is_servers_fault = self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        return is_servers_fault or self.status in (HTTPStatus.GONE, HTTPStatus.TOO_MANY_REQUESTS)


class Page(NamedTuple):
    """A part of a list. All of one list's pages show the same moment."""

    objects: list[Node]
    version: int  # The `resourceVersion` of that moment.


class Event(NamedTuple):
    """One change that a watch reports."""

    type: str  # ADDED, MODIFIED or DELETED. A BOOKMARK has nothing but a version.
    api_object: Node
    version: int


class Resource:
    """One kind of object at the API server. One thread uses it, and any may call `interrupt`."""

    def __init__(self, kind: Kind, credentials: Credentials) -> None:
        self._kind = kind
        self._credentials = credentials
        self._client = credentials.new_client()
        self._kueue_version = ""  # Empty until the server is found to have the kind.
        self._watch: Any = None
        url = urlsplit(self._client.configuration.host)
        self.server = url._replace(netloc=url.netloc.rpartition("@")[-1]).geturl()  # No password.

    def is_served(self) -> bool:
        """Whether the cluster has this kind. Any user may ask that, whatever the roles."""
        if not self._kind.is_kueues or self._kueue_version:
            return True
        for version in KUEUE_VERSIONS:
            if self._kind.plural in self._kueue_plurals(version):
                self._kueue_version = version
                return True
        return False

    def present_version(self) -> int:
        """A version that covers every change so far."""
        with self._translated_errors():
            return _required_version(self._list(limit=1))

    def pages(self) -> Iterator[Page]:
        """All objects of the kind, in all namespaces."""
        continuation: dict[str, str] = {}
        while True:
            with self._translated_errors():
                answer = self._list(limit=PAGE_SIZE, **continuation)
                # A list names the kind and version only once for all of its items.
                item_type = {"kind": self._kind.name, "apiVersion": answer["apiVersion"].text()}
                objects = [Node(item_type | item.value) for item in answer["items"]]
                page = Page(objects, _required_version(answer))
                token = answer["metadata"]["continue"].text()
            yield page
            if not token:
                return
            continuation = {"_continue": token}

    def events(self, after: int, seconds: int) -> Iterator[Event]:
        """Begin a watch for the changes after a version, which lasts for so many seconds."""
        with self._translated_errors():
            self._watch = self._request(
                watch=True,
                resource_version=str(after),
                allow_watch_bookmarks=True,
                timeout_seconds=seconds,
                _request_timeout=(_CONNECT_SECONDS, seconds + _SPARE_SECONDS),
            )
        return self._events_in(self._watch)

    def interrupt(self) -> None:
        """End the watch that another thread is waiting on. Before urllib3 2.3, it runs out."""
        with suppress(AttributeError, OSError, RuntimeError, ValueError):
            self._watch.shutdown()

    def close(self) -> None:
        self._client.rest_client.pool_manager.clear()

    def _events_in(self, response: Any) -> Iterator[Event]:
        try:
            with self._translated_errors():
                for line in _lines(response):
                    yield _event(_decoded(line))
        finally:
            self._watch = None
            response.close()
            response.release_conn()

    def _kueue_plurals(self, version: str) -> list[str]:
        from kubernetes.client import CustomObjectsApi

        try:
            with self._translated_errors():
                response = CustomObjectsApi(self._client).get_api_resources(
                    KUEUE_GROUP,
                    version,
                    _preload_content=False,
                    _request_timeout=(_CONNECT_SECONDS, _LIST_SECONDS),
                )
                return [found["name"].text() for found in _decoded(response.data)["resources"]]
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return []
            raise

    def _list(self, **parameters: object) -> Node:
        response = self._request(_request_timeout=(_CONNECT_SECONDS, _LIST_SECONDS), **parameters)
        return _decoded(response.data)

    def _request(self, **parameters: Any) -> Any:
        from kubernetes.client import CoreV1Api, CustomObjectsApi

        send: Any
        if self._kind.is_kueues:
            custom_objects = CustomObjectsApi(self._client).list_cluster_custom_object
            send = partial(custom_objects, KUEUE_GROUP, self._kueue_version, self._kind.plural)
        elif self._kind == NODES:
            send = CoreV1Api(self._client).list_node
        else:
            send = CoreV1Api(self._client).list_pod_for_all_namespaces
        return send(_preload_content=False, **parameters)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Raise any failure as an `ApiError`, and drop what it shows to be out of date."""
        from kubernetes.client.exceptions import ApiException
        from kubernetes.config import ConfigException
        from urllib3.exceptions import HTTPError

        try:
            yield
        except ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND:
                self._kueue_version = ""  # Kueue has been upgraded, or removed.
            if error.status == HTTPStatus.UNAUTHORIZED:
                self._renew_credentials()
            raise ApiError(_reason_in(error), error.status or 0) from None
        except (HTTPError, OSError, ConfigException) as error:
            raise ApiError(_innermost_reason(error)) from None
        except (ValueError, TypeError) as error:
            # The error for a malformed header would quote the token.
            reason = "its answer is not that of an API server, or the credentials are malformed"
            raise ApiError(f"{reason} ({type(error).__name__})") from None

    def _renew_credentials(self) -> None:
        with suppress(InputError):  # The file may be in the middle of being replaced.
            renewed = self._credentials.new_client()
            # Another current context in the kubeconfig must not bring in another cluster.
            if renewed.configuration.host == self._client.configuration.host:
                self.close()
                self._client = renewed


def _decoded(text: bytes) -> Node:
    return Node(json.loads(text, parse_float=Decimal))


def _lines(response: Any) -> Iterator[bytes]:
    """The whole lines of a streamed answer, each as soon as it has come."""
    unfinished = b""
    for chunk in response.stream(amt=None):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from filter(bytes.strip, lines)
        if len(unfinished) > MAX_OBJECT:
            raise ApiError(f"an event is over {MAX_OBJECT:,} bytes long")
    if unfinished.strip():
        raise ApiError("the watch was cut off")


def _event(line: Node) -> Event:
    event_type, api_object = line["type"].required_text(), Node(line["object"].value)
    if event_type == "ERROR":
        raise ApiError(api_object["message"].text(), api_object["code"].whole_number())
    return Event(event_type, api_object, _required_version(api_object))


def _required_version(api_object: Node) -> int:
    version = version_of(api_object)
    if not version:
        raise ApiError("its answer has no resourceVersion that is a number")
    return version


def _reason_in(error: Any) -> str:
    """The message of the server's `Status`, without the headers that the client's own text has."""
    with suppress(ValueError, TypeError):
        return _decoded(error.body)["message"].required_text()[:500]
    reason = " ".join(str(error.reason).split())
    return f"{error.status} {reason}" if error.status else reason


def _innermost_reason(error: BaseException) -> str:
    """Such as "Connection refused", without the names of the objects that passed it on."""
    while error.__cause__ is not None:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
