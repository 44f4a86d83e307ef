"""The recorder for masters that run on asyncio."""

from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self

from accounting.errors import DatabaseUnavailableError
from accounting.forking import ForkAware
from accounting.model.calls import Call
from accounting.recording.recorder import Recorder
from accounting.recording.routes import CollectingRoute
from accounting.results import Backlog

P = ParamSpec("P")


class _Worker(ForkAware):
    """One thread that runs what it is given in order. A forked child gets a new one."""

    def __init__(self) -> None:
        self._start()
        self.watch_forks()

    def in_child(self) -> None:
        self._start()

    def _start(self) -> None:
        self.executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="accounting-async")


def _awaitable(
    method: Callable[Concatenate[Recorder, P], None],
) -> Callable[Concatenate["AsyncRecorder", P], Coroutine[Any, Any, None]]:
    """The asynchronous form of one of `Recorder`'s methods, with its signature and docstring."""

    @wraps(method)
    async def awaitable(self: "AsyncRecorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        collected = CollectingRoute()
        method(self._recorder._through(collected), *args, **kwargs)
        for call in collected.take():
            await self._send(call)

    return awaitable


class AsyncRecorder:
    """A `Recorder` whose calls are awaited, and never block the event loop.

    A call is checked and stamped with its time on the loop. One thread then records the calls in
    order. A call that has begun is recorded even if its task is cancelled.
    """

    def __init__(self, recorder: Recorder) -> None:
        if not isinstance(recorder, Recorder) or recorder._origin is not None:
            raise TypeError("AsyncRecorder takes a recorder from Ledger.recorder(), unbound")
        self._recorder = recorder
        self._worker = _Worker()

    queued = _awaitable(Recorder.queued)
    allocated = _awaitable(Recorder.allocated)
    released = _awaitable(Recorder.released)
    measured = _awaitable(Recorder.measured)
    blocked = _awaitable(Recorder.blocked)
    eligible = _awaitable(Recorder.eligible)
    restored = _awaitable(Recorder.restored)
    phase = _awaitable(Recorder.phase)
    heartbeat = _awaitable(Recorder.heartbeat)
    recover = _awaitable(Recorder.recover)
    capacity = _awaitable(Recorder.capacity)

    def backlog(self) -> Backlog:
        """What the spool has not delivered yet. This does not wait for the database."""
        return self._recorder.backlog()

    async def flush(self, timeout: float | None = None) -> bool:
        """As `Recorder.flush`, once the calls that were made before it are done."""
        import asyncio

        await asyncio.wrap_future(self._worker.executor.submit(lambda: None))
        return await asyncio.to_thread(self._recorder.flush, timeout)

    async def close(self, timeout: float | None = None) -> None:
        """As `Recorder.close`, once the calls before it are done. Cancelling does not stop it."""
        import asyncio

        closing = self._worker.executor.submit(self._recorder.close, timeout)
        await asyncio.shield(asyncio.wrap_future(closing))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _send(self, call: Call) -> None:
        """Have the worker deliver a call, and wait for that."""
        import asyncio  # It is slow to import, and the commands do not need it.

        seconds = self._recorder._seconds
        sending = self._worker.executor.submit(self._recorder._deliver, call)
        outcome = asyncio.wrap_future(sending)
        await asyncio.wait([outcome], timeout=seconds)
        if sending.cancel():  # It is still behind other calls. Once begun, it has its own limit.
            raise DatabaseUnavailableError(
                f"earlier calls kept this one from the database for {seconds:g} s."
            )
        await asyncio.shield(outcome)
