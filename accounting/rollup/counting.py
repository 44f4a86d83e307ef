"""The counting rules. Sums are exact, and become doubles once, in the last division."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction

from accounting.model.amounts import UNIT, decode_resources
from accounting.model.description import label_keys
from accounting.model.life import Heartbeats
from accounting.model.times import SECOND
from accounting.store.activity import Held, StillOpen, Waited
from accounting.store.days import Row

Exact = int | Fraction  # Billionths of an amount, times microseconds.

TOTAL = "total"
_LIKE_TOTAL = re.compile(r"(pool:)*total")


def held_so_far(
    holds: Iterable[StillOpen], heartbeats: Heartbeats, now: int, day_end: int
) -> Iterator[Held]:
    for held, number, start, seen, watchers in holds:
        until = min(heartbeats.open_until(held.source, seen, watchers, now), day_end)
        if until > start:
            yield held._replace(micros=number * (until - start))


def billed(hold: Held) -> Exact:
    return hold.slots * (_running(hold) if hold.slots_are_cpus else hold.micros)


def keys_of(hold: Held) -> Iterator[tuple[str, str]]:
    """The rows of `resource_aggregates` that the hold's slots count in."""
    yield from (("username", hold.username), ("resource_pool", hold.resource_pool), (TOTAL, TOTAL))
    if hold.project is not None:
        yield "project", hold.project
    for label in label_keys(hold.labels or "{}"):
        yield "label", label


def queued_key(pool: str) -> str:
    return f"pool:{pool}" if _LIKE_TOTAL.fullmatch(pool) else pool


def count_usage(holds: Iterable[Held]) -> tuple[list[Row], list[Row]]:
    """A day's rows of `resource_aggregates`, but for the waits, and of `usage_daily`."""
    usage: defaultdict[tuple[object, ...], Exact] = defaultdict(int)
    totals: defaultdict[tuple[str, str], Exact] = defaultdict(int)
    for hold in holds:
        owner = hold[:4]
        for name, amount in decode_resources(hold.resources or "{}"):
            usage[(*owner, name)] += amount * (_running(hold) if name == "cpu" else hold.micros)
        if slots := billed(hold):
            usage[(*owner, "slots")] += slots
            for key in keys_of(hold):
                totals[key] += slots
    totals.setdefault((TOTAL, TOTAL), 0)
    return (
        [(*key, _seconds(exact)) for key, exact in totals.items()],
        [(*key, _seconds(exact)) for key, exact in usage.items() if exact],
    )


def count_waits(waits: Iterable[Waited]) -> tuple[list[Row], list[Row]]:
    """A day's `queued` rows of `resource_aggregates`, and its rows of `queue_daily`."""
    owners: defaultdict[tuple[object, ...], list[float]] = defaultdict(
        lambda: [0, 0.0, 0.0, 0, 0.0]
    )
    numbers: defaultdict[str, int] = defaultdict(int, {TOTAL: 0})
    sums: defaultdict[str, int] = defaultdict(int)
    for owner, granted, number, micros, longest in waits:
        if not granted:
            owners[owner][3:] = number, micros / SECOND
            continue
        owners[owner][:3] = number, micros / SECOND, longest / SECOND
        for key in (TOTAL, queued_key(owner[2])):
            numbers[key] += number
            sums[key] += micros
    return (
        [("queued", key, sums[key] / (n * SECOND) if n else 0.0) for key, n in numbers.items()],
        [(*owner, *figures) for owner, figures in owners.items()],
    )


def _running(hold: Held) -> Exact:
    if not (hold.suspended and hold.length):
        return hold.micros
    return hold.micros * Fraction(max(hold.length - hold.suspended, 0), hold.length)


def _seconds(exact: Exact) -> float:
    return float(exact / (UNIT * SECOND))
