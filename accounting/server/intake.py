"""Letting requests with events in: their rate, the memory that they hold, and their threads.

All counts belong to one server process, and only its event loop touches them.
"""

import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from anyio import CapacityLimiter, Semaphore, fail_after, to_thread
from fastapi import HTTPException, status
from limits import RateLimitItem, RateLimitItemPerSecond
from limits.aio.storage import MemoryStorage
from limits.aio.strategies import FixedWindowRateLimiter

from accounting.access.tokens import digest_of
from accounting.recording.wire import limits
from accounting.server.problems import RETRY_AFTER

T = TypeVar("T")

# With the readers' turns, these stay within the 15 connections of a PostgreSQL ledger's pool.
LOOKUPS_AT_ONCE = 4
BATCHES_AT_ONCE = 6
BATCHES_OF_TOKEN_AT_ONCE = 4  # So a source that is locked, or floods, does not stop the others.

_THIS_TOKEN = "this token"
_THIS_SERVER = "this server"


@dataclass
class Share:
    """What the open requests of one token hold."""

    key: str  # The token's digest.
    requests: int = 0
    held_bytes: int = 0
    turns: Semaphore = field(default_factory=lambda: Semaphore(BATCHES_OF_TOKEN_AT_ONCE))


@dataclass
class Ticket:
    """One request that has been let in."""

    share: Share
    held_bytes: int = 0


class _Rate(NamedTuple):
    """A limit on the requests of a token, or on those of all tokens."""

    whose: str  # For messages.
    key: str
    limit: RateLimitItem


class Intake:
    """The limits on recording, and the threads that are kept for it.

    Readers and their token lookups use the framework's own threads, and so never hold these up.
    """

    def __init__(self) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._shares: dict[str, Share] = {}  # Of the tokens that have an open request.
        self._requests = 0
        self._held_bytes = 0
        self._lookup_turns = Semaphore(LOOKUPS_AT_ONCE)
        self._batch_turns = Semaphore(BATCHES_AT_ONCE)
        self._threads = CapacityLimiter(LOOKUPS_AT_ONCE + BATCHES_AT_ONCE)

    @contextmanager
    def admitted(self, secret: str) -> Iterator[Ticket]:
        """Count a request as open for the block, or refuse it. Its token need not be a good one."""
        key = digest_of(secret)
        share = self._shares.get(key) or Share(key)
        _check_room(share.requests + 1, limits.MAX_OPEN_REQUESTS_OF_TOKEN, "requests", _THIS_TOKEN)
        _check_room(self._requests + 1, limits.MAX_OPEN_REQUESTS, "requests", _THIS_SERVER)
        ticket = Ticket(share)
        self._shares[key] = share
        share.requests += 1
        self._requests += 1
        try:
            yield ticket
        finally:
            share.held_bytes -= ticket.held_bytes
            self._held_bytes -= ticket.held_bytes
            share.requests -= 1
            self._requests -= 1
            if not share.requests:
                del self._shares[key]

    def hold(self, ticket: Ticket, size: int) -> None:
        """Count so many more bytes of a request's body, or refuse the request."""
        share = ticket.share
        _check_room(share.held_bytes + size, limits.MAX_HELD_BYTES_OF_TOKEN, "bytes", _THIS_TOKEN)
        _check_room(self._held_bytes + size, limits.MAX_HELD_BYTES, "bytes", _THIS_SERVER)
        ticket.held_bytes += size
        share.held_bytes += size
        self._held_bytes += size

    async def check_rates(self, ticket: Ticket) -> None:
        """Refuse a request if a rate is used up. This counts nothing."""
        for rate in _rates(ticket):
            if not await self._limiter.test(rate.limit, rate.key):
                raise await self._too_fast(rate)

    async def count_against_rates(self, ticket: Ticket) -> None:
        """Count a request whose token is good, or refuse it."""
        for rate in _rates(ticket):
            if not await self._limiter.hit(rate.limit, rate.key):
                raise await self._too_fast(rate)

    async def look_up(self, find_caller: Callable[[], T]) -> T:
        """Run a token's lookup on a thread, if one is free in time."""
        async with _turn(self._lookup_turns):
            return await to_thread.run_sync(find_caller, limiter=self._threads)

    async def store(self, ticket: Ticket, record: Callable[[], T]) -> T:
        """Run the recording of a batch on a thread, if one is free in time."""
        async with _turn(ticket.share.turns, self._batch_turns):
            return await to_thread.run_sync(record, limiter=self._threads)

    async def _too_fast(self, rate: _Rate) -> HTTPException:
        window = await self._limiter.get_window_stats(rate.limit, rate.key)
        return _too_many(
            f"{rate.whose} has had its {rate.limit.amount:,} requests in {limits.RATE_SECONDS} "
            "seconds. Send more events in each.",
            seconds=max(math.ceil(window.reset_time - time.time()), 1),
        )


def _rates(ticket: Ticket) -> list[_Rate]:
    """The token's comes first, so that requests past it do not use up the server's."""
    of_token = RateLimitItemPerSecond(limits.MAX_REQUESTS_OF_TOKEN, limits.RATE_SECONDS)
    of_server = RateLimitItemPerSecond(limits.MAX_REQUESTS, limits.RATE_SECONDS)
    return [_Rate(_THIS_TOKEN, ticket.share.key, of_token), _Rate(_THIS_SERVER, "all", of_server)]


def _check_room(needed: int, limit: int, unit: str, whose: str) -> None:
    if needed > limit:
        raise _too_many(f"{whose} may have only {limit:,} {unit} under way at once.", seconds=1)


def _too_many(reason: str, seconds: int) -> HTTPException:
    return HTTPException(status.HTTP_429_TOO_MANY_REQUESTS, reason, {"Retry-After": str(seconds)})


@asynccontextmanager
async def _turn(*queues: Semaphore) -> AsyncIterator[None]:
    """Hold a place in each of these for the block. Only the wait for them has a time limit."""
    seconds = limits.TURN_SECONDS
    async with AsyncExitStack() as places:
        try:
            with fail_after(seconds):
                for queue in queues:
                    await places.enter_async_context(queue)
        except TimeoutError:
            reason = f"the requests before this one have kept it waiting for {seconds:g} seconds."
            raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, reason, RETRY_AFTER) from None
        yield
