"""An event loop on a thread of its own, which fetches while the caller's thread stores."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from threading import Thread
from typing import Any, Self, TypeVar

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 1
_CLEAN_UP_SECONDS = 3


class BackgroundLoop:
    """Runs coroutines for code that is not async, even where the host has a loop running.

    Leaving its block cancels whatever is still under way.
    """

    def __init__(self) -> None:
        self.thread = Thread(target=self._serve, name="accounting-flyte", daemon=True)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self.thread.join(_CLEAN_UP_SECONDS)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Wait for a coroutine, and give its result or raise its error."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def merged(self, streams: Iterator[AsyncIterator[T]], at_once: int) -> Iterator[T | None]:
        """The values of many streams as they come, with each stream's in their own order.

        Only `at_once` streams are open, and each is at most one value ahead of the caller, which
        bounds the memory. `None` says that a second has passed with no value.
        """
        under_way = {self._advance(stream): stream for stream in islice(streams, at_once)}
        while under_way:
            ready, _ = wait(under_way, _LONGEST_WAIT_SECONDS, FIRST_COMPLETED)
            if not ready:
                yield None
            for future in ready:
                stream = under_way.pop(future)
                value = future.result()
                if value is not None:
                    under_way[self._advance(stream)] = stream
                    yield value
                elif (successor := next(streams, None)) is not None:
                    under_way[self._advance(successor)] = successor

    def _advance(self, stream: AsyncIterator[T]) -> Future[T | None]:
        """Begin to get a stream's next value, which is `None` at its end."""

        async def next_value() -> T | None:
            return await anext(stream, None)

        return asyncio.run_coroutine_threadsafe(next_value(), self._loop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
