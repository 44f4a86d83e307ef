"""One count of all current budgets, kept so that those of a job are found without the database."""

from collections import defaultdict
from collections.abc import Collection

from accounting.billing.books import Books
from accounting.billing.budgets.listing import current
from accounting.billing.budgets.payers import Payer, payer_on, payers_for
from accounting.billing.budgets.status import statuses
from accounting.model.amounts import parent_resource
from accounting.model.counting import SLOTS
from accounting.model.times import to_datetime
from accounting.results.budgets import BudgetCheck, BudgetStatus
from accounting.store import erasures
from accounting.store.engine.database import Transaction


class Standings:
    """How the current budgets stood at `time`. It never changes, so any thread may ask."""

    def __init__(self, now: int, tx: Transaction) -> None:
        books = Books(tx, now)
        self.time = now
        self._day, self._policy = books.today, books.policy
        # A job does not name these among its resources, yet may well use them.
        self._derived = {
            SLOTS,
            *(rate.resource for rate in books.pricer.tariff.rates if rate.weights),
        }
        # Each has its number in the file, which gives their order.
        self._of_payer: defaultdict[Payer, dict[int, BudgetStatus]] = defaultdict(dict)
        budgets = current(self._policy, self._day)
        counted = zip(budgets, statuses(books, budgets), strict=True)
        for number, (budget, status) in enumerate(counted):
            self._of_payer[payer_on(budget, self._policy.aliases, self._day)][number] = status
        # These are read last, since an erasure has to wait for each transaction that has read them.
        self._pseudonyms = erasures.readable_pseudonyms(tx)

    def check(
        self, project: str, username: str, source: str, resources: Collection[str] | None
    ) -> BudgetCheck:
        """Check a job, which has these names as it is recorded. An empty name is none."""
        aliases = self._policy.aliases
        project = aliases.name("project", self._pseudonyms.apply(project), source, self._day)
        username = aliases.name("username", self._pseudonyms.username(username), source, self._day)
        units = self._policy.organisation.path_of(project, self._day)
        found: dict[int, BudgetStatus] = {}
        for payer in payers_for(units, project, username):
            found |= self._of_payer.get(payer, {})
        budgets = [found[number] for number in sorted(found)]
        if resources is not None:
            held = self._held(resources)
            budgets = [
                status
                for status in budgets
                if status.resource is None or aliases.resource(status.resource) in held
            ]
        used_up = next((status for status in budgets if status.is_used_up), None)
        return BudgetCheck(
            allowed=used_up is None,
            reason=_refusal(used_up) if used_up else None,
            budgets=tuple(budgets),
            counted_at=to_datetime(self.time),
        )

    def _held(self, resources: Collection[str]) -> set[str]:
        """All whose hours a job with these resources may use."""
        named = {self._policy.aliases.resource(resource) for resource in resources}
        return self._derived | named | set(map(parent_resource, named))


def payer_in_words(status: BudgetStatus) -> str:
    """Whose a budget is, such as "project phys, user ada"."""
    names = {"unit": status.unit, "project": status.project, "user": status.username}
    return ", ".join(f"{noun} {name}" for noun, name in names.items() if name)


def measure_in_words(status: BudgetStatus) -> str:
    """What a budget is counted in, such as "gpu-hours" or "EUR"."""
    if status.resource:
        return f"{status.resource}-hours"
    return status.currency or "money"


def _refusal(status: BudgetStatus) -> str:
    return (
        f"The budget of {payer_in_words(status)} is used up: "
        f"{status.used:,f} of {status.granted:,f} {measure_in_words(status)}."
    )
