"""The current budgets as Prometheus gauges."""

from collections.abc import Iterable
from typing import NamedTuple

from accounting.billing.books import Books
from accounting.billing.budgets.listing import current
from accounting.billing.budgets.status import statuses
from accounting.model.policy import Policy
from accounting.model.times import SECOND
from accounting.queries.metrics import Gauge, Sample, gauges
from accounting.results.budgets import BudgetStatus
from accounting.store.billing import policy
from accounting.store.engine.database import Transaction

KEPT_SECONDS = 300  # How long a collector gives the same count of the budgets.

# Each is named after a field of `BudgetStatus`. So are the labels.
_HELP = {
    "granted": "What a current budget grants: money, or with a resource, its hours.",
    "used": "How much of a current budget is used, running jobs included.",
}
_LABELS = ("unit", "project", "username", "resource", "currency", "first_day", "last_day")


class _Kept(NamedTuple):
    """The gauges of one count, when that was made, and by which policy."""

    gauges: list[Gauge]
    time: int
    policy: Policy


class AllGauges:
    """Reads the gauges of the ledger's state, followed by those of its budgets if it has any.

    Counting the budgets takes far longer than the rest. So a count is used again, until it is
    `KEPT_SECONDS` old or a new policy is loaded.
    """

    def __init__(self) -> None:
        self._kept: _Kept | None = None

    def read(self, now: int, tx: Transaction) -> list[Gauge]:
        return [*gauges(now, tx), *self._of_budgets(now, tx)]

    def _of_budgets(self, now: int, tx: Transaction) -> list[Gauge]:
        in_force, kept = policy.read(tx), self._kept
        if not in_force.budgets:
            return []
        if kept and kept.policy == in_force and 0 <= now - kept.time < KEPT_SECONDS * SECOND:
            return kept.gauges
        books = Books(tx, now)
        counted = budget_gauges(statuses(books, current(in_force, books.today), forecast=False))
        self._kept = _Kept(counted, now, in_force)
        return counted


def budget_gauges(budgets: Iterable[BudgetStatus] = ()) -> list[Gauge]:
    """The gauges of these budgets. With none, they have only their names."""
    # The series are distinct, since no two budgets may have the same payer, resource and days.
    by_labels = {
        tuple(str(getattr(status, label) or "") for label in _LABELS): status for status in budgets
    }
    return [
        Gauge(
            name=f"accounting_budget_{field}",
            help=help_text,
            label_names=_LABELS,
            samples=[
                Sample(labels, float(getattr(status, field)))
                for labels, status in by_labels.items()
            ],
        )
        for field, help_text in _HELP.items()
    ]
