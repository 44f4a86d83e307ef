"""`Answers`, the only way from the server's routes to what the ledger holds.

Each question gets its viewer here, so no route can forget to. `queries/visibility.py` decides what
a viewer sees.
"""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any, TypeVar

from accounting.access.profile import Profile, profile
from accounting.billing.bill import bill
from accounting.billing.budgets import listing
from accounting.billing.budgets.gauges import AllGauges
from accounting.billing.budgets.payers import Payer
from accounting.billing.explaining import explain
from accounting.billing.rates import Rates
from accounting.billing.statements.tree import statement
from accounting.billing.visible_bills import VisibleBills
from accounting.billing.waste import priced_efficiency
from accounting.errors import ForbiddenError, NotFoundError
from accounting.model.months import Month
from accounting.model.organisation import Organisation
from accounting.model.times import Clock, read_clock
from accounting.queries import metrics
from accounting.queries.aliased import resolved_name
from accounting.queries.efficiency import efficiency
from accounting.queries.now import ALL_LISTED, Listed, snapshot
from accounting.queries.scope import CYCLES, EVERYTHING, PERIODS, PLACE_FIELDS, Scope
from accounting.queries.search import Matches, search
from accounting.queries.selection import EfficiencyQuestion
from accounting.queries.show import show
from accounting.queries.timeline import TimelineData, timeline_data
from accounting.queries.units import checked_path
from accounting.queries.usage import usage
from accounting.queries.visibility import visibility_of
from accounting.queries.waits import waits
from accounting.reports.data.charts import charts
from accounting.reports.data.efficiency import efficiency_tables, page_question
from accounting.results import (
    Attempt,
    BudgetStatus,
    ChargeExplanation,
    Diagnosis,
    EfficiencyRows,
    Rows,
    Snapshot,
    Statement,
    Usage,
    Waits,
)
from accounting.store import daily
from accounting.store.billing import policy
from accounting.store.engine.database import Database, Transaction
from accounting.why.wait import why

T = TypeVar("T")

_GROUPINGS_OF_TOTALS = frozenset((*PLACE_FIELDS, *PERIODS, *CYCLES, "size"))


class Answers:
    """The ledger as one person may see it. With no `viewer`, that is an administrator.

    With `open_queue`, everyone's jobs are shown in `now`, `show`, `why`, `search` and `timeline`.
    Sums of usage and money stay private. With `everyone`, a question is about the totals of whole
    pools, which anyone may see.
    """

    def __init__(
        self, database: Database, clock: Clock, viewer: str | None, *, open_queue: bool
    ) -> None:
        self._database, self._clock = database, clock
        self._viewer = viewer
        self._viewer_of_jobs = None if open_queue else viewer

    def profile(self) -> Profile:
        return self._ask(partial(profile, self._viewer))

    def timezone(self) -> str:
        return self._database.read(daily.settings).timezone

    def usage(
        self,
        scope: Scope,
        resources: list[str] | None,
        top: int | None = None,
        *,
        rates: Rates | None = None,
        everyone: bool = False,
    ) -> Rows[Usage]:
        def query(scope: Scope, now: int, tx: Transaction) -> Rows[Usage]:
            if rates is None:
                return usage(scope, resources, top, now, tx)
            return bill(scope, resources, top, rates, now, tx)

        return self._ask_about_sums(query, scope, everyone)

    def efficiency(
        self, question: EfficiencyQuestion, *, rates: Rates | None = None, everyone: bool = False
    ) -> EfficiencyRows:
        """Everyone's totals come with no jobs, and with no cost by the ledger's own rates.

        Those may give one project a price of its own.
        """
        is_about_others = everyone and self._viewer is not None
        if is_about_others:
            question = question._replace(jobs=0)

        def query(scope: Scope, now: int, tx: Transaction) -> EfficiencyRows:
            if is_about_others and rates is None:
                return efficiency(question._replace(scope=scope), None, now, tx)
            return priced_efficiency(question._replace(scope=scope), rates, now, tx)

        return self._ask_about_sums(query, question.scope, everyone)

    def efficiency_tables(
        self, scope: Scope, *, rates: Rates | None, everyone: bool = False
    ) -> dict[str, Any] | None:
        """The data of a report's part on efficiency."""
        question = page_question(scope, by_pool=everyone)
        return efficiency_tables(self.efficiency(question, rates=rates, everyone=everyone))

    def waits(
        self,
        scope: Scope,
        top: int | None = None,
        *,
        from_eligible: bool = False,
        everyone: bool = False,
    ) -> Rows[Waits]:
        def query(scope: Scope, now: int, tx: Transaction) -> Rows[Waits]:
            return waits(scope, top, now, tx, from_eligible=from_eligible)

        return self._ask_about_sums(query, scope, everyone)

    def charts(self, scope: Scope, *, everyone: bool = False) -> dict[str, Any]:
        """The data of a report's charts."""
        return self._ask_about_sums(charts, scope, everyone)

    def now(
        self,
        scope: Scope,
        resources: list[str],
        at: int | None,
        page: slice,
        listed: Listed = ALL_LISTED,
    ) -> Snapshot:
        def query(scope: Scope, now: int, tx: Transaction) -> Snapshot:
            return snapshot(scope, resources, _past(at, now), page, now, tx, listed)

        return self._ask_about_jobs(query, scope)

    def search(self, scope: Scope, text: str | None, page: slice) -> Matches:
        return self._ask_about_jobs(
            lambda scope, now, tx: search(scope, text, page, now, tx), scope
        )

    def timeline(
        self, scope: Scope, since: int | None, until: int | None, last: int | None, task: str | None
    ) -> TimelineData:
        found = self._ask_about_jobs(
            lambda scope, now, tx: timeline_data(scope, since, until, last, task, now, tx), scope
        )
        return found._replace(notes_on_filters=())

    def show(self, id: str, source: str | None) -> tuple[Attempt, ...]:
        return self._ask(partial(show, id, source, viewer=self._viewer_of_jobs))

    def why(
        self, id: str, source: str | None, at: int | None, *, only_attempt: bool = False
    ) -> Diagnosis:
        diagnose = partial(why, viewer=self._viewer_of_jobs, only_attempt=only_attempt)
        return self._ask(lambda now, tx: diagnose(id, source, _past(at, now), now, tx))

    def budgets(
        self, wanted: Payer, through: date | None, *, only_current: bool
    ) -> tuple[BudgetStatus, ...]:
        def query(now: int, tx: Transaction) -> tuple[BudgetStatus, ...]:
            _check_allowed(_scope_of(self._viewer, unit=wanted.unit, username=wanted.username), tx)
            return listing.listed(wanted, through, only_current, now, tx, self._viewer)

        return self._ask(query)

    def statement(self, period: Month, unit: str | None) -> Statement:
        def query(now: int, tx: Transaction) -> Statement:
            if self._viewer is None:
                return statement(period, unit, now, tx)
            _check_allowed(_scope_of(self._viewer, unit=unit), tx)
            return VisibleBills(self._viewer, now, tx).statement(period, unit)

        return self._ask(query)

    def explain(self, period: Month, line: int) -> ChargeExplanation:
        """The allocations behind one line of a statement."""

        def query(now: int, tx: Transaction) -> ChargeExplanation:
            if self._viewer is None:
                return explain(period, line, now, tx)
            return VisibleBills(self._viewer, now, tx).explain(period, line)

        return self._ask(query)

    def metrics(self, all_gauges: AllGauges) -> str:
        """The gauges of the pools and sources. Only an administrator gets those of the budgets."""
        read = all_gauges.read if self._viewer is None else metrics.gauges
        return metrics.as_text(self._ask(read))

    def _ask_about_sums(
        self, query: Callable[[Scope, int, Transaction], T], scope: Scope, everyone: bool
    ) -> T:
        if not everyone or self._viewer is None:
            return self._ask_as(self._viewer, query, scope)
        if scope.selects_owners or scope.by - _GROUPINGS_OF_TOTALS:
            raise ForbiddenError(
                "everyone's totals can be filtered and grouped only by source, pool and time."
            )
        return self._ask_as(None, query, scope)

    def _ask_about_jobs(self, query: Callable[[Scope, int, Transaction], T], scope: Scope) -> T:
        return self._ask_as(self._viewer_of_jobs, query, scope)

    def _ask_as(
        self, viewer: str | None, query: Callable[[Scope, int, Transaction], T], scope: Scope
    ) -> T:
        scope = scope._replace(viewer=viewer)

        def checked_query(now: int, tx: Transaction) -> T:
            _check_allowed(scope, tx)
            return query(scope, now, tx)

        return self._ask(checked_query)

    def _ask(self, query: Callable[[int, Transaction], T]) -> T:
        return self._database.read(lambda tx: query(read_clock(self._clock), tx))


def _check_allowed(scope: Scope, tx: Transaction) -> None:
    """Refuse a filter that can only match others, so that its empty answer is not read as zero.

    The refusal is the same whether the name exists or not, and does not repeat it.
    """
    if scope.viewer is None or not (scope.units or "username" in scope.filters):
        return
    in_force = policy.read(tx)
    visibility = visibility_of(scope.viewer, in_force)
    if not all(_lies_under(visibility.units, unit, in_force.organisation) for unit in scope.units):
        raise ForbiddenError("you may ask only about the units that you manage.")
    if visibility.units:
        return
    for username in scope.filters.get("username", ()):
        if resolved_name("username", username, in_force.aliases) != visibility.username:
            raise ForbiddenError("you may ask only about your own records.")


def _lies_under(managed: tuple[str, ...], written: str, organisation: Organisation) -> bool:
    """Whether a unit's name or path is right, and may lie under a managed unit on some day."""
    try:
        *_above, unit = checked_path(written, organisation)
    except NotFoundError:  # Its message suggests other units.
        return False
    return unit in organisation.units_ever_under(managed)


def _scope_of(viewer: str | None, *, unit: str | None, username: str | None = None) -> Scope:
    """A viewer's question about a unit and a user, either of which may be left open."""
    filters = {"username": [username]} if username else {}
    units = (unit,) if unit else ()
    return EVERYTHING._replace(filters=filters, units=units, viewer=viewer)


def _past(at: int | None, now: int) -> int | None:
    if at is not None and at > now:
        raise ValueError("that moment is in the future")
    return at
