"""Committing a batch of calls that have waited, and finding any that the database refuses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from accounting.errors import LedgerError, RefusedError
from accounting.model.calls import Call
from accounting.model.times import Clock, read_clock
from accounting.recording import delivery, grouping
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline

Item = TypeVar("Item")  # What is stored or refused as a whole: a call, or a line of input.

# No caller waits for a batch, so a transaction gets this long even if the caller's limit is less.
_MIN_TRANSACTION_SECONDS = 10.0


class Refused(NamedTuple, Generic[Item]):
    """An item that the database will never take."""

    item: Item
    reason: str


class Committer(Generic[Item]):
    """Commits batches for one background thread. Any other thread may stop it."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        seconds: float,
        calls_of: Callable[[Item], Sequence[Call]],
    ) -> None:
        self._database = database
        self._clock = clock
        self._seconds = max(seconds, _MIN_TRANSACTION_SECONDS)
        self._calls_of = calls_of
        self._stopped = False
        self._deadline = Deadline(0)  # Of the latest transaction, so that `stop` can end it.

    def commit(self, items: list[Item]) -> list[Refused[Item]]:
        """Commit the items' calls. If the database refuses, halve them to find those at fault.

        Any other failure is raised, and the whole batch may then be tried again.
        """
        calls = [call for item in items for call in self._calls_of(item)]
        try:
            for group in grouping.transactions(calls):
                self._commit_transaction(group)
        except (RefusedError, ValueError, TypeError, LookupError) as error:
            if len(items) == 1:
                [item] = items
                return [Refused(item, str(error) or repr(error))]
            half = len(items) // 2
            return self.commit(items[:half]) + self.commit(items[half:])
        return []

    def stop(self) -> None:
        """End the transaction that is under way, and begin no other."""
        self._stopped = True
        self._deadline.expire()

    def _commit_transaction(self, calls: list[Call]) -> None:
        self._deadline = Deadline(self._seconds)
        if self._stopped:  # Checked second, or `stop` might expire only the previous deadline.
            raise LedgerError("recording has stopped.")
        now = read_clock(self._clock)
        self._database.write(partial(delivery.apply, calls, now), self._deadline)
