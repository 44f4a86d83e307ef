"""The calls that a sweep makes to a Flyte server, with their pages, time limits and retries.

They go through the SDK's own service clients. Its `listall` functions take 100 rows at a time,
read only the process's one project and domain, and cannot begin at a saved page.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Generic, NamedTuple, Self, TypeVar

import httpx
from connectrpc.client import ResponseMetadata
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from flyteidl2.common.identifier_pb2 import ActionIdentifier, ProjectIdentifier, RunIdentifier
from flyteidl2.common.list_pb2 import Filter, ListRequest, Sort
from flyteidl2.project.project_service_connect import ProjectServiceClient
from flyteidl2.project.project_service_pb2 import PROJECT_STATE_ARCHIVED, ListProjectsRequest
from flyteidl2.workflow import run_service_pb2 as requests
from flyteidl2.workflow.run_definition_pb2 import Action, ActionDetails
from flyteidl2.workflow.run_service_connect import RunServiceClient

from accounting.collectors.flyte.checkpoints import Domain, Run
from accounting.collectors.flyte.connection import Connection, open_connection
from accounting.collectors.flyte.options import Settings
from accounting.model.times import Clock, read_clock, to_datetime, to_micros

T = TypeVar("T")

_LARGE_PAGE = 1000
_SMALL_PAGE = 200  # The open-source server refuses to give more.
_CALL_SECONDS = 60
_RETRY_PAUSES = (0.5, 1, 2, 4, 8)  # In seconds, each give or take a half.
_PASSING_FAULTS = (
    Code.UNAVAILABLE,
    Code.DEADLINE_EXCEEDED,
    Code.RESOURCE_EXHAUSTED,
    Code.INTERNAL,
    Code.UNKNOWN,
    Code.ABORTED,
    Code.CANCELED,
)
_LONGEST_REASON = 300
# A page's token is an offset. In this order, a new row does not move the rows before it.
_OLDEST_FIRST = Sort(key="created_at", direction=Sort.ASCENDING)
_LOGIN_ADVICE = (
    ". To log in, use HTTPS, and set FLYTE_API_KEY or give a configuration with a client secret "
    "or a token command"
)


class CallError(Exception):
    """A call failed for good. Other calls may still succeed."""

    def __init__(self, code: Code, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class OutageError(Exception):
    """The server answers no call, so the sweep cannot go on."""


class Page(NamedTuple, Generic[T]):
    """One page of a listing."""

    rows: Sequence[T]
    next_token: str  # Empty on the last page.
    listed_at: int  # By our clock or by the server's, whichever is behind.


class Server:
    """One Flyte server. All of its methods run on one event loop."""

    def __init__(self, connection: Connection, concurrency: int, clock: Clock) -> None:
        self.url = connection.url
        self.org = connection.org
        self._connection = connection
        self._clock = clock
        # Requests are far too short to gain from compression.
        arguments = connection.session.connect_kwargs() | {"send_compression": None}
        self._projects = ProjectServiceClient(**arguments)
        self._runs = RunServiceClient(**arguments)
        self._call_slots = asyncio.Semaphore(concurrency)
        self._page_size = _LARGE_PAGE
        self._has_answered = False

    @classmethod
    async def connect(cls, settings: Settings, clock: Clock) -> Self:
        return cls(await open_connection(settings), settings.concurrency, clock)

    def now(self) -> int:
        """The present time by the ledger's clock."""
        return read_clock(self._clock)

    async def domains(self) -> list[Domain]:
        """Every domain of every project. An archived project has used the cluster too."""
        found: set[Domain] = set()
        for filters in ("", f"eq(state, {PROJECT_STATE_ARCHIVED})"):
            request = ListProjectsRequest(limit=_SMALL_PAGE, filters=filters, sort_by=_OLDEST_FIRST)
            while True:
                page = (await self._call(self._projects.list_projects, request)).projects
                for project in page.projects:
                    found.update(Domain(project.id, domain.id) for domain in project.domains)
                request.token = _checked_token(page.token, request.token)
                if not request.token:
                    break
        return sorted(found)

    async def runs(self, domain: Domain, changed_since: int, token: str) -> Page[Action]:
        """A page of the root actions of a domain's runs. A `changed_since` of 0 lists all."""
        request = requests.ListRunsRequest(
            request=_list_request(changed_since, token),
            project_id=ProjectIdentifier(
                organization=self.org, name=domain.project, domain=domain.name
            ),
        )
        response, listed_at = await self._list(self._runs.list_runs, request)
        roots = [run.action for run in response.runs]
        return Page(roots, _checked_token(response.token, token), listed_at)

    async def actions(self, run: Run, changed_since: int, token: str) -> Page[Action]:
        """A page of a run's actions, in their short form. A `changed_since` of 0 lists all."""
        request = requests.ListActionsRequest(
            request=_list_request(changed_since, token), run_id=self._identifier(run)
        )
        response, listed_at = await self._list(self._runs.list_actions, request)
        return Page(response.actions, _checked_token(response.token, token), listed_at)

    async def details(self, action_id: ActionIdentifier) -> ActionDetails:
        """An action with its attempts and its resources, which no listing has."""
        request = requests.GetActionDetailsRequest(action_id=action_id)
        return (await self._call(self._runs.get_action_details, request)).details

    async def root_details(self, run: Run) -> ActionDetails:
        request = requests.GetRunDetailsRequest(run_id=self._identifier(run))
        return (await self._call(self._runs.get_run_details, request)).details.action

    def _identifier(self, run: Run) -> RunIdentifier:
        return RunIdentifier(
            org=self.org, project=run.domain.project, domain=run.domain.name, name=run.name
        )

    async def _list(self, method: Callable[[Any], Awaitable[T]], request: Any) -> tuple[T, int]:
        """Ask for as large a page as the server gives. Return it, and the time of the listing."""
        asked_at = self.now()
        request.request.limit = self._page_size
        with ResponseMetadata() as metadata:
            try:
                response = await self._call(method, request)
            except CallError as error:
                if error.code != Code.INVALID_ARGUMENT or request.request.limit == _SMALL_PAGE:
                    raise
                request.request.limit = _SMALL_PAGE
                response = await self._call(method, request)
                self._page_size = _SMALL_PAGE
        # Changes are stamped by the server's clock. Were ours ahead, some would be missed.
        with suppress(ValueError):
            answered_at = to_micros(parsedate_to_datetime(metadata.headers().get("date") or ""))
            return response, min(asked_at, answered_at)
        return response, asked_at

    async def _call(self, method: Callable[[Any], Awaitable[T]], request: object) -> T:
        """Make a call, and again after a fault that may pass.

        A call keeps its slot during a pause, so that a server in trouble gets fewer calls.
        """
        async with self._call_slots:
            pauses = iter(_RETRY_PAUSES)
            while True:
                try:
                    return await self._call_once(method, request)
                except CallError as error:
                    pause = next(pauses, None)
                    may_pass = error.code in _PASSING_FAULTS
                    if may_pass and pause is not None:
                        await asyncio.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
                        continue
                    if may_pass or error.code == Code.UNAUTHENTICATED:
                        await self._raise_if_down()
                    raise

    async def _raise_if_down(self) -> None:
        """Tell one broken run from a broken server, by a call that has succeeded before."""
        if not self._has_answered:
            return
        try:
            await self._call_once(self._projects.list_projects, ListProjectsRequest(limit=1))
        except CallError as error:
            raise OutageError(str(error)) from None

    async def _call_once(self, method: Callable[[Any], Awaitable[T]], request: object) -> T:
        time_limit = asyncio.timeout(_CALL_SECONDS)
        try:
            async with time_limit:
                response = await method(request)
        except Exception as error:  # The SDK's logins raise errors of many types.
            # The client turns a cancellation into an error of its own, which must not be retried.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            if time_limit.expired():
                reason = f"no answer in {_CALL_SECONDS} seconds"
                raise CallError(Code.DEADLINE_EXCEEDED, reason) from None
            raise self._explained(error) from None
        self._has_answered = True
        return response

    def _explained(self, error: Exception) -> CallError:
        """The SDK's error as ours, on one line and with no secret."""
        if isinstance(error, ConnectError):
            code = error.code
        elif isinstance(error, httpx.TransportError):  # The server that gives out tokens.
            code = Code.UNAVAILABLE
        else:
            code = Code.UNAUTHENTICATED
        text = " ".join(self._connection.without_secrets(str(error)).split())
        reason = f"{text[:_LONGEST_REASON].rstrip('.')} ({code.value})"
        if code == Code.UNAUTHENTICATED and not self._connection.logs_in:
            reason += _LOGIN_ADVICE
        return CallError(code, reason)


def _list_request(changed_since: int, token: str) -> ListRequest:
    request = ListRequest(token=token, sort_by=_OLDEST_FIRST)
    if changed_since:
        request.filters.add(
            function=Filter.GREATER_THAN_OR_EQUAL,
            field="updated_at",
            values=[to_datetime(changed_since).isoformat()],
        )
    return request


def _checked_token(next_token: str, token: str) -> str:
    if next_token and next_token == token:
        raise CallError(Code.INTERNAL, "the server gives the same page again and again")
    return next_token
