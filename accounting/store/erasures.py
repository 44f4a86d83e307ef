"""The stored erasures, which every writer reads in order to keep the erased names out.

On PostgreSQL, reading them takes a shared lock on their table, which `erase` takes alone. So a
writer either commits before an erasure, which then rewrites its rows, or else sees that erasure.
"""

from functools import partial

import msgspec
from sqlalchemy import Connection, exists, select
from sqlalchemy.exc import DBAPIError

from accounting.model.pseudonyms import NO_PSEUDONYMS, Erasure, Pseudonyms, Reach
from accounting.store import roles
from accounting.store.engine import dialects, failures, versions
from accounting.store.engine.database import Database
from accounting.store.schema import erasures, journal, records

_LOCK_SECONDS = 2

# By the pseudonym of a ledger's last erasure, which is random, and so stands for all of them.
_known: dict[str, Pseudonyms] = {}
_MAX_KNOWN = 8


def pseudonyms(connection: Connection) -> Pseudonyms:
    """The ledger's erasures. Read them in the transaction that writes what they are applied to."""
    last = connection.exec_driver_sql(_last_pseudonym(connection)).scalar()
    return _ending_with(connection, last)


def readable_pseudonyms(connection: Connection) -> Pseudonyms:
    """As `pseudonyms`, but none for a role that may not read them, and so can store nothing."""
    return pseudonyms(connection) if roles.may_read_erasures(connection) else NO_PSEUDONYMS


def are_hidden(connection: Connection) -> bool:
    """Whether names have been erased, and the role that is connected cannot tell which."""
    if roles.may_read_erasures(connection):
        return False
    return bool(connection.scalar(select(exists().where(journal.c.action == "erase"))))


def pseudonyms_for_host(database: Database, connection: Connection) -> Pseudonyms:
    """As `pseudonyms`, in a host's transaction, whose snapshot may be older than an erasure."""
    if not dialects.is_postgresql(connection):
        return pseudonyms(connection)  # SQLite lets no such transaction write.
    query = (
        f"SELECT ({_last_pseudonym(connection)}), {versions.MAY_BE_REPLACED} "
        f"FROM {versions.table_name(database.schema)}"
    )
    last, may_be_outdated = connection.exec_driver_sql(query).one()
    if may_be_outdated:
        return database.read(pseudonyms)
    return _ending_with(connection, last)


def shut_out_writers(connection: Connection) -> bool:
    """Have the records and the erasures to ourselves. Return false if others hold on to them.

    Writers queue up behind a request for the lock, so it is given up after a short while.
    """
    if not dialects.is_postgresql(connection):
        return True  # A SQLite writer is alone already.
    table = partial(dialects.qualified, connection)
    try:
        with connection.begin_nested():
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
            connection.exec_driver_sql(f"LOCK {table(erasures)} IN ACCESS EXCLUSIVE MODE")
            connection.exec_driver_sql(f"LOCK {table(records)} IN EXCLUSIVE MODE")
            connection.exec_driver_sql("SET LOCAL lock_timeout = DEFAULT")
    except DBAPIError as error:
        if failures.sqlstate(error) != failures.LOCK_TIMEOUT:
            raise
        return False
    return True


def outdate_snapshots(database: Database, connection: Connection) -> None:
    """Write the version's row anew, by which `pseudonyms_for_host` tells an older snapshot."""
    table = versions.table_name(database.schema)
    connection.exec_driver_sql(f"UPDATE {table} SET version_num = version_num")


def add(connection: Connection, erasure: Erasure) -> None:
    reach = msgspec.json.encode(erasure.reach, order="deterministic").decode()
    values = {**erasure._asdict(), "reach": reach, "under_way": False}
    connection.execute(erasures.insert().values(values))


def set_under_way(connection: Connection, erasure: Erasure, under_way: bool) -> None:
    """Let this transaction change the names in the books, or take that leave back."""
    is_this_one = erasures.c.number == erasure.number
    connection.execute(erasures.update().where(is_this_one).values(under_way=under_way))


def _last_pseudonym(connection: Connection) -> str:
    """The query for it. Each transaction of a recorder runs this, and text is quicker to run."""
    table = dialects.qualified(connection, erasures)
    return f"SELECT pseudonym FROM {table} ORDER BY number DESC LIMIT 1"


def _ending_with(connection: Connection, last_pseudonym: str | None) -> Pseudonyms:
    if last_pseudonym is None:
        return NO_PSEUDONYMS
    found = _known.get(last_pseudonym)
    if found is None:
        if len(_known) >= _MAX_KNOWN:
            _known.clear()
        found = _known[last_pseudonym] = Pseudonyms(_all_erasures(connection))
    return found


def _all_erasures(connection: Connection) -> list[Erasure]:
    return [
        Erasure(
            number=row.number,
            pseudonym=row.pseudonym,
            salt=row.salt,
            digest=row.digest,
            reach=msgspec.json.decode(row.reach, type=Reach),
        )
        for row in connection.execute(select(erasures).order_by(erasures.c.number))
    ]
