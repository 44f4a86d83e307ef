"""The copies of a federated job that Slurm revokes once another cluster has taken the job.

A revoked copy is no allocation. Another export may show it as pending, so the revocation is kept
in the source's import state, and that wait is dropped whichever export comes first.
"""

from collections import defaultdict
from collections.abc import Iterator

from accounting.importers.items import Amend, Context, Item, Skipped, SourceInfo, StateEntry
from accounting.model.allocation import REPORTED, Allocation

_MAX_UNCHECKED = 5000


def revocation(allocation_id: str) -> list[Item]:
    """The items for a row in the state REVOKED."""
    return [
        Skipped("revoked copies of federated jobs"),
        StateEntry(_topic(allocation_id), ""),
        Amend(allocation_id, _remove_if_copy),
    ]


class PendingJobs:
    """A file's pending jobs that have yet to be checked against the revoked ones.

    They are checked in batches, since each check reads from the database.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ids_by_cluster: defaultdict[SourceInfo, list[str]] = defaultdict(list)
        self._count = 0

    @property
    def is_full(self) -> bool:
        return self._count >= _MAX_UNCHECKED

    def add(self, cluster: SourceInfo, allocation_id: str) -> None:
        self._ids_by_cluster[cluster].append(allocation_id)
        self._count += 1

    def drop_revoked(self, current_cluster: SourceInfo) -> Iterator[Item]:
        """Remove the jobs that were revoked, cluster by cluster, and return to the current one."""
        if not self._count:
            return
        for cluster, allocation_ids in self._ids_by_cluster.items():
            yield cluster
            revocations = self._context.recall(map(_topic, allocation_ids))
            for allocation_id in allocation_ids:
                if revocations.get(_topic(allocation_id)):
                    yield Amend(allocation_id, _remove_if_copy)
        yield current_cluster
        self._ids_by_cluster.clear()
        self._count = 0


def _topic(allocation_id: str) -> str:
    return f"revoked {allocation_id}"


def _remove_if_copy(allocation: Allocation) -> Allocation | None:
    """Remove the allocation, unless it is the real job.

    Where the clusters share one source, the job that ran or was cancelled has its copies' id.
    """
    only_waits = not allocation.granted and allocation.ending != REPORTED
    if only_waits or allocation.outcome == "revoked":
        return None
    return allocation
