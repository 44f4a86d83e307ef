"""For `verify`: what a wrong clock has left in the future, besides the times on records."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model.checks import ahead_of_the_clock, is_future
from accounting.model.days import bounds, day_of, runs
from accounting.store import scans
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity


class Ahead(NamedTuple):
    """One finding."""

    kind: str
    day: date
    message: str
    source: str | None = None


def times_ahead(
    tx: Transaction, first: date, last: date, zone: ZoneInfo, now: int
) -> Iterator[Ahead]:
    """The recorders, offers of capacity and stored days that are ahead, and fall in these days."""
    for ahead in (*_recorders(tx, zone, now), *_capacity(tx, zone, now)):
        if first <= ahead.day <= last:
            yield ahead
    for run in runs(day for day in _days(tx, zone, now) if first <= day <= last):
        if len(run) == 1:
            message = f"{run[0]} was rolled up before its time."
        else:
            message = (
                f"The {len(run):,} days {run[0]} to {run[-1]} were rolled up before their time."
            )
        yield Ahead("future-day", run[0], message)


def _recorders(tx: Transaction, zone: ZoneInfo, now: int) -> Iterator[Ahead]:
    for recorder in scans.recorder_times(tx):
        deeds = {
            "sent a heartbeat": recorder.heartbeat,
            "called recover()": recorder.recovered,
            "was made": recorder.made,
        }
        for deed, at in deeds.items():
            if at is not None and is_future(at, now):
                message = f"A recorder {deed} at {ahead_of_the_clock(at, now)}."
                yield Ahead("future-recorder", day_of(at, zone), message, recorder.source)
                break


def _capacity(tx: Transaction, zone: ZoneInfo, now: int) -> Iterator[Ahead]:
    for (source, pool), offers in capacity.offers(tx).items():
        place = "The source" if pool is None else f"The pool {pool}"
        for offer in offers:
            if offer.since is not None and is_future(offer.since, now):
                message = f"{place} has a capacity from {ahead_of_the_clock(offer.since, now)}."
                yield Ahead("future-capacity", day_of(offer.since, zone), message, source)


def _days(tx: Transaction, zone: ZoneInfo, now: int) -> Iterator[date]:
    """The stored days that have not begun, or that are stored as finished and are not over."""
    for day, is_provisional in scans.stored_days_from(tx, day_of(now, zone)).items():
        start, end = bounds(day, zone)
        if is_future(start if is_provisional else end, now):
            yield day
