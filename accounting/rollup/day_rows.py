"""Adding up one day's holds and waits into the rows of the daily tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from accounting.model import counting, percentiles
from accounting.model.counting import SLOTS, Exact, HeldTime, WaitTally, in_seconds
from accounting.model.description import label_keys
from accounting.model.figures import (
    MEAN_WAIT,
    QUEUED,
    TOTAL_USAGE,
    AggregateKey,
    AggregateRow,
    DayRows,
    QueueRow,
    UsageRow,
    WaitSum,
)
from accounting.model.owner import Owner
from accounting.model.times import SECOND
from accounting.store.waits import EndedWaits

_LIKE_TOTAL = re.compile(r"(pool:)*total")


def count_day(
    day: date, holds: Iterable[HeldTime], waits: Iterable[EndedWaits]
) -> tuple[DayRows, list[WaitSum]]:
    """A day's public rows, and its waits again in the form that months are summed from."""
    slot_totals, usage_rows = _count_usage(holds)
    tallies: defaultdict[Owner, WaitTally] = defaultdict(WaitTally)
    for ended in waits:
        tallies[ended.owner].add(ended.wait_outcome, ended.lengths)
    wait_sums = [
        WaitSum(day, owner, tally.figures(), percentiles.encoded(tally.granted))
        for owner, tally in tallies.items()
    ]
    rows = DayRows(
        resource_aggregates=slot_totals + _mean_waits(tallies),
        usage_daily=usage_rows,
        queue_daily=[QueueRow(wait_sum.owner, wait_sum.figures) for wait_sum in wait_sums],
    )
    return rows, wait_sums


def usage_keys(owner: Owner, labels: str | None) -> Iterator[AggregateKey]:
    """The rows of `resource_aggregates` that a hold's slots count in."""
    yield from _owner_keys(owner)
    if labels:
        yield from _label_keys(labels)


def queued_key(pool: str) -> AggregateKey:
    """The row with a pool's mean wait. A pool called `total` is kept apart from the real total."""
    return AggregateKey(QUEUED, f"pool:{pool}" if _LIKE_TOTAL.fullmatch(pool) else pool)


def _owner_keys(owner: Owner) -> Iterator[AggregateKey]:
    yield TOTAL_USAGE
    yield AggregateKey("username", owner.username)
    yield AggregateKey("resource_pool", owner.resource_pool)
    if owner.project is not None:
        yield AggregateKey("project", owner.project)


def _label_keys(labels: str) -> Iterator[AggregateKey]:
    return (AggregateKey("label", label) for label in label_keys(labels))


def _count_usage(holds: Iterable[HeldTime]) -> tuple[list[AggregateRow], list[UsageRow]]:
    """The rows of `resource_aggregates` that count slots, and those of `usage_daily`."""
    usage: defaultdict[Owner, dict[str, Exact]] = defaultdict(dict)
    slots_by_labels: defaultdict[str, Exact] = defaultdict(int)
    for held in holds:
        counting.add_usage(usage[held.owner], held)
        if held.labels:
            slots_by_labels[held.labels] += counting.billed(held)

    # The total is always there, to show that the day was rolled up. Other zeros are left out.
    slots: defaultdict[AggregateKey, Exact] = defaultdict(int, {TOTAL_USAGE: 0})
    for owner, used in usage.items():
        if used[SLOTS]:
            for key in _owner_keys(owner):
                slots[key] += used[SLOTS]
    for labels, exact in slots_by_labels.items():
        if exact:
            for key in _label_keys(labels):
                slots[key] += exact

    slot_totals = [AggregateRow(key, in_seconds(exact)) for key, exact in slots.items()]
    usage_rows = [
        UsageRow(owner, resource, in_seconds(exact))
        for owner, used in usage.items()
        for resource, exact in used.items()
        if exact
    ]
    return slot_totals, usage_rows


def _mean_waits(tallies: Mapping[Owner, WaitTally]) -> list[AggregateRow]:
    """The `queued` rows: the mean of the granted waits in each pool, and in all of them."""
    by_pool: defaultdict[str, list[int]] = defaultdict(list)
    for owner, tally in tallies.items():
        if tally.granted:
            by_pool[owner.resource_pool] += tally.granted
    rows = [
        AggregateRow(queued_key(pool), _mean_seconds([lengths]))
        for pool, lengths in by_pool.items()
    ]
    rows.append(AggregateRow(MEAN_WAIT, _mean_seconds(list(by_pool.values()))))
    return rows


def _mean_seconds(lists_of_lengths: list[list[int]]) -> float:
    number = sum(map(len, lists_of_lengths))
    if not number:
        return 0.0
    return sum(map(sum, lists_of_lengths)) / (number * SECOND)
