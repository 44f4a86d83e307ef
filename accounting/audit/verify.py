"""`verify`: recount the days, compare them with what is stored, and run all the other checks.

It reads one snapshot, and writes nothing. To add a finding, see `audit/checks.py`.
"""

from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from accounting.audit import compare
from accounting.audit.checks import CHECKS, Audit, LedgerCheck
from accounting.audit.findings import Findings, Found
from accounting.audit.overuse import HoldChecks
from accounting.audit.recount import RecountedDay, recount
from accounting.audit.resum import SumsCheck
from accounting.model.checks import SILENT, problems_of
from accounting.model.days import day_of, runs, span_of, zone_named
from accounting.model.life import Heartbeats
from accounting.model.times import Window
from accounting.results import Verification
from accounting.store import daily, scans
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, clocks, retired
from accounting.store.records.record_filter import RecordFilter

# Each scan passes over all of the records, so days that are this near are recounted in one.
_LONGEST_STEP = timedelta(days=14)


def verify(
    first: date | None,
    last: date | None,
    limit: int,
    check_money: LedgerCheck,
    now: int,
    tx: Transaction,
) -> Verification:
    """Audit the days from `first` through `last`, and list up to `limit` findings of each kind.

    `check_money` is passed in, since billing builds on the audit.
    """
    zone = zone_named(daily.settings(tx).timezone)
    audit = Audit(tx=tx, zone=zone, now=now, first=first, last=last)
    window = span_of(first, last, zone)
    heartbeats = clocks.true_heartbeats(tx, now)
    findings = Findings(limit)

    days = compare.audited_days(audit)
    findings.add(compare.days_to_roll_up(days))

    hold_checks = HoldChecks(audit, window, heartbeats, capacity.offers(tx))
    holds = hold_checks.watched(scans.holds(tx, window))
    recounted = recount(days.comparable, zone, holds, scans.waits(tx, window), heartbeats, now)
    findings.add(_mismatches(tx, days.comparable, recounted))
    for _hold in holds:
        pass  # The checks also need to see the holds after the last day that was recounted.
    findings.add(hold_checks.findings())

    # With no range, records that have no known time at all are checked too.
    check_records(tx, window if first or last else None, heartbeats, zone, now, findings)
    for check in (*CHECKS, check_money):
        findings.add(
            found for found in check(audit) if found.day is None or audit.covers(found.day)
        )
    return findings.result(days=len(days.comparable))


def mismatched_days(days: list[date], now: int, tx: Transaction) -> set[date]:
    """Those of these rolled-up days whose rows in the daily tables differ from a recount."""
    zone = zone_named(daily.settings(tx).timezone)
    heartbeats = clocks.true_heartbeats(tx, now)
    mismatched = set()
    for run in runs(days, _LONGEST_STEP):
        window = span_of(run[0], run[-1], zone)
        with closing(scans.holds(tx, window)) as holds, closing(scans.waits(tx, window)) as waits:
            recounted_days = recount(run, zone, holds, waits, heartbeats, now)
            for stored, recounted in zip(daily.stored(tx, run), recounted_days, strict=True):
                if compare.mismatches(stored, recounted.rows):
                    mismatched.add(stored.day)
    return mismatched


def record_findings(window: Window, now: int, tx: Transaction) -> Verification:
    """The problems of the records that reach into a window, counted and not listed."""
    zone = zone_named(daily.settings(tx).timezone)
    findings = Findings(limit=0)
    check_records(tx, window, clocks.true_heartbeats(tx, now), zone, now, findings)
    return findings.result(days=0)


def check_records(
    tx: Transaction,
    window: Window | None,
    heartbeats: Heartbeats,
    zone: ZoneInfo,
    now: int,
    findings: Findings,
    record_filter: RecordFilter | None = None,
) -> None:
    """Add the problems of the records that reach into `window` and meet the filter.

    That a retired source is silent is no problem.
    """
    retired_sources = retired.sources(tx, now)
    findings.add(
        Found(
            kind=problem.kind,
            day=None if problem.at is None else day_of(problem.at, zone),
            message=problem.message,
            source=stored.source,
            allocation_id=stored.id,
        )
        for stored in scans.suspects(tx, window, record_filter, now)
        for problem in problems_of(stored.source, stored.record, heartbeats, now)
        if not (problem.kind is SILENT and stored.source in retired_sources)
    )


def _mismatches(
    tx: Transaction, days: list[date], recounted_days: Iterator[RecountedDay]
) -> Iterator[Found]:
    """Where the stored rows of these days, or the sums that are made of them, are wrong."""
    sums_check = SumsCheck(tx)
    for stored, recounted in zip(daily.stored(tx, days), recounted_days, strict=True):
        in_tables = compare.mismatches(stored, recounted.rows)
        yield from in_tables
        if in_tables or not stored.state.rolled_up_at:
            sums_check.skip_day(stored.day)
        else:
            yield from sums_check.check_day(stored.day, recounted.wait_sums)
    yield from sums_check.check_periods()
