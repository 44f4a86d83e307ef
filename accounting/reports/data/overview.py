"""All the figures of a report, from one snapshot, as plain values for its page."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from accounting.audit.findings import Findings
from accounting.audit.verify import check_records
from accounting.billing.bill import bill
from accounting.billing.rates import Rates
from accounting.model.money import added
from accounting.model.times import HOUR, SECOND
from accounting.pipeline import Pipeline
from accounting.queries.aliased import notes_on_left_out
from accounting.queries.breakdown import Breakdown, ReportRange, report_range
from accounting.queries.feeds import notes_on_stopped
from accounting.queries.now import snapshot
from accounting.queries.scope import Scope
from accounting.queries.usage import usage
from accounting.queries.waits import waits
from accounting.reports.data.measures import Measures
from accounting.reports.data.pivot import Pivot
from accounting.reports.data.series import Series
from accounting.reports.data.tree import task_tree
from accounting.results import Verification
from accounting.store.engine.database import Transaction

# The upper edges of the histograms' bins. One more bin takes all that is longer.
_BIN_EDGES = {
    "1 s": SECOND,
    "10 s": 10 * SECOND,
    "30 s": 30 * SECOND,
    **{f"{minutes} min": minutes * 60 * SECOND for minutes in (1, 5, 15)},
    **{f"{hours} h": hours * HOUR for hours in (1, 4, 12)},
    **{f"{days} d": days * 24 * HOUR for days in (1, 3, 7)},
}
_USERS_SHOWN = 30
_RESOURCES_SHOWN = 50
_FINDINGS_OF_A_KIND = 5


@dataclass
class _HeldAndAsked:
    """How much of one resource someone holds and asks for."""

    running: float = 0.0
    pending: float = 0.0
    silent: float = 0.0

    @property
    def total(self) -> float:
        return self.running + self.pending + self.silent

    def add(self, running: float, pending: float, silent: float) -> None:
        self.running += running
        self.pending += pending
        self.silent += silent


def overview(scope: Scope, rates: Rates | None, now: int, tx: Transaction) -> dict[str, Any]:
    """The data of a report's page. Times in it are milliseconds, as JavaScript counts them."""
    subject = report_range(scope, now, tx)
    calendar, breakdown = subject.calendar, subject.breakdown
    scope = calendar.scope

    used = usage(scope, None, None, now, tx)
    waited = waits(scope, None, now, tx)
    notes, cost = list(used.notes), None
    if rates:
        billed = bill(scope, None, None, rates, now, tx)
        notes += billed.notes
        costs = (total.cost for total in billed.totals if total.cost)
        cost = f"{added(costs):,.2f}"

    withheld = _notes_about_others(subject, is_empty=not used)
    notes = [note for note in notes if note not in withheld]

    measures = Measures(used.totals, calendar.policy.aliases)
    pivot = Pivot(subject, measures)
    with Pipeline() as pipeline:
        folding = pipeline.submit(pivot.tables)  # It needs no database, and the tree does.
        tree = task_tree(subject.tasks(), measures)
        pivot_tables = folding.result()
    audit = _audit(subject)
    moment = _moment(subject)
    return {
        "first": calendar.first,
        "last": calendar.last,
        "zone": calendar.zone.key,
        "asOf": now // 1000,
        "filters": _described_filters(subject.attribution.scope),
        "notes": list(dict.fromkeys(notes + measures.notes)),
        "totals": used.totals,
        "waits": next(iter(waited.totals), None),
        "cost": cost,
        "resources": measures.names,
        **pivot_tables,
        **tree,
        **Series(subject, measures, pivot).tables(),
        "lengths": _histograms(breakdown),
        "moment": moment // 1000,
        "now": _demand_tables(scope, moment, now, tx),
        "findingCounts": audit.counts,
        "findings": audit.findings,
    }


def _notes_about_others(subject: ReportRange, is_empty: bool) -> set[str]:
    """The notes of `usage` that name a source or an owner which the filters leave out.

    An empty report keeps those on aliases, which may be why it is empty.
    """
    calendar = subject.calendar
    if not calendar.scope.is_filtered:
        return set()
    notes = set()
    for source, note in notes_on_stopped(calendar).items():
        if not subject.record_filter.has_source(source):
            notes.add(note)
    if not is_empty:
        notes.update(notes_on_left_out(calendar.scope.filters, calendar.policy.aliases))
    return notes


def _audit(subject: ReportRange) -> Verification:
    """What looks wrong in the report's own records."""
    calendar = subject.calendar
    findings = Findings(_FINDINGS_OF_A_KIND)
    window = calendar.span(calendar.first, calendar.last)
    heartbeats, zone, now = calendar.heartbeats, calendar.zone, calendar.now
    check_records(calendar.tx, window, heartbeats, zone, now, findings, subject.record_filter)
    return findings.result(0)


def _moment(subject: ReportRange) -> int:
    """The instant whose demand is shown: now, or in a past range, its last instant with data."""
    calendar = subject.calendar
    if calendar.last >= calendar.today:
        return calendar.now
    window = calendar.span(calendar.first, calendar.last)
    return min(window.end - 1, max(subject.data_end, window.start))


def _described_filters(scope: Scope) -> list[str]:
    owners = [f"{field} {', '.join(names)}" for field, names in scope.filters.items()]
    labels = [f"label {label.key}={', '.join(sorted(label.values))}" for label in scope.labels]
    units = [f"unit {', '.join(scope.units)}"] if scope.units else []
    return units + owners + labels


def _histograms(breakdown: Breakdown) -> dict[str, Any]:
    """How many waits, holds and whole lives fall in each bin."""
    of_waits, of_holds, of_lives = ([0] * (len(_BIN_EDGES) + 1) for _ in range(3))
    for bins in breakdown.lengths(list(_BIN_EDGES.values())):
        for counts, place in ((of_waits, bins.wait), (of_holds, bins.hold), (of_lives, bins.life)):
            if place is not None:
                counts[place] += bins.number
    return {"edges": list(_BIN_EDGES), "counts": [of_waits, of_holds, of_lives]}


def _demand_tables(scope: Scope, at: int, now: int, tx: Transaction) -> dict[str, Any]:
    """For each resource, a table of what its users held and asked for at one instant."""
    by_resource: defaultdict[str, defaultdict[str | None, _HeldAndAsked]]
    by_resource = defaultdict(lambda: defaultdict(_HeldAndAsked))
    for row in snapshot(scope, [], at, slice(0), now, tx).users:
        if row.running or row.pending or row.silent:
            by_resource[row.resource][row.username].add(row.running, row.pending, row.silent)
    shown = list(by_resource)[:_RESOURCES_SHOWN]
    return {resource: _demand_table(by_resource[resource]) for resource in shown}


def _demand_table(by_user: dict[str | None, _HeldAndAsked]) -> list[list[Any]]:
    """Rows of user, running, pending and silent. The smallest are one row, with no user."""
    ranked = sorted(by_user, key=lambda user: -by_user[user].total)
    rows = {user: by_user[user] for user in ranked[:_USERS_SHOWN]}
    for user in ranked[_USERS_SHOWN:]:
        demand = by_user[user]
        rows.setdefault(None, _HeldAndAsked()).add(demand.running, demand.pending, demand.silent)
    return [[user, demand.running, demand.pending, demand.silent] for user, demand in rows.items()]
