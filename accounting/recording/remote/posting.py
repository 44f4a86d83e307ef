"""The two ways in which calls reach a server: one at a time, and in batches that have waited."""

import random
import time
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

from accounting.errors import DatabaseUnavailableError, LedgerError, RefusedError
from accounting.model.calls import Call
from accounting.recording.committer import Item, Refused
from accounting.recording.remote.server import Server, TooLargeError
from accounting.recording.routes import Route
from accounting.recording.wire.encoding import encode_event
from accounting.recording.wire.limits import MAX_BODY_BYTES, MAX_EVENTS
from accounting.recording.wire.lines import MAX_LINE_BYTES
from accounting.store.engine.deadline import Deadline

# Between the attempts of a caller that waits. Each failure doubles it.
_FIRST_PAUSE_SECONDS = 0.02
_MAX_PAUSE_SECONDS = 1.0
# No caller waits for a batch, so a request gets at least the first of these. A server may be at
# work on it for longer, so each request that runs out of time doubles the limit, up to the second.
_MIN_REQUEST_SECONDS = 10.0
_MAX_REQUEST_SECONDS = 160.0

_jitter = random.SystemRandom()  # The host may have seeded the module's own generator.


class PostingRoute(Route):
    """Posts each call in a request of its own, and tries through an outage for `seconds`."""

    def __init__(self, server: Server, seconds: float) -> None:
        self._server = server
        self._seconds = seconds

    def send(self, call: Call) -> None:
        for reason in self._post(_line_of(call)).values():
            raise RefusedError(f"the server {self._server.name} rejected the event: {reason}")

    def _post(self, line: bytes) -> dict[int, str]:
        within = Deadline(self._seconds)
        longest_pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return self._server.post([line], within)
            except DatabaseUnavailableError:
                asked_pause = self._server.pause_left()
                if asked_pause >= within.left():
                    raise
                pause = asked_pause + _jitter.uniform(longest_pause / 2, longest_pause)
                time.sleep(min(pause, within.left()))
                if not within.left():
                    raise
            longest_pause = min(2 * longest_pause, _MAX_PAUSE_SECONDS)


class _Answered(NamedTuple):
    """The first lines of a batch, for which the server has accounted."""

    lines: list[bytes]
    reasons: dict[int, str]  # For those that it has rejected, by their place in the batch.


class Poster(Generic[Item]):
    """Posts batches for one background thread, as a `Committer` commits them."""

    def __init__(
        self, server: Server, seconds: float, calls_of: Callable[[Item], Sequence[Call]]
    ) -> None:
        self._server = server
        self._calls_of = calls_of
        self._least_seconds = self._seconds = max(seconds, _MIN_REQUEST_SECONDS)
        self._most_bytes = MAX_BODY_BYTES  # Of a request. A proxy may take less than the server.
        # Of a batch that failed halfway. It goes on from there, or a limit on the rate of requests
        # might keep it from ever ending.
        self._answered = _Answered([], {})
        self._stopped = False
        self._deadline = Deadline(0)  # Of the latest request, so that `stop` can end it.

    def commit(self, items: list[Item]) -> list[Refused[Item]]:
        """Post the items' calls in order, and return the items that the server has rejected.

        Any other failure is raised, and the whole batch may then be tried again.
        """
        lines = []
        item_number_of_line = []
        for number, item in enumerate(items):
            for call in self._calls_of(item):
                lines.append(_line_of(call))
                item_number_of_line.append(number)
        if lines[: len(self._answered.lines)] != self._answered.lines:
            self._answered = _Answered([], {})
        while len(self._answered.lines) < len(lines):
            self._post_first_of(lines[len(self._answered.lines) :])
        reasons = self._answered.reasons
        self._answered = _Answered([], {})
        first_reasons: dict[int, str] = {}  # By item, which may have several rejected calls.
        for place in sorted(reasons):
            first_reasons.setdefault(item_number_of_line[place], reasons[place])
        return [Refused(items[number], reason) for number, reason in first_reasons.items()]

    def stop(self) -> None:
        """End the request that is under way, and begin no other."""
        self._stopped = True
        self._deadline.expire()

    def _post_first_of(self, lines: list[bytes]) -> None:
        """Post as many lines as fit a request. If they prove too many, halve what fits."""
        part = _fitting(lines, self._most_bytes)
        try:
            reasons = self._post(part)
        except TooLargeError:
            if len(part) == 1:
                self._most_bytes = MAX_BODY_BYTES  # Once the limit is lifted, start large again.
                raise
            self._most_bytes = sum(map(len, part)) // 2
            return
        for place, reason in reasons.items():
            self._answered.reasons[len(self._answered.lines) + place] = reason
        self._answered.lines.extend(part)

    def _post(self, lines: list[bytes]) -> dict[int, str]:
        within = self._deadline = Deadline(self._seconds)
        if self._stopped:  # Checked second, or `stop` might expire only the previous deadline.
            raise LedgerError("recording has stopped.")
        began = time.monotonic()
        try:
            return self._server.post(lines, within)
        finally:
            twice_as_long = min(2 * (time.monotonic() - began), _MAX_REQUEST_SECONDS)
            self._seconds = max(self._least_seconds, twice_as_long)


def _line_of(call: Call) -> bytes:
    """A call's event. Of one that is over the limit, just enough for the server to reject it."""
    line = encode_event(call)
    if len(line) > MAX_LINE_BYTES:
        return line[:MAX_LINE_BYTES] + b"\n"
    return line


def _fitting(lines: list[bytes], most_bytes: int) -> list[bytes]:
    """The first lines that fit one request, and at least one."""
    part: list[bytes] = []
    size = 0
    for line in lines[:MAX_EVENTS]:
        size += len(line)
        if part and size > most_bytes:
            break
        part.append(line)
    return part
