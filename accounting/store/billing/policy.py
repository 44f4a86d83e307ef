"""The stored policy. A load adds a new version of some of its parts, and none is ever removed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from accounting.model.aliases import Alias, Aliases
from accounting.model.organisation import Organisation, OrganisationRow
from accounting.model.policy import Budget, Policy, PolicyKind, RateTable
from accounting.store.schema import policy

Content = RateTable | Sequence[OrganisationRow] | Sequence[Alias] | Sequence[Budget]

_c = policy.c

_LAST_ENTRY = 2**63 - 1
# Each question runs this, and building it takes longer than running it.
_LATEST = (
    select(_c.kind, func.max(_c.entry).label("entry"))
    .where(_c.entry <= bindparam("as_of"))
    .group_by(_c.kind)
    .subquery()
)
_IN_FORCE = select(_c.kind, _c.content).join(
    _LATEST, (_c.kind == _LATEST.c.kind) & (_c.entry == _LATEST.c.entry)
)


class Version(NamedTuple):
    """That the load with this number in the journal replaced one part of the policy."""

    entry: int
    kind: PolicyKind


def read(connection: Connection, as_of: int | None = None) -> Policy:
    """The present policy, or the one that stood at an entry of the journal."""
    rows = connection.execute(_IN_FORCE, {"as_of": _LAST_ENTRY if as_of is None else as_of})
    return _decoded(**{row.kind: row.content for row in rows})


def store(connection: Connection, entry: int, kind: PolicyKind, content: Content) -> None:
    """Replace one part of the policy, as the load with this number in the journal."""
    as_json = msgspec.json.encode(content).decode()
    connection.execute(policy.insert().values(entry=entry, kind=kind, content=as_json))


def versions(connection: Connection) -> list[Version]:
    """Every version of every part, the oldest first."""
    query = select(_c.entry, _c.kind).order_by(_c.entry, _c.kind)
    return [Version(row.entry, row.kind) for row in connection.execute(query)]


@lru_cache(maxsize=8)
def _decoded(
    rates: str = "null", org: str = "[]", aliases: str = "[]", budgets: str = "[]"
) -> Policy:
    """The policy whose parts have this JSON. Each question reads it, and it seldom changes."""
    return Policy(
        rates=msgspec.json.decode(rates, type=RateTable | None),
        organisation=Organisation(msgspec.json.decode(org, type=list[OrganisationRow])),
        aliases=Aliases(msgspec.json.decode(aliases, type=list[Alias])),
        budgets=msgspec.json.decode(budgets, type=tuple[Budget, ...]),
    )
