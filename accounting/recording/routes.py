"""The ways in which a call reaches the database while its caller waits.

The third route, for callers that must not wait, is `spool.route.SpooledRoute`.
"""

from abc import ABC, abstractmethod
from functools import partial

from accounting.errors import RetryTransactionError
from accounting.model.calls import Call
from accounting.model.times import Clock, read_clock
from accounting.recording import delivery
from accounting.recording.shortcut import ORDINARY, Shortcut
from accounting.results import Backlog
from accounting.store import erasures
from accounting.store.engine import host_transaction
from accounting.store.engine.database import Database, Transaction
from accounting.store.engine.deadline import Deadline


class Route(ABC):
    """Takes a recorder's calls to the database. Unless it has a spool, none is ever waiting."""

    @abstractmethod
    def send(self, call: Call) -> None:
        """Return once the call is safe, or raise `LedgerError`."""

    def flush(self, seconds: float) -> bool:
        """Wait for the calls so far to reach the database. Return whether they did in time."""
        return True

    def backlog(self) -> Backlog:
        """The calls that have not reached the database yet."""
        return Backlog(events=0, oldest=None, rejected=0, error=None)


class CollectingRoute(Route):
    """Keeps the calls that it is given, for its owner to take and deliver."""

    def __init__(self) -> None:
        self._calls: list[Call] = []

    def send(self, call: Call) -> None:
        self._calls.append(call)

    def take(self) -> list[Call]:
        """The calls since this was last called."""
        calls, self._calls = self._calls, []
        return calls


class DirectRoute(Route):
    """Commits each call in a transaction of its own, within `seconds`."""

    def __init__(self, database: Database, clock: Clock, seconds: float) -> None:
        self._database = database
        self._clock = clock
        self._seconds = seconds
        self._shortcut = Shortcut(database)

    def send(self, call: Call) -> None:
        within = Deadline(self._seconds)
        if call.kind in ORDINARY and self._shortcut.store(call, within):
            return
        apply = partial(delivery.apply, [call], read_clock(self._clock))
        self._shortcut.pseudonyms = self._database.write(apply, within, reconnect=True)


class BoundRoute(Route):
    """Writes each call in the host's transaction."""

    def __init__(self, database: Database, host: host_transaction.HostConnection) -> None:
        self._database = database
        self._host = host_transaction.checked_host(host)

    def send(self, call: Call) -> None:
        def apply(tx: Transaction) -> None:
            pseudonyms = erasures.pseudonyms_for_host(self._database, tx)
            delivery.apply_with(pseudonyms, [call], call.made, tx)

        try:
            host_transaction.write(self._database, self._host, apply)
        except RetryTransactionError:
            # The host's snapshot may be too old to show that this is only a repeat.
            if not self._database.read(partial(delivery.is_on_record, call)):
                raise
