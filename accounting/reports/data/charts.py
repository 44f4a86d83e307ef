"""The data of the charts, for a report and for the live page."""

from collections import defaultdict
from dataclasses import astuple, dataclass
from typing import Any

from accounting.model.times import HOUR, SECOND
from accounting.queries.breakdown import Breakdown, ReportRange, report_range
from accounting.queries.now import snapshot
from accounting.queries.scope import Scope
from accounting.queries.usage import usage
from accounting.reports.data.measures import Measures
from accounting.reports.data.series import Series
from accounting.results import Demand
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


@dataclass
class _HeldAndAsked:
    """How much of one resource someone holds and asks for."""

    running: float = 0.0
    pending: float = 0.0
    silent: float = 0.0
    blocked: float = 0.0

    @property
    def total(self) -> float:
        return self.running + self.pending + self.silent + self.blocked

    def add(self, other: "Demand | _HeldAndAsked") -> None:
        self.running += other.running
        self.pending += other.pending
        self.silent += other.silent
        self.blocked += other.blocked


def charts(scope: Scope, now: int, tx: Transaction) -> dict[str, Any]:
    """The data of the live page's charts. It names no user, project, label or allocation."""
    subject = report_range(scope, now, tx)
    used = usage(subject.calendar.scope, None, None, now, tx)
    measures = Measures(used.totals, subject.calendar.policy.aliases)
    return {
        "resources": measures.names,
        **Series(subject, measures).tables(with_holders=False),
        "lengths": _histograms(subject.breakdown),
    }


def chart_tables(subject: ReportRange, measures: Measures) -> dict[str, Any]:
    """The data of a saved report's charts.

    It cannot ask a server who held what, so it also has the largest users at each peak, and all
    users' demand at the end of its range.
    """
    calendar, moment = subject.calendar, _moment(subject)
    return {
        **Series(subject, measures).tables(with_holders=True),
        "lengths": _histograms(subject.breakdown),
        "moment": moment // 1000,
        "now": _demand_tables(calendar.scope, moment, calendar.now, calendar.tx),
    }


def _moment(subject: ReportRange) -> int:
    """The instant whose demand is shown: now, or in a past range, its last instant with data."""
    calendar = subject.calendar
    if calendar.last >= calendar.today:
        return calendar.now
    window = calendar.span(calendar.first, calendar.last)
    return min(window.end - 1, max(subject.data_end, window.start))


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
        if row.running or row.pending or row.silent or row.blocked:
            by_resource[row.resource][row.username].add(row)
    shown = list(by_resource)[:_RESOURCES_SHOWN]
    return {resource: _demand_table(by_resource[resource]) for resource in shown}


def _demand_table(by_user: dict[str | None, _HeldAndAsked]) -> list[list[Any]]:
    """Rows of user, running, pending, silent and blocked. The smallest are one, with no user."""
    ranked = sorted(by_user, key=lambda user: -by_user[user].total)
    rows = {user: by_user[user] for user in ranked[:_USERS_SHOWN]}
    for user in ranked[_USERS_SHOWN:]:
        rows.setdefault(None, _HeldAndAsked()).add(by_user[user])
    return [[user, *astuple(demand)] for user, demand in rows.items()]
