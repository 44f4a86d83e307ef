"""What becomes of the objects that a watcher gets. There is a reader for each use of them.

They run on the watchers' threads, so that only the small results wait in the backlog.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from accounting.collectors.kubernetes.kinds import PODS, Kind
from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes.api_objects import last_write, past_times
from accounting.importers.formats.kubernetes.batches import Parsed
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.nodes import Machine, WatchedNodes, read_node
from accounting.importers.formats.kubernetes.pods import read_pod
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.importers.formats.kubernetes.workloads import read_workload


class Reader(Protocol):
    """Reads the objects of one kind. A faulty object raises `ValueError`."""

    def begin_list(self) -> None:
        """A list of all the objects begins. One that was under way has broken off."""

    def listed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        """Read one object of that list."""

    def end_list(self, at: int) -> Iterable[Parsed]:
        """The list, which shows the moment `at`, is complete."""

    def changed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        """Read the object of one event."""


class AllocationReader:
    """Reads pods or Workloads. It keeps nothing, so its memory does not grow with the cluster."""

    def __init__(self, kind: Kind, cluster: Cluster) -> None:
        self._read = read_pod if kind == PODS else read_workload
        self._cluster = cluster

    def begin_list(self) -> None:
        pass

    def listed(self, api_object: Node, sighting: Sighting) -> Iterator[Parsed]:
        yield self._read(0, api_object, self._cluster, self._dated(api_object, sighting))

    def end_list(self, at: int) -> Iterable[Parsed]:
        return ()

    def changed(self, api_object: Node, sighting: Sighting) -> Iterator[Parsed]:
        sighting = self._dated(api_object, sighting)
        newest = max(past_times(api_object, self._cluster.clock), default=0)
        # A node's clock may be ahead, but no event comes after it has been read.
        as_of = min(max(sighting.as_of, sighting.since, newest), sighting.read_at)
        yield self._read(0, api_object, self._cluster, sighting._replace(as_of=as_of))

    def _dated(self, api_object: Node, sighting: Sighting) -> Sighting:
        """The sighting with the server's own time for the change, which a replay gives again."""
        written = last_write(api_object, self._cluster.clock)
        if written is None:
            return sighting
        return sighting._replace(since=written, since_is_exact=True)


class LookupReader:
    """Keeps what allocations look up in queues, flavors or nodes.

    A deleted object is kept until the next list, since the events that name it may come later.
    """

    def __init__(self, kind: Kind, cluster: Cluster) -> None:
        self._kind = kind
        self._cluster = cluster
        # By namespace and name.
        self._known: set[tuple[str, str]] = set()
        self._in_list: set[tuple[str, str]] = set()

    def begin_list(self) -> None:
        self._in_list = set()

    def listed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        self._in_list.add(self._register(api_object))
        return ()

    def end_list(self, at: int) -> Iterable[Parsed]:
        for namespace, name in self._known - self._in_list:
            self._cluster.forget(self._kind.name, namespace, name)
        self._known, self._in_list = self._in_list, set()
        return ()

    def changed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        self._register(api_object)
        return ()

    def _register(self, api_object: Node) -> tuple[str, str]:
        self._cluster.register(api_object)
        metadata = api_object["metadata"]
        key = metadata["namespace"].text(), metadata["name"].text()
        self._known.add(key)
        return key


class NodeReader(LookupReader):
    """Keeps the nodes' hardware for the pods to look up, and states the capacity as it changes."""

    def __init__(self, kind: Kind, cluster: Cluster) -> None:
        super().__init__(kind, cluster)
        self._nodes = WatchedNodes()
        self._listed_nodes: list[Machine] = []

    def begin_list(self) -> None:
        super().begin_list()
        self._listed_nodes = []

    def listed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        self._listed_nodes.append(read_node(api_object, self._cluster.clock))
        return super().listed(api_object, sighting)

    def end_list(self, at: int) -> Iterable[Parsed]:
        super().end_list(at)
        nodes, self._listed_nodes = self._listed_nodes, []
        return self._nodes.listed(nodes, at)

    def changed(self, api_object: Node, sighting: Sighting) -> Iterable[Parsed]:
        super().changed(api_object, sighting)
        node = read_node(api_object, self._cluster.clock)
        # A cordon need not leave a time in the node, so the change counts from when it is read.
        return self._nodes.changed(node, sighting.read_at, is_gone=sighting.is_gone)
