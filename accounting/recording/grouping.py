"""Grouping a batch of calls into as few transactions as have the same effect as one for each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from accounting.model.calls import ABOUT_AN_ALLOCATION, HEARTBEAT, Call, ends_untimed
from accounting.model.clocks import LEAP
from accounting.model.life import RecorderIdentity


def transactions(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """The calls of each transaction, in order: any number of one recorder's events, or one call.

    Only the latest heartbeat matters, and it may overtake events. It may not overtake a recovery
    or a release with no time, since those fix an end at the heartbeat before them. Heartbeats
    that are far apart are stored apart, so that a leap is on record if and only if there was one.
    """
    for go_alone, run in groupby(calls, key=_goes_alone):
        if go_alone:
            yield from ([call] for call in run)
            continue
        # One stream of events may mix many recorders, and order between those does not matter.
        by_recorder: defaultdict[RecorderIdentity, list[Call]] = defaultdict(list)
        for call in run:
            by_recorder[call.by].append(call)
        for of_one_recorder in by_recorder.values():
            yield from _gathered(of_one_recorder)


def _goes_alone(call: Call) -> bool:
    """Whether a call needs a transaction of its own, after all that came before it."""
    return call.kind != HEARTBEAT and (call.kind not in ABOUT_AN_ALLOCATION or ends_untimed(call))


def _gathered(calls: Iterable[Call]) -> Iterator[list[Call]]:
    """The transactions for one recorder's heartbeats and events."""
    heartbeats: list[Call] = []
    events: list[Call] = []
    for call in calls:
        if call.kind != HEARTBEAT:
            events.append(call)
            continue
        if heartbeats and abs(_time_of(call) - _time_of(heartbeats[0])) > LEAP // 2:
            yield [_latest(heartbeats)]
            heartbeats = []
        heartbeats.append(call)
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
