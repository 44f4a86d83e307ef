"""One `kubectl get`: when it ran, what it covered, and the capacity that it shows."""

from collections.abc import Iterator

from accounting.importers.items import Snapshot
from accounting.importers.reading import podspec
from accounting.importers.reading.podspec import Amounts
from accounting.importers.reading.quantities import described
from accounting.model.allocation import Capacity

_QUEUES = {"LocalQueue", "ClusterQueue"}


class Listing:
    """Objects that are in no list make one that is not complete."""

    def __init__(self, line: int, complete: bool) -> None:
        self.line, self.complete = line, complete
        self.newest: int | None = None
        self.kinds: set[str] = set()
        self.namespaces: set[str] = set()
        self.offered: Amounts = {}
        self.newest_node = 0
        self.nodes: set[str] = set()

    def add_node(self, name: str, since: int, amounts: Amounts) -> None:
        if name not in self.nodes:
            self.nodes.add(name)
            self.offered = podspec.added(self.offered, amounts)
            self.newest_node = max(self.newest_node, since)

    def capacity(self, as_of: int) -> Iterator[Capacity]:
        """These nodes have all been there since the newest came, and by now no others are."""
        if self.offered:
            whole = described(self.offered)
            for since in sorted({self.newest_node or as_of, as_of}):
                yield Capacity(None, since, whole.slots or 0, whole.resources)

    def snapshots(self) -> Iterator[Snapshot]:
        """kubectl lists one namespace or all of them, so a list that shows two covers all."""
        kinds = self.kinds & {"Pod", "Workload"}
        if self.kinds & _QUEUES and self.kinds & {"Pod", "Node"}:
            kinds.add("Workload")  # Nobody asks for those beside pods, and not for Workloads.
        namespaces = self.namespaces if len(self.namespaces) < 2 else {""}
        for kind in sorted(kinds) if self.complete else ():
            yield from (Snapshot(f"{kind}/{namespace}") for namespace in namespaces)
