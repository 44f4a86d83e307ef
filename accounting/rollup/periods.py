"""Summing each finished month from its days, and each finished year from its months."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from math import fsum
from typing import Any

from accounting.model import percentiles
from accounting.store import daily, sums
from accounting.store.daily import DayRows
from accounting.store.engine.database import Database, Transaction
from accounting.store.sums import DAY, EVERYONE, MONTH, YEAR, Period

_ROWS_AT_ONCE = 20_000
_FEW_USERS = 100


def changed_users(tx: Transaction, old: DayRows, new: DayRows) -> set[str]:
    """Those whose sums this day will change, once it is stored."""
    had = {row[1:] for row in sums.waits(tx, DAY, new.day, new.day, {})}
    rows = (had ^ set(new.coded_waits)) | (set(old.usage_daily) ^ set(new.usage_daily))
    return {str(row[1]) for row in rows}


def sum_periods(database: Database, today: date) -> None:
    for level in (MONTH, YEAR):
        periods = database.read(partial(_due, level, today))
        while periods:
            periods = periods[database.write_part(partial(_sum_some, periods)) :]


def summed(first: date, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Rows of waits, added up for each owner."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[1:5]].append(row[5:])
    for owner, own in groups.items():
        waits, waited, longest, left, left_after, lengths = zip(*own, strict=True)
        figures = sum(waits), fsum(waited), max(longest), sum(left), fsum(left_after)
        yield first.isoformat(), *owner, *figures, percentiles.merged(lengths)


def summed_by_pool(first: date, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return summed(first, ((it[0], it[1], EVERYONE, it[3], None, *it[5:]) for it in rows))


def _due(level: int, today: date, tx: Transaction) -> list[Period]:
    over = [it for it in sorted(sums.outdated(tx)) if it.level == level and it.last < today]
    stands = daily.rolled_up(tx) if over else {}
    return [it for it in over if stands.get(it.last)]


def _sum_some(periods: list[Period], tx: Transaction) -> int:
    """Return how many are done."""
    daily.lock(tx)
    done = size = 0
    while done < len(periods) and size < _ROWS_AT_ONCE:
        size += _sum(periods[done], tx) + 500
        done += 1
    return done


def _sum(period: Period, tx: Transaction) -> int:
    """Return how many rows of waits were read."""
    level, first, last = period
    if not (users := sums.take_outdated(tx, period)):
        return 0  # Another run has done it.
    if level == MONTH:
        sums.outdate(tx, YEAR, {first: users})
    few = {} if EVERYONE in users or len(users) > _FEW_USERS else {"username": sorted(users)}
    sums.sum_usage(tx, period, few)
    rows = sums.waits(tx, level - 1, first, last, few)
    had = sums.waits(tx, level, first, first, few) if few else ()
    owners: Sequence[Sequence[Any]] = list(summed(first, rows))
    sums.replace_waits(tx, level, [(first, first)], owners, few)
    pools = {"resource_pool": sorted({it[3] for it in (*had, *owners)})} if few else {}
    if few:
        owners = sums.waits(tx, level, first, first, pools)
    sums.replace_waits(tx, -level, [(first, first)], list(summed_by_pool(first, owners)), pools)
    return len(rows)
