"""The copies of a federated job that Slurm revokes once another cluster has taken the job.

A revoked copy is no allocation. An earlier export may have shown it as pending, so the source
remembers it, and drops that wait whichever export comes first.
"""

from collections import defaultdict
from collections.abc import Iterator

from accounting.importers.items import Amend, Context, Item, Skipped, SourceInfo, StateEntry
from accounting.model.allocation import REPORTED, Allocation

_MOST_UNCHECKED = 5000


def revocation(allocation_id: str) -> list[Item]:
    """What a row in the state REVOKED comes to."""
    return [
        Skipped("revoked copies of federated jobs"),
        StateEntry(_topic(allocation_id), ""),
        Amend(allocation_id, _unless_a_copy),
    ]


class PendingJobs:
    """A file's pending jobs that have yet to be checked against the revoked ones."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ids: defaultdict[SourceInfo, list[str]] = defaultdict(list)
        self._count = 0

    @property
    def are_many(self) -> bool:
        return self._count >= _MOST_UNCHECKED

    def add(self, origin: SourceInfo, allocation_id: str) -> None:
        self._ids[origin].append(allocation_id)
        self._count += 1

    def check(self, current: SourceInfo) -> Iterator[Item]:
        """Drop those that were revoked, and then return to the `current` cluster."""
        for origin, ids in self._ids.items():
            yield origin
            revoked = self._context.recall(map(_topic, ids))
            yield from (Amend(id, _unless_a_copy) for id in ids if revoked.get(_topic(id)))
        if self._ids:
            yield current
        self._ids.clear()
        self._count = 0


def _topic(allocation_id: str) -> str:
    return f"revoked {allocation_id}"


def _unless_a_copy(allocation: Allocation) -> Allocation | None:
    """Where the clusters share one source, the job that ran or was cancelled has the same id."""
    only_waits = not allocation.granted and allocation.ending != REPORTED
    return None if only_waits or allocation.outcome == "revoked" else allocation
