"""`BudgetGuard`, which a master asks before each admission whether the budgets leave room."""

import weakref
from collections.abc import Iterable, Mapping
from typing import Self

from accounting.billing.budgets.recounter import Recounter
from accounting.model.text import checked_text, optional_text
from accounting.results.budgets import BudgetCheck


class BudgetGuard:
    """Answers from a count of the budgets that is at most `max_age` seconds old.

    Get one from `Ledger.budget_guard`, and keep it. Any thread may ask. A thread of its own
    recounts in good time, so that only the first check waits for the database.
    """

    def __init__(self, recounter: Recounter) -> None:
        self._recounter = recounter
        # The thread holds only the recounter, so a guard that is dropped takes it along.
        weakref.finalize(self, self._recounter.stop)

    def check(
        self,
        *,
        project: str | None = None,
        username: str | None = None,
        source: str = "default",
        resources: Mapping[str, object] | Iterable[str] | None = None,
    ) -> BudgetCheck:
        """Whether a job's budgets leave room: those of its project, its user and the units above.

        Give the names as the job is recorded. With `resources`, a budget of hours applies only if
        the job asks for its resource. If the last count is too old and a new one fails, this raises
        `DatabaseUnavailableError`, or another `LedgerError`.
        """
        project, username = optional_text(project, "project"), optional_text(username, "username")
        if project is None and username is None:
            raise ValueError("say whose job it is: give project=, username= or both")
        source = checked_text(source, "source")
        asked = None if resources is None else _resource_names(resources)
        return self._recounter.standings().check(project or "", username or "", source, asked)

    def close(self) -> None:
        """End the guard's thread. Closing the ledger does so too."""
        self._recounter.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _resource_names(resources: Mapping[str, object] | Iterable[str]) -> set[str]:
    """The resources that a job asks for any of, named as a recorder stores them."""
    if isinstance(resources, str):
        raise TypeError("resources must be a mapping or a list of names, not one str")
    if isinstance(resources, Mapping):
        resources = [name for name, amount in resources.items() if amount]
    return {checked_text(name, "a resource's name").strip().lower() for name in resources}
