"""What can be wrong with one record. Each check returns its findings as data."""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.model import silence
from accounting.model.allocation import OPEN
from accounting.model.events import Facts
from accounting.model.life import Heartbeats
from accounting.model.record import Record
from accounting.model.times import CLOCK_SKEW, HOUR, SECOND, spoken, written

LONG_WAIT = 30 * 24 * HOUR
LONG_HOLD = 90 * 24 * HOUR


class Problem(NamedTuple):
    kind: str
    at: int | None
    message: str


def problems_of(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Problem]:
    yield from _backward(record)
    yield from _incomplete(record)
    yield from _contradicted(record)
    yield from _future(record, now)
    yield from _silent(source, record, heartbeats, now)
    yield from _unconfirmed(source, record, heartbeats, now)
    yield from _long_wait(source, record, heartbeats, now)
    yield from _long_hold(source, record, heartbeats, now)


def is_future(at: int, now: int) -> bool:
    """Whether a time is further ahead of the clock than ordinary skew explains."""
    return at > now + CLOCK_SKEW


def ahead_of_the_clock(at: int, now: int) -> str:
    """A time in the future, for a message."""
    return f"{written(at)}, {spoken((at - now) / SECOND)} ahead of the clock"


def _backward(record: Record) -> Iterator[Problem]:
    it = record.allocation
    for name, start, end in (("wait", it.request, it.wait_end), ("hold", it.start, it.end)):
        if start is not None and end is not None and end < start:
            message = f"Its {name} starts at {written(start)} and ends at {written(end)}"
            yield Problem("backward", start, f"{message}, so it counts for nothing.")


def _incomplete(record: Record) -> Iterator[Problem]:
    it = record.allocation
    at = it.start or it.request or it.end or it.seen
    if it.description.slots is None:
        yield Problem(
            "undescribed", at, "No event says whose or how large it is, so it is not counted."
        )
    if it.granted and it.start is None:
        yield Problem("untimed", at, "It was granted at an unknown time, so nothing is billed.")


def _contradicted(record: Record) -> Iterator[Problem]:
    facts, end = record.recorded, record.allocation.end
    if facts is None:
        return
    reported = None if facts.end is None else end
    if reported is not None and facts.last_request and facts.last_request > reported:
        again = f"was requested at {written(facts.last_request)}"
        yield Problem("reused", reported, f"It ended at {written(reported)} and {again}.")
        return
    if reported is not None and facts.last_restore and facts.last_restore > reported:
        again = f"was restored at {written(facts.last_restore)}"
        yield Problem("revived", reported, f"It ended at {written(reported)} and {again}.")
    elif reported is not None and not record.allocation.granted:
        yield from _granted_too_late(facts, reported)
    if facts.disputed:
        at = record.allocation.request or record.allocation.start
        yield Problem("conflicting", at, "Two events of one kind describe it differently.")


def _granted_too_late(facts: Facts, end: int) -> Iterator[Problem]:
    grant = facts.grant or facts.found_running
    if grant is not None and grant.at > end:
        late = f"was granted at {written(grant.at)}, which counts for nothing"
        yield Problem("revived", end, f"Its wait was abandoned at {written(end)}, and it {late}.")


def _future(record: Record, now: int) -> Iterator[Problem]:
    """One finding for a record, of the first of its times that lies in the future."""
    allocation = record.allocation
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
            yield Problem("future", at, f"Its {name} is timed {ahead_of_the_clock(at, now)}.")
            return


def _silent(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Problem]:
    allocation, watchers = record.allocation, record.watchers
    if allocation.ending != OPEN:
        return
    if not silence.is_silent(source, allocation.seen, watchers, heartbeats, now):
        return
    what = "hold" if allocation.granted else "wait"
    last = silence.last_life(allocation.seen, watchers, heartbeats, now)
    if last is None:
        yield Problem("silent", None, f"Its open {what} has shown no life at any known time.")
    else:
        yield Problem("silent", last, f"Its open {what} last showed life at {written(last)}.")


def _unconfirmed(
    source: str, record: Record, heartbeats: Heartbeats, now: int
) -> Iterator[Problem]:
    """A trusted hold is never silent, so a lost `released` would be billed for ever."""
    allocation = record.allocation
    if allocation.start is None or not silence.is_trusted(source, record.watchers, heartbeats):
        return
    last = allocation.seen or allocation.start
    if now - last > silence.LIMIT_WITHOUT_HEARTBEATS:
        message = (
            f"Its open hold last showed life at {written(last)}, and is still billed, as its "
            "source sends no heartbeats."
        )
        yield Problem("unconfirmed", last, message)


def _long_wait(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Problem]:
    it = record.allocation
    end = it.wait_end
    if it.ending == OPEN and not it.granted:
        end = record.alive_until(source, heartbeats, now)
    if it.request is not None and end is not None and end - it.request > LONG_WAIT:
        waited = spoken((end - it.request) / 1e6)
        yield Problem("long-wait", end, f"It waited {waited}, from {written(it.request)}.")


def _long_hold(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Problem]:
    start, end = record.allocation.start, record.allocation.end
    if record.allocation.ending == OPEN:
        end = record.alive_until(source, heartbeats, now)
    if start is not None and end is not None and end - start > LONG_HOLD:
        length = spoken((end - start) / SECOND)
        yield Problem("long-hold", end, f"Its hold counts for {length}, from {written(start)}.")
