"""All the figures of a report, as plain values, from one snapshot."""

from datetime import date
from typing import Any

from accounting.audit.findings import Findings
from accounting.audit.verify import check_records
from accounting.billing.rates import Rates, added
from accounting.model.days import FIRST_DAY, day_of
from accounting.model.times import HOUR, SECOND, latest
from accounting.overlap import Overlap
from accounting.queries.calendar import Calendar
from accounting.queries.now import snapshot
from accounting.queries.scope import Scope
from accounting.queries.usage import usage
from accounting.queries.waits import waits
from accounting.reports.data.measures import Measures
from accounting.reports.data.pivot import Pivot
from accounting.reports.data.series import Series
from accounting.reports.data.tree import task_tree
from accounting.store.breakdown import Overview
from accounting.store.engine.database import Transaction
from accounting.store.records.record_filter import RecordFilter

_BINS = {
    "1 s": 1,
    "10 s": 10,
    "30 s": 30,
    "1 min": 60,
    "5 min": 300,
    "15 min": 900,
    **{f"{n} h": n * HOUR // SECOND for n in (1, 4, 12)},
    **{f"{n} d": n * 24 * HOUR // SECOND for n in (1, 3, 7)},
}
_USERS_SHOWN = 30
_FINDINGS_OF_A_KIND = 5


def overview(scope: Scope, rates: Rates | None, now: int, tx: Transaction) -> dict[str, Any]:
    calendar = Calendar(tx, scope, now)
    first, last = calendar.first, calendar.last
    chosen = RecordFilter(tx, scope.filters, scope.labels, calendar.heartbeats, now)
    # An open wait is in no usage, but it is in a report.
    until = latest(calendar.last_instant, chosen.last_open_time()) or now
    if not (scope.last or scope.recent):
        own_end = chosen.last_time() if chosen.filters else None
        last = max(first, day_of(min(own_end or now, until, now), calendar.zone))
    if not (scope.first or scope.recent):
        year, month = divmod(last.year * 12 + last.month - 12, 12)
        first = max(first, date(year, month + 1, 1), FIRST_DAY)
    scope = scope._replace(first=first, last=last, recent=None)
    calendar = Calendar(tx, scope, now)
    span = calendar.span(first, last)
    sums = Overview(chosen, *span)

    used, waited = usage(scope, None, None, None, now, tx), waits(scope, None, now, tx)
    bill = usage(scope, None, None, rates, now, tx) if rates else None
    measures = Measures(calendar, used.totals)
    cube = Pivot(calendar, sums, measures)
    with Overlap[dict[str, Any]](threaded=True) as folding:
        folding.start(cube.tables)  # It needs no database.
        tree = task_tree(sums.tasks(), measures, span[1])
        pivot = folding.wait() or {}
    findings = Findings(_FINDINGS_OF_A_KIND)
    check_records(tx, span, calendar.heartbeats, calendar.zone, now, findings, chosen)
    audit = findings.result(0)
    last_sign = max(until, span[0])
    moment = now if last >= calendar.today else min(span[1] - 1, last_sign)
    return {
        "first": first,
        "last": last,
        "zone": calendar.zone.key,
        "asOf": now // 1000,
        "filters": [f"{name} {', '.join(own)}" for name, own in scope.filters.items()]
        + [f"label {key}={', '.join(sorted(own))}" for key, own in scope.labels],
        "notes": list(
            dict.fromkeys((*used.notes, *(bill.notes if bill is not None else ()), *measures.notes))
        ),
        "totals": used.totals,
        "waits": waited.totals[0] if waited.totals else None,
        "cost": None if bill is None else f"{added(total.cost for total in bill.totals):,}",
        "resources": measures.names,
        **pivot,
        **tree,
        **Series(calendar, sums, measures, cube, until).tables(),
        "lengths": _lengths(sums),
        "moment": moment // 1000,
        "now": _demand(scope, moment, now, tx),
        "findingCounts": audit.counts,
        "findings": audit.findings,
    }


def _lengths(sums: Overview) -> dict[str, Any]:
    counts = [[0] * (len(_BINS) + 1) for _ in range(3)]
    for *bins, number in sums.lengths([it * SECOND for it in _BINS.values()]):
        for own, place in zip(counts, bins, strict=True):
            if place is not None:
                own[place] += number
    return {"edges": list(_BINS), "counts": counts}


def _demand(scope: Scope, at: int, now: int, tx: Transaction) -> dict[str, Any]:
    """By resource: each user's running, pending and silent amounts. The smallest are one row."""
    found: dict[str, dict[str | None, list[float]]] = {}
    for it in snapshot(scope, [], at, slice(0), now, tx).users:
        amounts = it.running, it.pending, it.silent
        if any(amounts):
            own = found.setdefault(it.resource, {}).setdefault(it.username, [0.0] * 3)
            own[:] = map(sum, zip(own, amounts, strict=True))
    tables = {}
    for name, users in list(found.items())[:50]:
        rows: list[list[Any]] = sorted(
            ([user, *own] for user, own in users.items()), key=lambda it: -sum(it[1:])
        )
        tables[name] = rows[:_USERS_SHOWN]
        if rest := [it[1:] for it in rows[_USERS_SHOWN:]]:
            tables[name].append([None, *map(sum, zip(*rest, strict=True))])
    return tables
