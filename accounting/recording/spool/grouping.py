"""Grouping a spool's calls into as few transactions as have the same effect as one for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from accounting.model.calls import EVENTS, HEARTBEAT, Call, ends_untimed
from accounting.model.clocks import LEAP


def transactions(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """The calls of each transaction, in order: any number of one recorder's events, or one call.

    Only the latest heartbeat matters, and it may overtake events. It may not overtake a recovery
    or a release with no time, since those fix an end at the heartbeat before them. Heartbeats
    that are far apart are stored apart, so that a leap is on record if and only if there was one.
    """
    for _, of_one_recorder in groupby(calls, key=lambda call: call.by):
        yield from _transactions_of_one_recorder(of_one_recorder)


def _transactions_of_one_recorder(calls: Iterable[Call]) -> Iterator[list[Call]]:
    """Divide a recorder's calls into the lists that are each delivered in one transaction.

    Heartbeats, and events other than an end with no time, are gathered. Any other call goes alone,
    after all that came before it.
    """
    heartbeats: list[Call] = []
    events: list[Call] = []
    for call in calls:
        if call.kind == HEARTBEAT:
            if heartbeats and abs(_time_of(call) - _time_of(heartbeats[0])) > LEAP // 2:
                yield [_latest(heartbeats)]
                heartbeats = []
            heartbeats.append(call)
        elif call.kind in EVENTS and not ends_untimed(call):
            events.append(call)
        else:
            yield from _gathered(heartbeats, events)
            yield [call]
            heartbeats, events = [], []
    yield from _gathered(heartbeats, events)


def _gathered(heartbeats: list[Call], events: list[Call]) -> Iterator[list[Call]]:
    """The transactions for what has been gathered so far."""
    if heartbeats:
        yield [_latest(heartbeats)]
    if events:
        yield events


def _latest(heartbeats: list[Call]) -> Call:
    """The heartbeat with the latest time. Of equals, it is the one that was sent last."""
    last_sent_first = heartbeats[::-1]
    return max(last_sent_first, key=_time_of)


def _time_of(heartbeat: Call) -> int:
    [at] = heartbeat.arguments
    return int(at)
