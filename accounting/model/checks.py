"""What can be wrong with one record. `verify` lists these problems, and `show` notes them.

To add a finding about a record, declare its `Kind`, write a check that yields it, and add the
check to `CHECKS` at the end of this file. Findings about anything else are in `audit/checks.py`.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from accounting.model import silence
from accounting.model.allocation import OPEN
from accounting.model.life import Heartbeats
from accounting.model.record import Record
from accounting.model.times import CLOCK_SKEW, HOUR, SECOND, spoken, written

LONG_WAIT = 30 * 24 * HOUR
LONG_HOLD = 90 * 24 * HOUR


class Kind(NamedTuple):
    """One kind of finding."""

    name: str
    # An error is a figure that is wrong, or usage that goes uncounted. A warning may be either.
    severity: Literal["error", "warning"]
    # What to do about it. Python and the command line spell a call differently, so the text has
    # placeholders, such as {forget} and {show}. `audit.findings` lists them, and fills them in.
    advice: str


class Problem(NamedTuple):
    """Something that is wrong with one record."""

    kind: Kind
    at: int | None  # The time that it is about. `verify` lists it under that day.
    message: str


class CheckContext(NamedTuple):
    """What a check may need to know besides the record."""

    source: str
    heartbeats: Heartbeats
    now: int


RecordCheck = Callable[[Record, CheckContext], Iterator[Problem]]


def problems_of(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Problem]:
    """All that is wrong with a record."""
    context = CheckContext(source, heartbeats, now)
    for check in CHECKS:
        yield from check(record, context)


def is_future(at: int, now: int) -> bool:
    """Whether a time is further ahead of the clock than ordinary skew explains."""
    return at > now + CLOCK_SKEW


def ahead_of_the_clock(at: int, now: int) -> str:
    """A time in the future, and how far ahead it is, for a message."""
    return f"{written(at)}, {spoken((at - now) / SECOND)} ahead of the clock"


_CORRECT_IT = "{forget} it and record it again, or correct it with {import_replace}."

BACKWARD = Kind("backward", "error", f"Check the source's clocks. Then {_CORRECT_IT}")


def runs_backward(record: Record, context: CheckContext) -> Iterator[Problem]:
    """Its wait or its hold ends before it starts."""
    allocation = record.allocation
    for name, start, end in (
        ("wait", allocation.request, allocation.wait_end),
        ("hold", allocation.start, allocation.end),
    ):
        if start is not None and end is not None and end < start:
            message = f"Its {name} starts at {written(start)} and ends at {written(end)}"
            yield Problem(BACKWARD, start, f"{message}, so it counts for nothing.")


UNDESCRIBED = Kind(
    "undescribed", "error", "Describe it with queued() or restored(), or {forget} it."
)
UNTIMED_GRANT = Kind("untimed", "error", "Call allocated() with the real time, or {forget} it.")
UNMATCHED = Kind(
    "unmatched", "warning", "If its id is wrong, or its allocation has expired, {forget} it."
)


def is_incomplete(record: Record, context: CheckContext) -> Iterator[Problem]:
    """It lacks the description or the start that it needs to be counted."""
    allocation = record.allocation
    at = allocation.start or allocation.request or allocation.end or allocation.seen
    if record.is_only_observed:
        yield Problem(UNMATCHED, at, "Only its use or its eligibility has been reported.")
    elif allocation.description.slots is None:
        message = "No event says whose or how large it is, so it is not counted."
        yield Problem(UNDESCRIBED, at, message)
    if allocation.granted and allocation.start is None:
        yield Problem(UNTIMED_GRANT, at, "It was granted at an unknown time, so nothing is billed.")


REUSED = Kind(
    "reused",
    "warning",
    "If that was a new request, it is not counted: record it under an id of its own.",
)
REVIVED = Kind(
    "revived",
    "warning",
    f"The end stands, as the master may have had stale state. If it is wrong, {_CORRECT_IT}",
)


def goes_on_after_its_end(record: Record, context: CheckContext) -> Iterator[Problem]:
    """It was requested, restored or first granted after its reported end."""
    facts, end = record.recorded, record.allocation.end
    if facts is None or facts.end is None or end is None:
        return
    grant = facts.grant or facts.found_running
    if facts.last_request and facts.last_request > end:
        again = f"was requested at {written(facts.last_request)}"
        yield Problem(REUSED, end, f"It ended at {written(end)} and {again}.")
    elif facts.last_restore and facts.last_restore > end:
        again = f"was restored at {written(facts.last_restore)}"
        yield Problem(REVIVED, end, f"It ended at {written(end)} and {again}.")
    elif not record.allocation.granted and grant is not None and grant.at > end:
        late = f"was granted at {written(grant.at)}, which counts for nothing"
        yield Problem(REVIVED, end, f"Its wait was abandoned at {written(end)}, and it {late}.")


CONFLICTING = Kind(
    "conflicting",
    "warning",
    "The earlier stands, as {show} prints it. If that is wrong, " + _CORRECT_IT,
)


def is_described_twice(record: Record, context: CheckContext) -> Iterator[Problem]:
    """Two events of one kind describe it differently, and a reused id does not explain that."""
    if record.recorded is None or not record.recorded.disputed:
        return
    if any(problem.kind is REUSED for problem in goes_on_after_its_end(record, context)):
        return
    at = record.allocation.request or record.allocation.start
    yield Problem(CONFLICTING, at, "Two events of one kind describe it differently.")


FUTURE = Kind(
    "future", "warning", f"Check the source's clocks. If the time is wrong, {_CORRECT_IT}"
)


def has_a_future_time(record: Record, context: CheckContext) -> Iterator[Problem]:
    """One of its times lies in the future. Only the first such time is reported."""
    allocation, now = record.allocation, context.now
    times = [
        ("request", allocation.request),
        ("start", allocation.start),
        ("grant", allocation.grant),
        ("end", allocation.end),
    ]
    for phase in record.phases:
        times.append((f"phase {phase.event_type}", phase.end))
        times.append((f"phase {phase.event_type}", phase.start))
    if record.imported is not None:
        times.append(("import", record.imported.as_of))
    times.append(("last sign of life", allocation.seen))
    for name, at in times:
        if at is not None and is_future(at, now):
            yield Problem(FUTURE, at, f"Its {name} is timed {ahead_of_the_clock(at, now)}.")
            return


SILENT = Kind(
    "silent",
    "warning",
    "Check its master, spool or import. If it has ended, call released() or recover(). If its "
    "source has been shut down, retire that.",
)


def is_silent(record: Record, context: CheckContext) -> Iterator[Problem]:
    """It is open, but has long shown no life."""
    allocation, watchers = record.allocation, record.watchers
    heartbeats, now = context.heartbeats, context.now
    if allocation.ending != OPEN:
        return
    if not silence.is_silent(context.source, allocation.seen, watchers, heartbeats, now):
        return
    what = "hold" if allocation.granted else "wait"
    last = silence.last_life(allocation.seen, watchers, heartbeats, now)
    if last is None:
        yield Problem(SILENT, None, f"Its open {what} has shown no life at any known time.")
    else:
        yield Problem(SILENT, last, f"Its open {what} last showed life at {written(last)}.")


UNCONFIRMED = Kind(
    "unconfirmed",
    "warning",
    "If it has ended, call released() or recover(). Heartbeats would show whether it lives.",
)


def is_unconfirmed(record: Record, context: CheckContext) -> Iterator[Problem]:
    """Its hold is billed on trust, and has long had no event.

    A trusted hold is never silent, so if its `released` was lost it would be billed for ever.
    """
    allocation = record.allocation
    if allocation.start is None:
        return
    if not silence.is_trusted(context.source, record.watchers, context.heartbeats):
        return
    last = allocation.seen or allocation.start
    if context.now - last > silence.LIMIT_WITHOUT_HEARTBEATS:
        message = (
            f"Its open hold last showed life at {written(last)}, and is still billed, as its "
            "source sends no heartbeats."
        )
        yield Problem(UNCONFIRMED, last, message)


WAIT_TOO_LONG = Kind("long-wait", "warning", f"If its request time is wrong, {_CORRECT_IT}")


def waits_too_long(record: Record, context: CheckContext) -> Iterator[Problem]:
    """Its wait, ended or open, is so long that one of its times is probably wrong."""
    allocation = record.allocation
    request, end = allocation.request, allocation.wait_end
    if allocation.ending == OPEN and not allocation.granted:
        end = record.alive_until(context.source, context.heartbeats, context.now)
    if request is not None and end is not None and end - request > LONG_WAIT:
        length = spoken((end - request) / SECOND)
        yield Problem(WAIT_TOO_LONG, end, f"It waited {length}, from {written(request)}.")


HOLD_TOO_LONG = Kind("long-hold", "warning", f"If its start or end is wrong, {_CORRECT_IT}")


def holds_too_long(record: Record, context: CheckContext) -> Iterator[Problem]:
    """Its hold, ended or open, is so long that one of its times is probably wrong."""
    start, end = record.allocation.start, record.allocation.end
    if record.allocation.ending == OPEN:
        end = record.alive_until(context.source, context.heartbeats, context.now)
    if start is not None and end is not None and end - start > LONG_HOLD:
        length = spoken((end - start) / SECOND)
        yield Problem(HOLD_TOO_LONG, end, f"Its hold counts for {length}, from {written(start)}.")


# A check works as soon as it is listed here, but `verify` then has to decode every record. To keep
# that quick on a large ledger, give it a condition in `store/suspects.py`.
CHECKS: tuple[RecordCheck, ...] = (
    runs_backward,
    is_incomplete,
    goes_on_after_its_end,
    is_described_twice,
    has_a_future_time,
    is_silent,
    is_unconfirmed,
    waits_too_long,
    holds_too_long,
)
