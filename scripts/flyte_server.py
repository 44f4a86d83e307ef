"""A stand-in for a Flyte 2 server on 127.0.0.1, for the tests and the benchmark of the collector.

It speaks the Connect protocol with the SDK's own messages. Its answers follow the Go source of the
open-source server, in `runs/service` and `runs/repository` of flyteorg/flyte:

- A page's token is an offset. A page has 50 rows by default, and over 200 is refused.
- With no sort order, rows come by phase and then newest first.
- A listed action has no user, type, attempts or resources. Only its details have those.
- Archived projects are listed only if a filter asks for them.
"""

import asyncio
import base64
import gzip
import json
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any, NamedTuple

from flyteidl2.auth import auth_service_pb2 as auth
from flyteidl2.common.identifier_pb2 import RunIdentifier
from flyteidl2.common.list_pb2 import Filter, ListRequest, Sort
from flyteidl2.project import project_service_pb2 as projects
from flyteidl2.workflow import run_service_pb2 as runs
from flyteidl2.workflow.run_definition_pb2 import Action, ActionDetails

DOMAINS = ("development", "production")
_HTTP_STATUSES = {
    "invalid_argument": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "resource_exhausted": 429,
    "internal": 500,
    "unimplemented": 501,
    "unavailable": 503,
}
_REQUEST_TYPES: dict[str, Any] = {
    "ListProjects": projects.ListProjectsRequest,
    "ListRuns": runs.ListRunsRequest,
    "ListActions": runs.ListActionsRequest,
    "GetActionDetails": runs.GetActionDetailsRequest,
    "GetRunDetails": runs.GetRunDetailsRequest,
    "GetOAuth2Metadata": auth.GetOAuth2MetadataRequest,
    "GetPublicClientConfig": auth.GetPublicClientConfigRequest,
}
_OPEN_TO_ALL = ("GetOAuth2Metadata", "GetPublicClientConfig")


class RefusalError(Exception):
    """An error answer of the Connect protocol."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class NoAnswerError(Exception):
    """The server leaves a call unanswered until the client hangs up."""


class RunKey(NamedTuple):
    project: str
    domain: str
    name: str

    @classmethod
    def of(cls, run: RunIdentifier) -> "RunKey":
        return cls(run.project, run.domain, run.name)


class Row(NamedTuple):
    """A row of the server's table of actions."""

    details: ActionDetails
    updated_at: datetime


class History:
    """The projects and the actions that a server has."""

    def __init__(self) -> None:
        self.project_states: dict[str, projects.ProjectState] = {}
        self._runs: dict[RunKey, dict[str, Row]] = {}

    def put(self, details: ActionDetails, updated_at: datetime) -> None:
        """Add an action, or replace it."""
        run = RunKey.of(details.id.run)
        self.project_states.setdefault(run.project, projects.PROJECT_STATE_ACTIVE)
        self._runs.setdefault(run, {})[details.id.name] = Row(details, updated_at)

    def all_details(self) -> list[ActionDetails]:
        return [row.details for rows in self._runs.values() for row in rows.values()]

    def roots(self, project: str, domain: str) -> Sequence[Row]:
        """The root actions of a domain, oldest first."""
        roots = [
            row
            for run, rows in self._runs.items()
            if (run.project, run.domain) == (project, domain)
            for row in rows.values()
            if not row.details.metadata.parent
        ]
        return sorted(roots, key=_age)

    def actions(self, run: RunKey) -> Sequence[Row]:
        """The actions of a run, oldest first."""
        return sorted(self._runs.get(run, {}).values(), key=_age)

    def details(self, run: RunKey, name: str) -> ActionDetails | None:
        row = self._runs.get(run, {}).get(name)
        return row.details if row else None


def _age(row: Row) -> tuple[int, str, str]:
    details = row.details
    return details.status.start_time.ToNanoseconds(), details.id.run.name, details.id.name


class _Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class FlyteServer:
    """Answers calls from a `History`. A test may change its attributes while it serves."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.url = ""
        self.largest_page = 200
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.delay = 0.0  # Seconds before each answer.
        # Is shown each call's name and request, and may raise one of this module's errors.
        self.before_call: Callable[[str, Any], object] = lambda method, request: None
        self.client: tuple[str, str] | None = None  # The id and the secret that may log in.
        self.token = "first-token"
        self.calls: Counter[str] = Counter()
        self.most_at_once = 0
        self._under_way = 0

    @contextmanager
    def serving(self, tls: ssl.SSLContext | None = None) -> Iterator["FlyteServer"]:
        """Serve on a free port during the block, on a thread."""
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(
            asyncio.start_server(self._serve_connection, "127.0.0.1", 0, ssl=tls, backlog=256)
        )
        _host, port = listener.sockets[0].getsockname()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        stop = asyncio.Event()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(stop.wait())
                listener.close()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()

    async def _serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            try:
                while True:
                    await self._serve_request(reader, writer)
            except NoAnswerError:
                await reader.read()
        writer.transport.abort()

    async def _serve_request(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        first_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        _verb, path, _version = first_line.split()
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        if self.delay:
            self._under_way += 1
            self.most_at_once = max(self.most_at_once, self._under_way)
            await asyncio.sleep(self.delay)
            self._under_way -= 1
        answer = self._answer(path.rpartition("/")[-1], headers.get("authorization", ""), body)
        head = (
            f"HTTP/1.1 {answer.status} -\r\ncontent-type: {answer.content_type}\r\n"
            f"content-length: {len(answer.body)}\r\n"
            f"date: {format_datetime(self.clock(), usegmt=True)}\r\n\r\n"
        )
        writer.write(head.encode() + answer.body)

    def _answer(self, method: str, authorization: str, body: bytes) -> _Answer:
        self.calls[method] += 1
        if method == "token":
            return self._give_token(authorization)
        try:
            if method not in _REQUEST_TYPES:
                raise RefusalError("unimplemented", f"{method} is not served")
            is_known = authorization == f"Bearer {self.token}"
            if self.client and not is_known and method not in _OPEN_TO_ALL:
                raise RefusalError("unauthenticated", f"not a valid token: {authorization}")
            request = _REQUEST_TYPES[method].FromString(body)
            self.before_call(method, request)
            response = self._respond(request)
        except RefusalError as refusal:
            error = {"code": refusal.code, "message": str(refusal)}
            return _json_answer(_HTTP_STATUSES[refusal.code], error)
        return _Answer(200, "application/proto", response.SerializeToString())

    def _give_token(self, authorization: str) -> _Answer:
        """OAuth's client credentials grant. As a careless server may, it repeats a wrong secret."""
        given = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if given != ":".join(self.client or ()):
            return _json_answer(401, {"error": f"invalid client {given} in {authorization}"})
        return _json_answer(200, {"access_token": self.token, "expires_in": 3600})

    def _respond(self, request: object) -> Any:
        match request:
            case runs.GetActionDetailsRequest(action_id=action_id):
                details = self._details(action_id.run, action_id.name)
                return runs.GetActionDetailsResponse(details=details)
            case runs.GetRunDetailsRequest(run_id=run_id):
                return runs.GetRunDetailsResponse(details={"action": self._details(run_id, "a0")})
            case runs.ListActionsRequest():
                rows = self.history.actions(RunKey.of(request.run_id))
                page, token = self._page(rows, request.request)
                return runs.ListActionsResponse(actions=map(_short_form, page), token=token)
            case runs.ListRunsRequest(project_id=project):
                rows = self.history.roots(project.name, project.domain)
                page, token = self._page(rows, request.request)
                listed = [{"action": _short_form(row)} for row in page]
                return runs.ListRunsResponse(runs=listed, token=token)
            case projects.ListProjectsRequest():
                return self._projects(request)
            case auth.GetOAuth2MetadataRequest():
                return auth.GetOAuth2MetadataResponse(token_endpoint=f"{self.url}/token")
        return auth.GetPublicClientConfigResponse(authorization_metadata_key="authorization")

    def _details(self, run: RunIdentifier, name: str) -> ActionDetails:
        details = self.history.details(RunKey.of(run), name)
        if details is None:
            raise RefusalError("not_found", "action not found")
        return details

    def _page(self, rows: Sequence[Row], request: ListRequest) -> tuple[Sequence[Row], str]:
        """One page of rows that are given oldest first, and the token of the next."""
        limit = request.limit or 50
        if limit > self.largest_page:
            message = f"invalid limit: {limit} (exceeds maximum of {self.largest_page})"
            raise RefusalError("invalid_argument", message)
        if request.token and not request.token.isdecimal():
            raise RefusalError("invalid_argument", f"invalid token: {request.token!r}")
        for condition in request.filters:
            if (condition.field, condition.function) != (
                "updated_at",
                Filter.GREATER_THAN_OR_EQUAL,
            ):
                raise RefusalError("unimplemented", "the stand-in has no such filter")
            [since] = map(datetime.fromisoformat, condition.values)
            rows = [row for row in rows if row.updated_at >= since]
        if not request.sort_by.key:
            newest_first = sorted(rows, key=_age, reverse=True)
            rows = sorted(newest_first, key=lambda row: row.details.status.phase)
        elif request.sort_by != Sort(key="created_at", direction=Sort.ASCENDING):
            raise RefusalError("unimplemented", "the stand-in has no such order")
        offset = int(request.token or 0)
        end = offset + limit
        return rows[offset:end], str(end) if len(rows) > end else ""

    def _projects(self, request: projects.ListProjectsRequest) -> projects.ListProjectsResponse:
        wants_archived = request.filters == f"eq(state, {projects.PROJECT_STATE_ARCHIVED})"
        if request.filters and not wants_archived:
            raise RefusalError("unimplemented", "the stand-in has no such filter")
        domains = [projects.Domain(id=name, name=name.title()) for name in DOMAINS]
        listed = [
            projects.Project(id=name, name=name.title(), state=state, domains=domains)
            for name, state in self.history.project_states.items()
            if (state == projects.PROJECT_STATE_ARCHIVED) == wants_archived
        ]
        offset = int(request.token or 0)
        page = listed[offset : offset + request.limit]
        token = str(offset + request.limit) if len(page) == request.limit else ""
        return projects.ListProjectsResponse(projects=projects.Projects(projects=page, token=token))


def _short_form(row: Row) -> Action:
    details = row.details
    action = Action(id=details.id, status=details.status)
    action.metadata.parent = details.metadata.parent
    action.metadata.group = details.metadata.group
    return action


def _json_answer(status: int, content: object) -> _Answer:
    return _Answer(status, "application/json", json.dumps(content).encode())
