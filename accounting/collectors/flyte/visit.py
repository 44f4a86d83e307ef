"""Fetches what is new in one run, a few actions at a time.

The first visit fetches every action. A later one has two stages. It fetches the actions that are
still open, whose holds have grown although the server has no change to show, and then those that
have ended since. In the other order, an action that ends between the stages would be in neither.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from connectrpc.code import Code
from flyteidl2.workflow.run_definition_pb2 import Action, ActionDetails

from accounting.collectors.flyte.checkpoints import Place, Remainder, Run
from accounting.collectors.flyte.listing import OVERLAP
from accounting.collectors.flyte.rows import has_ended, row_of
from accounting.collectors.flyte.server import CallError, Page, Server
from accounting.fileio.json_node import Node
from accounting.importers.formats.flyte.actions import user_of

# The stages, as checkpoints name them.
_ALL, _OPEN, _ENDED = "all", "open", "ended"
_ACTIONS_AT_ONCE = 200
# Each failure has cost its retries, so a run with more is left for the next sweep.
_MAX_FAILURES = 100


class Fetched(NamedTuple):
    """Some actions of a run, as they were at `as_of` or just after."""

    run: Run
    rows: list[Node]
    user_of_run: str
    as_of: int


class Failure(NamedTuple):
    """Something that could not be fetched."""

    reason: str


class Progress(NamedTuple):
    """What is left of a run, once all that its visit has yielded so far is stored."""

    run: Run
    remainder: Remainder | None  # `None` if nothing is.


class Left(NamedTuple):
    """The visit to a run is over."""

    outlived: int  # How many of its actions are open although the run has ended.


Step = Fetched | Failure | Progress | Left


class _RunGoneError(Exception):
    """The run was deleted after it was listed."""


class Visit:
    """One sweep's work on one run."""

    def __init__(self, server: Server, run: Run, remainder: Remainder) -> None:
        self._server = server
        self._run = run
        self._changed_since = remainder.changed_since
        self._saved_place = remainder.place
        self._missed_before = remainder.missed
        self._missed_now: set[str] = set()
        self._user: str | None = None  # `None` until the root has been fetched.
        self._root_has_ended = False
        self._open_actions = 0

    async def steps(self) -> AsyncIterator[Step]:
        """Yield the run's actions and its checkpoints. A failure ends only this visit."""
        try:
            if self._saved_place and await self._is_valid(self._saved_place):
                async for step in self._pages_from(self._saved_place):
                    yield step
            # After a resumed visit, this finds what has changed on the pages that were skipped.
            self._open_actions = 0
            async for step in self._pages_from(None):
                yield step
        except _RunGoneError:
            yield Failure(f"the server no longer has the run {self._run}, so it is given up")
            yield Progress(self._run, None)
        except CallError as error:
            yield Failure(f"cannot fetch the run {self._run}: {error}")
        else:
            remainder = Remainder(self._changed_since, missed=frozenset(self._missed_now))
            is_finished = not (self._open_actions or self._missed_now)
            yield Progress(self._run, None if is_finished else remainder)
        yield Left(outlived=self._open_actions if self._root_has_ended else 0)

    async def _is_valid(self, place: Place) -> bool:
        """Whether the server still takes a token that it gave to an earlier sweep."""
        try:
            await self._page(place.stage, place.token)
        except CallError as error:
            if error.code != Code.INVALID_ARGUMENT:
                raise
            return False
        return True

    async def _pages_from(self, start: Place | None) -> AsyncIterator[Step]:
        """Go through the rest of the stages, or with no `start` through all of them."""
        stage, token = (_OPEN if self._changed_since else _ALL), ""
        began = None
        if start:
            stage, token, began = start.stage, start.token, start.visit_began
        while True:
            page = await self._page(stage, token)
            began = began or page.listed_at
            wanted = [action for action in page.rows if self._is_wanted(action, stage)]
            for offset in range(0, len(wanted), _ACTIONS_AT_ONCE):
                for step in await self._fetch(wanted[offset : offset + _ACTIONS_AT_ONCE]):
                    yield step

            token = page.next_token
            if not token:
                if stage != _OPEN:
                    break
                stage = _ENDED
            missed = self._missed_before | self._missed_now
            place = Place(stage, token, began)
            yield Progress(self._run, Remainder(self._changed_since, place, missed))
            if len(self._missed_now) > _MAX_FAILURES:
                raise CallError(Code.INTERNAL, f"over {_MAX_FAILURES} of its actions have failed")
        self._changed_since = began - OVERLAP

    async def _page(self, stage: str, token: str) -> Page[Action]:
        changed_since = self._changed_since if stage == _ENDED else 0
        try:
            page = await self._server.actions(self._run, changed_since, token)
        except CallError as error:
            if error.code == Code.NOT_FOUND:
                raise _RunGoneError from None
            raise
        for action in page.rows:
            if not action.metadata.parent:
                self._root_has_ended = has_ended(action)
        if stage != _ENDED:
            self._open_actions += sum(not has_ended(action) for action in page.rows)
        return page

    def _is_wanted(self, action: Action, stage: str) -> bool:
        if action.id.name in self._missed_now:
            return False
        if stage == _OPEN:
            return not has_ended(action) or action.id.name in self._missed_before
        return stage == _ALL or has_ended(action)

    async def _fetch(self, actions: Sequence[Action]) -> list[Step]:
        """The details of these actions, and a failure for each that has none."""
        as_of = self._server.now()
        calls = [self._server.details(action.id) for action in actions]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        rows = []
        failures: list[Step] = []
        for action, answer in zip(actions, answers, strict=True):
            try:
                row = _row_or_error(answer)
            except CallError as error:
                name = action.id.name
                self._missed_now.add(name)
                failures.append(Failure(f"cannot fetch the action {self._run}/{name}: {error}"))
                continue
            rows.append(row)
            if not action.metadata.parent:
                self._user = user_of(row)
        if self._user is None and not all(map(user_of, rows)):
            self._user = user_of(_row_or_error(await self._server.root_details(self._run)))
        return [*failures, Fetched(self._run, rows, self._user or "", as_of)]


def _row_or_error(answer: ActionDetails | BaseException) -> Node:
    if isinstance(answer, BaseException):
        raise answer
    try:
        return row_of(answer)
    except ValueError as error:
        raise CallError(Code.DATA_LOSS, f"its details cannot be read: {error}") from None
