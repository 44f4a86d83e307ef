"""What can be wrong with one record. Each check returns its findings as data."""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.model.allocation import OPEN
from accounting.model.life import Heartbeats
from accounting.model.record import Record
from accounting.model.times import HOUR, spoken, written

LONG_WAIT = 30 * 24 * HOUR
# Heartbeats come every few seconds. Without them, news may come only with a nightly import.
_SILENCE_WITH_HEARTBEATS = HOUR
_SILENCE_WITHOUT = 48 * HOUR


class Oddity(NamedTuple):
    kind: str
    at: int | None
    message: str


def oddities(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Oddity]:
    yield from _backward(record)
    yield from _incomplete(record)
    yield from _contradicted(record)
    yield from _silent(source, record, heartbeats, now)
    yield from _long_wait(source, record, heartbeats, now)


def longest_silence(has_heartbeats: bool) -> int:
    """How long an open allocation may show no life before that is odd."""
    return _SILENCE_WITH_HEARTBEATS if has_heartbeats else _SILENCE_WITHOUT


def _backward(record: Record) -> Iterator[Oddity]:
    it = record.allocation
    for name, start, end in (("wait", it.request, it.wait_end), ("hold", it.start, it.end)):
        if start is not None and end is not None and end < start:
            message = f"Its {name} starts at {written(start)} and ends at {written(end)}"
            yield Oddity("backward", start, f"{message}, so it counts for nothing.")


def _incomplete(record: Record) -> Iterator[Oddity]:
    it = record.allocation
    at = it.start or it.request or it.end or it.seen
    if it.description.slots is None:
        yield Oddity(
            "undescribed", at, "No event says whose or how large it is, so it is not counted."
        )
    if it.granted and it.start is None:
        yield Oddity("untimed", at, "It was granted at an unknown time, so nothing is billed.")


def _contradicted(record: Record) -> Iterator[Oddity]:
    facts, end = record.recorded, record.allocation.end
    if facts is None:
        return
    reported = None if facts.end is None else end
    if reported is not None and facts.last_request and facts.last_request > reported:
        again = f"was requested at {written(facts.last_request)}"
        yield Oddity("reused", reported, f"It ended at {written(reported)} and {again}.")
        return
    if reported is not None and facts.last_restore and facts.last_restore > reported:
        again = f"was restored at {written(facts.last_restore)}"
        yield Oddity("revived", reported, f"It ended at {written(reported)} and {again}.")
    if facts.disputed:
        at = record.allocation.request or record.allocation.start
        yield Oddity("conflicting", at, "Two events of one kind describe it differently.")


def _silent(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Oddity]:
    it, watchers = record.allocation, record.watchers
    if it.ending != OPEN or it.start is None:
        return
    seen = heartbeats.last_sign(it.seen, watchers or ()) or it.start
    beating = watchers is not None and source in heartbeats.sources
    if now - seen > longest_silence(beating):
        trusted = watchers is not None and not beating
        effect = (
            "is still billed, as its source sends no heartbeats" if trusted else "counts to then"
        )
        yield Oddity(
            "silent", seen, f"Its open hold last showed life at {written(seen)}, and {effect}."
        )


def _long_wait(source: str, record: Record, heartbeats: Heartbeats, now: int) -> Iterator[Oddity]:
    it = record.allocation
    end = it.wait_end
    if it.ending == OPEN and not it.granted:
        end = record.alive_until(source, heartbeats, now)
    if it.request is not None and end is not None and end - it.request > LONG_WAIT:
        waited = spoken((end - it.request) / 1e6)
        yield Oddity("long-wait", end, f"It waited {waited}, from {written(it.request)}.")
