"""How a route gets its `Answers`: for the caller, and only when it is the request's turn.

Counting keeps Python busy, and all threads share one interpreter. So only a few questions are
worked on at once, and events never queue behind them.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from anyio import Semaphore
from fastapi import Depends, HTTPException, Request, status

from accounting.access.answers import Answers
from accounting.server.callers import Reader
from accounting.server.problems import RETRY_AFTER
from accounting.server.site import ThisSite
from accounting.server.spelling import QuerySpelling
from accounting.wording import spelled_as

AT_ONCE = 4
MOST_WAITING = 500


def new_turns() -> Semaphore:
    return Semaphore(AT_ONCE)


async def _answers_in_turn(
    request: Request, site: ThisSite, caller: Reader
) -> AsyncIterator[Answers]:
    turns: Semaphore = request.app.state.turns
    if turns.statistics().tasks_waiting >= MOST_WAITING:
        reason = f"{MOST_WAITING} questions are waiting already."
        raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, reason, RETRY_AFTER)
    async with turns:
        if await request.is_disconnected():
            raise HTTPException(status.HTTP_408_REQUEST_TIMEOUT, "the caller has left.")
        with spelled_as(QuerySpelling()):
            yield Answers(site.database, site.clock, caller.username, open_queue=site.open_queue)


# The turn ends when the route returns, and so does not wait for a slow caller to read the reply.
Asking = Annotated[Answers, Depends(_answers_in_turn, scope="function")]
