"""Summing each finished month from its stored days, so that a year is read as twelve parts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial
from math import fsum
from typing import Any

from accounting.model import percentiles
from accounting.model.days import month_of
from accounting.store import days, sums
from accounting.store.database import Database, Transaction

_ROWS_AT_ONCE = 20_000


def sum_months(database: Database, today: date) -> None:
    def due(tx: Transaction) -> list[tuple[date, date]]:
        months = set(map(month_of, days.not_in_months(tx)))
        over = [month for month in sorted(months) if month[1] < today]
        stands = days.rolled_up(tx) if over else {}
        return [month for month in over if stands.get(month[1])]

    months = database.read(due)
    while months:
        months = months[database.write_part(partial(_sum_some, months)) :]


def _sum_some(months: list[tuple[date, date]], tx: Transaction) -> int:
    """Return how many are done."""
    days.lock(tx)
    done, size, quiet_until = [], 0, date.min
    for first, last in months:
        done.append((first, last))
        if last >= quiet_until:
            quiet_until = sums.next_with_rows(tx, first)
        if last < quiet_until:
            continue
        rows = sums.waits(tx, sums.BY_DAY, first, last, {})
        for level, summed in waits_by_level(first, rows).items():
            sums.replace_waits(tx, level, [(first, first)], summed)
        sums.sum_usage(tx, first, last)
        size += len(rows) + 500
        if size >= _ROWS_AT_ONCE:
            break
    days.note_months(tx, done)
    return len(done)


def waits_by_level(month: date, days: Iterable[Sequence[Any]]) -> dict[int, list[tuple[Any, ...]]]:
    """The month's rows of waits, from those of its days."""
    by_owner = _summed(month, days)
    by_pool = _summed(month, ((it[0], it[1], "", it[3], None, *it[5:]) for it in by_owner))
    return {sums.BY_MONTH: by_owner, sums.BY_MONTH_AND_POOL: by_pool}


def _summed(month: date, rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[1:5]].append(row[5:])
    result = []
    for owner, own in groups.items():
        waits, waited, longest, left, left_after, lengths = zip(*own, strict=True)
        figures = sum(waits), fsum(waited), max(longest), sum(left), fsum(left_after)
        result.append((month.isoformat(), *owner, *figures, percentiles.merged(lengths)))
    return result
