"""All the figures of a report, from one snapshot, as plain values for its page."""

from collections.abc import Iterator
from typing import Any

from accounting.billing.bill import bill
from accounting.billing.rates import Rates
from accounting.billing.waste import priced_efficiency
from accounting.model.days import ONE_DAY
from accounting.model.money import added
from accounting.pipeline import Pipeline
from accounting.queries.aliased import notes_on_left_out
from accounting.queries.breakdown import ReportRange, report_range
from accounting.queries.calendar import Calendar
from accounting.queries.feeds import notes_on_stopped
from accounting.queries.scope import Scope
from accounting.queries.usage import usage
from accounting.queries.waits import waits
from accounting.reports.data.audit import audit_tables
from accounting.reports.data.charts import chart_tables
from accounting.reports.data.efficiency import efficiency_tables, page_question
from accounting.reports.data.measures import Measures
from accounting.reports.data.pivot import Pivot
from accounting.reports.data.tree import task_tree
from accounting.store.engine.database import Transaction


def overview(scope: Scope, rates: Rates | None, now: int, tx: Transaction) -> dict[str, Any]:
    """The data of a report's page. Times in it are milliseconds, as JavaScript counts them."""
    subject = report_range(scope, now, tx, price_changes=rates.cuts if rates else ())
    calendar = subject.calendar
    notes = list(_notes_on_expired(scope, calendar))
    scope = calendar.scope

    used = usage(scope, None, None, now, tx)
    waited = waits(scope, None, now, tx)
    notes += used.notes
    cost = None
    if rates:
        billed = bill(scope, None, None, rates, now, tx)
        notes += billed.notes
        costs = (total.cost for total in billed.totals if total.cost)
        cost = f"{added(costs):,.2f}"

    withheld = _notes_about_others(subject, is_empty=not used)
    notes = [note for note in notes if note not in withheld]

    measures = Measures(used.totals, calendar.policy.aliases, rates)
    pivot = Pivot(subject, measures)
    with Pipeline() as pipeline:
        folding = pipeline.submit(pivot.tables)  # It needs no database, and the tree does.
        tree = task_tree(subject.tasks(), measures)
        pivot_tables = folding.result()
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
        **chart_tables(subject, measures),
        **audit_tables(subject),
        "efficiency": efficiency_tables(priced_efficiency(page_question(scope), rates, now, tx)),
    }


def _notes_on_expired(asked: Scope, calendar: Calendar) -> Iterator[str]:
    """A sentence on why a report with no first day begins where it does, if that is the reason."""
    if not (asked.first or asked.lookback) and calendar.last_expired == calendar.first - ONE_DAY:
        yield f"This begins on {calendar.first}, since the earlier allocations have expired."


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


def _described_filters(scope: Scope) -> list[str]:
    owners = [f"{field} {', '.join(names)}" for field, names in scope.filters.items()]
    labels = [f"label {label.key}={', '.join(sorted(label.values))}" for label in scope.labels]
    units = [f"unit {', '.join(scope.units)}"] if scope.units else []
    return units + owners + labels
