"""The sizes of a source's nodes, and whether a request that must run on one of them fits any."""

from typing import NamedTuple

from accounting.model.amounts import decode_resources
from accounting.model.times import END_OF_TIME
from accounting.queries.offered import Amounts
from accounting.store.engine.database import Transaction
from accounting.store.records import import_state
from accounting.store.records.import_state import NODE_SIZES_FROM, NODE_SIZES_UNTIL, SIZE_TOO_LONG

# A node that does not list one of these has none. A name that no node lists may instead be only a
# word for a scheduler, as HAMi's `nvidia.com/gpucores` is.
_DEVICES = frozenset(("gpu", "tpu", "mig"))


class _Size(NamedTuple):
    """What some nodes each offer, with the first and last time that there was such a node."""

    amounts: Amounts | None  # `None` if they are unknown.
    since: int
    until: int


class NodeSizes:
    """Holds one request against the nodes of its source."""

    def __init__(self, sizes: list[_Size], asked: Amounts) -> None:
        self._sizes = sizes
        offered = _DEVICES.union(*(size.amounts or () for size in sizes))
        self._asked = {name: amount for name, amount in asked.items() if name in offered}
        self._fitting = [size for size in sizes if self._fits(size)]

    @property
    def times(self) -> list[int]:
        """The times at which `fits_one` may change."""
        return [time for size in self._sizes for time in (size.since, size.until + 1)]

    def fits_one(self, at: int) -> bool | None:
        """Whether an empty node would have had room for the request. `None` if none is known."""
        if _existing(self._fitting, at):
            return True
        return False if _existing(self._sizes, at) else None

    def largest(self, at: int) -> dict[str, int]:
        """The most that any one node had, of each resource that is asked for, if known."""
        sizes = [size.amounts for size in _existing(self._sizes, at) if size.amounts]
        if not sizes:
            return {}
        return {name: max(amounts.get(name, 0) for amounts in sizes) for name in self._asked}

    def _fits(self, size: _Size) -> bool:
        if size.amounts is None:
            return True
        return all(amount <= size.amounts.get(name, 0) for name, amount in self._asked.items())


def of_source(tx: Transaction, source: str, asked: Amounts) -> NodeSizes:
    """The source's nodes. Those of its latest listing are taken to be there still."""
    stored = import_state.recall(tx, source, [NODE_SIZES_FROM, NODE_SIZES_UNTIL])
    last_seen = stored.get(NODE_SIZES_UNTIL, {})
    latest_listing = max(last_seen.values(), default=0)
    sizes = []
    for text, negated_since in stored.get(NODE_SIZES_FROM, {}).items():
        until = last_seen.get(text, latest_listing)
        amounts = None if text == SIZE_TOO_LONG else dict(decode_resources(text))
        sizes.append(
            _Size(amounts, -negated_since, END_OF_TIME if until == latest_listing else until)
        )
    return NodeSizes(sizes, asked)


def _existing(sizes: list[_Size], at: int) -> list[_Size]:
    return [size for size in sizes if size.since <= at <= size.until]
