"""Where calls go: to the ledger's database, or to a server in front of it.

All that differs between the two is chosen here. The modules for a server are imported on first
use, since most masters do not need an HTTP client.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol, TypeAlias

from accounting.errors import DatabaseUnavailableError, LedgerError
from accounting.model.calls import Call
from accounting.model.times import Clock
from accounting.recording.committer import Committer, Item, Refused
from accounting.recording.routes import DirectRoute, Route
from accounting.store.engine.database import Database
from accounting.store.engine.deadline import Deadline

if TYPE_CHECKING:
    from accounting.recording.remote.server import Server

Destination: TypeAlias = "Database | Server"


class Committing(Protocol[Item]):
    """What takes a background thread's batches to a destination. See `Committer`."""

    def commit(self, items: list[Item]) -> list[Refused[Item]]: ...

    def stop(self) -> None: ...


def direct_route(destination: Destination, clock: Clock, seconds: float) -> Route:
    """The route on which a call returns once it is committed, or fails within `seconds`."""
    if isinstance(destination, Database):
        return DirectRoute(destination, clock, seconds)
    from accounting.recording.remote.posting import PostingRoute

    return PostingRoute(destination, seconds)


def committer(
    destination: Destination,
    clock: Clock,
    seconds: float,
    calls_of: Callable[[Item], Sequence[Call]],
) -> Committing[Item]:
    """What commits the batches of a spool or a stream."""
    if isinstance(destination, Database):
        return Committer(destination, clock, seconds, calls_of)
    from accounting.recording.remote.posting import Poster

    return Poster(destination, seconds, calls_of)


def check_usable(destination: Destination, seconds: float) -> None:
    """Raise if recording would fail and waiting would not help, as with a wrong password."""
    with suppress(DatabaseUnavailableError):
        if isinstance(destination, Database):
            destination.write(lambda _tx: None, Deadline(seconds))
        else:
            destination.post([], Deadline(seconds))


def database_of(destination: Destination) -> Database:
    """The database, for work that a server does not do for a master."""
    if isinstance(destination, Database):
        return destination
    raise only_records(destination)


def only_records(server: "Server") -> LedgerError:
    """The error for anything that needs the database, where there is only a server."""
    return LedgerError(
        f"{server.name} is a server, through which a ledger only records events. For anything "
        "else, such as a query, a schema or a transaction of yours, give the database's URL or "
        f"path. The server answers questions at {server.name}/v1/."
    )
