"""Turns objects that have been read into the loader's items, many to one look-up of the state."""

from collections.abc import Iterable, Iterator

from accounting.fileio.problems import Note, Rejected, UnreadableError
from accounting.importers.formats.kubernetes import attempts, claims
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.nodes import FirstOffer, Offer
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Context, Item, Skipped

BATCH = 2000  # How many objects share one look-up of the import state.

# What an object comes to. `None` stands for one that others only look up, such as a queue.
Parsed = Pod | Workload | Offer | FirstOffer | Skipped | Rejected | Note | None


def items_of(objects: Iterable[Parsed], cluster: Cluster, context: Context) -> Iterator[Item]:
    """The items of any number of objects. Those before a fault in the file are not lost."""
    batch: list[Parsed] = []
    try:
        for parsed in objects:
            batch.append(parsed)
            if len(batch) == BATCH:
                yield from _items_of_batch(batch, cluster, context)
                batch = []
    except UnreadableError:
        yield from _items_of_batch(batch, cluster, context)
        raise
    yield from _items_of_batch(batch, cluster, context)


def _items_of_batch(batch: list[Parsed], cluster: Cluster, context: Context) -> Iterator[Item]:
    pods = [parsed for parsed in batch if isinstance(parsed, Pod)]
    workloads = [parsed for parsed in batch if isinstance(parsed, Workload)]
    yield from attempts.items_of(workloads, pods, context)
    yield from claims.claim_pods(workloads, context)
    yield from claims.unclaimed_pods(pods, cluster, context)
    for parsed in batch:
        if isinstance(parsed, FirstOffer):
            yield from parsed.unless_watched(context)
        elif parsed is not None and not isinstance(parsed, Pod | Workload):
            yield parsed
