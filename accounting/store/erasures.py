"""The stored erasures, which every writer reads in order to keep the erased names out.

On PostgreSQL, reading them takes a shared lock on their table, which `erase` takes alone. So a
writer either commits before an erasure, which then rewrites its rows, or else sees that erasure.
"""

import msgspec
from sqlalchemy import Connection, select

from accounting.model.pseudonyms import NO_PSEUDONYMS, Erasure, Pseudonyms, Reach
from accounting.store.engine import dialects
from accounting.store.schema import erasures

# By the pseudonym of a ledger's last erasure, which is random, and so stands for all of them.
_known: dict[str, Pseudonyms] = {}
_MAX_KNOWN = 8


def pseudonyms(connection: Connection) -> Pseudonyms:
    """The ledger's erasures. Read them in the transaction that writes what they are applied to."""
    table = dialects.qualified(connection, erasures)
    query = f"SELECT pseudonym FROM {table} ORDER BY number DESC LIMIT 1"
    last = connection.exec_driver_sql(query).scalar()
    if last is None:
        return NO_PSEUDONYMS
    found = _known.get(last)
    if found is None:
        if len(_known) >= _MAX_KNOWN:
            _known.clear()
        found = _known[last] = Pseudonyms(_all_erasures(connection))
    return found


def add(connection: Connection, erasure: Erasure) -> None:
    reach = msgspec.json.encode(erasure.reach, order="deterministic").decode()
    values = {**erasure._asdict(), "reach": reach, "under_way": False}
    connection.execute(erasures.insert().values(values))


def set_under_way(connection: Connection, erasure: Erasure, under_way: bool) -> None:
    """Let this transaction change the names in the books, or take that leave back."""
    is_this_one = erasures.c.number == erasure.number
    connection.execute(erasures.update().where(is_this_one).values(under_way=under_way))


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
