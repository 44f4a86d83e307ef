"""Finding the rolled-up days that events, imports and heartbeats have touched since."""

from accounting.model.changes import Interval, Span, joined, net_intervals
from accounting.model.days import bounds, day_of, zone_named
from accounting.model.life import Heartbeats
from accounting.model.times import earliest
from accounting.store import activity, changes, days, recorders
from accounting.store.database import Transaction


def unsettled(tx: Transaction, heartbeats: Heartbeats, horizon: int) -> list[Interval]:
    """The time touched by changes that this snapshot sees, and that no generation has taken.

    A day that counts such a change is stored as stale. A later change might undo this one, and
    the two would then cancel out unnoticed.
    """
    return joined(net_intervals(changes.peek(tx, horizon).spans, heartbeats, heartbeats))


def mark_stale_days(tx: Transaction) -> None:
    """Begin a generation: mark what has been touched, and fix the heartbeats that will count.

    A change that commits while this runs stays in the list, for the next generation. A day
    without results needs no mark, since whoever counts it reads the records later than this.
    """
    settings = days.lock(tx)
    zone = zone_named(settings.timezone)
    last_day = days.last_day(tx)
    horizon = 0 if last_day is None else bounds(last_day, zone)[1]

    # In this order: a hold that closes after it is looked for has left a change to be taken.
    old, new = days.counted_heartbeats(tx), recorders.heartbeats(tx)
    spans = []
    if old != new:
        spans = [
            (source, Span(seen, seen, watchers, watchers))
            for source, seen, watchers in activity.open_hold_signs(tx)
        ]
    backlog = changes.take(tx, horizon)

    intervals = net_intervals(spans + backlog.spans, old, new)
    touched = joined((start, min(end, horizon)) for start, end in intervals)
    days.mark_stale(tx, [(day_of(start, zone), day_of(end - 1, zone)) for start, end in touched])
    days.count_heartbeats(tx, dict(new.latest.items() - old.latest.items()))
    days.keep_last_events(tx, backlog.last_events)
    days.begin_generation(tx, earliest(settings.first, backlog.first))
