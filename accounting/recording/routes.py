"""The ways in which a call reaches the database while its caller waits."""

from abc import ABC, abstractmethod
from functools import partial

from accounting.errors import RetryTransactionError
from accounting.model.calls import Call
from accounting.model.times import Clock, read_clock
from accounting.recording import delivery
from accounting.recording.shortcut import ORDINARY, Shortcut
from accounting.results import Backlog
from accounting.store.engine import host_transaction
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline


class Route(ABC):
    @abstractmethod
    def send(self, call: Call) -> None:
        """Return once the call is safe, or raise `LedgerError`."""

    def flush(self, seconds: float) -> bool:
        return True

    def backlog(self) -> Backlog:
        return Backlog(events=0, oldest=None, rejected=0, error=None)


class Direct(Route):
    """Each call is a transaction of its own."""

    def __init__(self, database: Database, clock: Clock, seconds: float) -> None:
        self._database = database
        self._clock = clock
        self._seconds = seconds
        self._shortcut = Shortcut(database)

    def send(self, call: Call) -> None:
        within = Deadline(self._seconds)
        if call.kind not in ORDINARY or not self._shortcut.store(call, within):
            apply = partial(delivery.apply, [call], read_clock(self._clock))
            self._database.write(apply, within, redial=True)


class Bound(Route):
    """Each call joins the host's transaction."""

    def __init__(self, database: Database, host: host_transaction.Host) -> None:
        self._database = database
        self._host = host_transaction.checked_host(host)

    def send(self, call: Call) -> None:
        try:
            host_transaction.write(
                self._database, self._host, partial(delivery.apply, [call], call.made)
            )
        except RetryTransactionError:
            # The host's snapshot may be too old to show that this is only a repeat.
            if not self._database.read(partial(delivery.is_on_record, call)):
                raise
