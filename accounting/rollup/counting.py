"""The counting rules. Sums are exact, and become doubles once, in the last division."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction

from accounting.model import percentiles
from accounting.model.amounts import UNIT, decode_resources
from accounting.model.description import label_keys
from accounting.model.life import Heartbeats
from accounting.model.times import SECOND
from accounting.store.daily import Row
from accounting.store.intervals import HoldGroup, StillOpen, Waited

Exact = int | Fraction  # Billionths of an amount, times microseconds.
Owner = tuple[str, str, str, str | None]

_ONE = UNIT * SECOND
TOTAL = "total"
_LIKE_TOTAL = re.compile(r"(pool:)*total")


def held_so_far(
    holds: Iterable[StillOpen], heartbeats: Heartbeats, now: int, day_end: int
) -> Iterator[HoldGroup]:
    for held, number, start, seen, watchers in holds:
        until = min(heartbeats.open_until(held.source, seen, watchers, now), day_end)
        if until > start:
            yield held._replace(micros=number * (until - start))


def billed(hold: HoldGroup) -> Exact:
    return hold.slots * (_running(hold) if hold.slots_are_cpus else hold.micros)


def add_resources(own: dict[str, Exact], hold: HoldGroup) -> None:
    """Add how much of each of its resources the hold used."""
    _, resources, _, micros, suspended = hold[4:9]
    running = _running(hold) if suspended else micros
    for name, amount in decode_resources(resources) if resources else ():
        own[name] = own.get(name, 0) + amount * (running if name == "cpu" else micros)


def in_seconds(exact: Exact) -> float:
    return float(exact / _ONE)


def keys_of(owner: Owner, labels: str | None) -> Iterator[tuple[str, str]]:
    """The rows of `resource_aggregates` that a hold's slots count in."""
    _, user, pool, project = owner
    yield from (("username", user), ("resource_pool", pool), (TOTAL, TOTAL))
    if project is not None:
        yield "project", project
    for label in label_keys(labels) if labels else ():
        yield "label", label


def queued_key(pool: str) -> str:
    return f"pool:{pool}" if _LIKE_TOTAL.fullmatch(pool) else pool


def count_usage(holds: Iterable[HoldGroup]) -> tuple[list[Row], list[Row]]:
    """A day's rows of `resource_aggregates`, but for the waits, and of `usage_daily`."""
    # For each owner: its resources, and its slots by their labels.
    usage: dict[Owner, tuple[dict[str, Exact], dict[str | None, Exact]]] = {}
    for hold in holds:
        own, slots = usage.get(hold[:4]) or usage.setdefault(hold[:4], ({}, {}))
        add_resources(own, hold)
        slots[hold.labels] = slots.get(hold.labels, 0) + billed(hold)
    totals: defaultdict[tuple[str, str], Exact] = defaultdict(int, {(TOTAL, TOTAL): 0})
    for owner, (own, slots) in usage.items():
        own["slots"] = sum(slots.values())
        for labels, exact in slots.items():
            for key in keys_of(owner, labels) if exact else ():
                totals[key] += exact
    return (
        [(*key, in_seconds(exact)) for key, exact in totals.items()],
        [
            (*owner, name, in_seconds(exact))
            for owner, (own, _) in usage.items()
            for name, exact in own.items()
            if exact
        ],
    )


def count_waits(waits: Iterable[Waited]) -> tuple[list[Row], list[Row], list[Row]]:
    """A day's `queued` aggregates, its rows of `queue_daily`, and those with their codes."""
    owners: defaultdict[Owner, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    pools: defaultdict[str, list[int]] = defaultdict(list)
    for it in waits:
        owners[it.owner][not it.granted].extend(it.lengths)
        if it.granted:
            pools[it.owner[2]] += it.lengths
    sums = {queued_key(pool): (len(own), sum(own)) for pool, own in pools.items()}
    sums[TOTAL] = sum(n for n, _ in sums.values()), sum(micros for _, micros in sums.values())
    rows: list[Row] = [(*owner, *wait_figures(*lengths)) for owner, lengths in owners.items()]
    return (
        [("queued", key, micros / (n * SECOND) if n else 0.0) for key, (n, micros) in sums.items()],
        rows,
        [(*row, percentiles.encoded(it[0])) for row, it in zip(rows, owners.values(), strict=True)],
    )


def wait_figures(granted: list[int], abandoned: list[int]) -> tuple[int, float, float, int, float]:
    """As in `queue_daily`."""
    waited = len(granted), sum(granted) / SECOND, max(granted, default=0) / SECOND
    return *waited, len(abandoned), sum(abandoned) / SECOND


def _running(hold: HoldGroup) -> Exact:
    if not (hold.suspended and hold.length):
        return hold.micros
    return hold.micros * Fraction(max(hold.length - hold.suspended, 0), hold.length)
