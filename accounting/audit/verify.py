"""The audit: recount the days, compare them with what is stored, and look the records over."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import date
from zoneinfo import ZoneInfo

from msgspec import structs

from accounting.audit.findings import Findings
from accounting.audit.future import times_ahead
from accounting.audit.overuse import CapacityWatch, UnitWatch
from accounting.audit.recount import recount, with_ends
from accounting.audit.resum import SumsWatch
from accounting.model.amounts import UNIT
from accounting.model.checks import problems_of
from accounting.model.days import ONE_DAY, day_of, days_between, runs, span_of, zone_named
from accounting.model.figures import AggregateRow, DayRows, QueueRow, UsageRow
from accounting.model.life import Heartbeats
from accounting.model.times import written
from accounting.results import Verification
from accounting.rollup.stale import stale_days
from accounting.store import daily, scans
from accounting.store.daily import DayResult
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, clocks, lookup
from accounting.store.records.record_filter import RecordFilter
from accounting.store.scans import Hold

_DailyRow = AggregateRow | UsageRow | QueueRow


def verify(
    first: date | None, last: date | None, limit: int, now: int, tx: Transaction
) -> Verification:
    zone = zone_named(daily.settings(tx).timezone)
    span = span_of(first, last, zone)
    heartbeats = clocks.true_heartbeats(tx, now)
    found = Findings(limit)
    compared = _days_that_stand(tx, first or date.min, last or date.max, zone, now, found)

    room, units = CapacityWatch(capacity.offers(tx), span[0], min(span[1], now)), UnitWatch()
    holds = _watched(with_ends(scans.holds(tx, *span), heartbeats, now), room, units)
    recounted = recount(compared, zone, holds, scans.waits(tx, *span))
    summed = SumsWatch(tx, found)
    for stored, (rows, waits) in zip(daily.stored(tx, compared), recounted, strict=True):
        is_sound = _compare(stored, rows, found)
        summed.see(stored.day, waits, is_sound and bool(stored.state.rolled_up_at))
    summed.check_periods()
    deque(holds, maxlen=0)  # The watches need the holds of the days that were not compared.
    _report_watches(room, units, zone, found)

    check_records(tx, span if first or last else None, heartbeats, zone, now, found)
    for ahead in times_ahead(tx, first or date.min, last or date.max, zone, now):
        found.add(ahead.kind, ahead.day, ahead.message, ahead.source)
    return found.result(len(compared))


def _days_that_stand(
    tx: Transaction, first: date, last: date, zone: ZoneInfo, now: int, found: Findings
) -> list[date]:
    """Report the finished days that are missing or stale, and return the others that have rows."""
    today = day_of(now, zone)
    stands, stale, began = daily.rolled_up(tx), stale_days(tx, now), lookup.first_time(tx)
    owed = set(days_between(day_of(began, zone), today - ONE_DAY)) if began else set()
    missing = {day for day in owed - stands.keys() if first <= day <= last}
    for run in runs(missing):
        found.add("missing", run[0], f"{_named(run)} not rolled up.")
    for run in runs(day for day in stale if first <= day <= last and day < today):
        found.add("stale", run[0], f"{_named(run)} rolled up from records that have since changed.")
    have_rows = stands.keys() | daily.with_rows(tx)
    not_over = {day for day in stands if day >= today}
    return sorted(day for day in have_rows - missing - stale - not_over if first <= day <= last)


def _compare(stored: DayResult, recounted: DayRows, found: Findings) -> bool:
    """Report each table whose stored rows are not the recounted ones. Return whether none is."""
    is_sound = True
    if not stored.state.rolled_up_at:  # It is no day of the ledger's, so it should have no rows.
        recounted = DayRows()
    for table in DayRows._fields:
        have, want = getattr(stored.rows, table), getattr(recounted, table)
        has, wants = Counter(have), Counter(want)
        if has == wants:
            continue
        keys = {_names_of(row) for row in (has - wants) + (wants - has)}
        key = min(keys, key=repr)
        name = "/".join(part for part in key if part is not None)
        others = f" {len(keys) - 1:,} more of its rows differ." if len(keys) > 1 else ""
        message = f"{table} has {_values(have, key)} for {name}; the records give "
        found.add("mismatch", stored.day, f"{message}{_values(want, key)}.{others}")
        is_sound = False
    return is_sound


def _names_of(row: _DailyRow) -> tuple[str | None, ...]:
    """The columns that tell a row from the others of its day."""
    if isinstance(row, AggregateRow):
        return tuple(row.key)
    if isinstance(row, UsageRow):
        return *row.owner, row.resource
    return tuple(row.owner)


def _values(rows: Iterable[_DailyRow], key: tuple[str | None, ...]) -> str:
    """The figures of the rows with these names, for a message."""
    written = []
    for row in rows:
        if _names_of(row) == key:
            figures = structs.astuple(row.figures) if isinstance(row, QueueRow) else [row.seconds]
            written.append(", ".join(map(repr, figures)))
    return " and ".join(written) or "no row"


def _watched(
    holds: Iterable[tuple[Hold, int]], room: CapacityWatch, units: UnitWatch
) -> Iterator[tuple[Hold, int]]:
    for hold, end in holds:
        room.see(hold, end)
        units.see(hold)
        yield hold, end


def _report_watches(room: CapacityWatch, units: UnitWatch, zone: ZoneInfo, found: Findings) -> None:
    for (source, pool), name, (over, at, offered) in room.excesses():
        place = "The source" if pool is None else f"The pool {pool}"
        amounts = f"{(offered + over) / UNIT:,.12g} of its {offered / UNIT:,.12g} {name}"
        message = f"{place} held {amounts} at {written(at)}, its worst moment."
        found.add("over-capacity", day_of(at, zone), message, source)
    if clash := units.clash():
        each = "; ".join(f"{source} in {unit}" for source, unit in clash.items())
        found.add("mixed-units", None, f"The sources count slots differently: {each}.")


def check_records(
    tx: Transaction,
    span: tuple[int, int] | None,
    heartbeats: Heartbeats,
    zone: ZoneInfo,
    now: int,
    found: Findings,
    record_filter: RecordFilter | None = None,
) -> None:
    """Add what is odd about the records that reach into `span` and meet the filter."""
    conditions = record_filter.filters if record_filter else []
    for source, id, record in scans.suspects(tx, span, conditions, now):
        for problem in problems_of(source, record, heartbeats, now):
            day = None if problem.at is None else day_of(problem.at, zone)
            found.add(problem.kind.name, day, problem.message, source, id)


def _named(run: list[date]) -> str:
    return f"{run[0]} was" if len(run) == 1 else f"The {len(run):,} days {run[0]} to {run[-1]} were"
