"""What a cluster's nodes offer: their capacity together, and the size of each.

A cordoned node takes no new pods, so it offers nothing.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.importers.items import Context, Note, StateEntry, checked_description
from accounting.importers.pod_resources import podspec
from accounting.model.allocation import Capacity
from accounting.model.amounts import encode_resources
from accounting.store.records.import_state import NODE_SIZES_FROM, NODE_SIZES_UNTIL, SIZE_TOO_LONG

# A topic of the import state. Its one value is when a watch first stated the capacity, negated.
_WATCHED = "nodes watched"
_MAX_SIZE_TEXT = 1500  # A size is a name in the import state, and so must fit into an index.

Offer = Capacity | StateEntry | Note


class Machine(NamedTuple):
    """One of the cluster's nodes. The name `Node` is taken by the reader of JSON."""

    name: str
    created: int  # 0 if it is unknown.
    allocatable: podspec.ExactAmounts  # In the ledger's terms.
    is_cordoned: bool


def read_node(node: Node, clock: TimeParser) -> Machine:
    metadata = node["metadata"]
    allocatable = podspec.amounts_in(node["status"]["allocatable"])
    allocatable.pop("pods", None)
    amounts = podspec.in_ledger_terms(allocatable, podspec.hardware_in(metadata["labels"]))
    checked_description(amounts)  # Rejects a node whose amounts could not be stored.
    return Machine(
        name=metadata["name"].text(),
        created=metadata["creationTimestamp"].time(clock) or 0,
        allocatable=amounts,
        is_cordoned=node["spec"]["unschedulable"].text() == "true",
    )


class NodeSet:
    """The nodes that exist at one moment."""

    def __init__(self) -> None:
        self.by_name: dict[str, Machine] = {}
        self.newest = 0  # When the last of them was created.
        # A resource stays here when its amount falls to 0, which is not the same as unknown.
        self._total: podspec.ExactAmounts = {}
        self._nodes_by_size: Counter[str] = Counter()
        self._oldest_by_size: dict[str, int] = {}

    def put(self, node: Machine) -> None:
        """Add a node, in place of any of the same name."""
        self.remove(node.name)
        self.by_name[node.name] = node
        self.newest = max(self.newest, node.created)
        self._count(node, sign=1)

    def remove(self, name: str) -> None:
        if node := self.by_name.pop(name, None):
            self._count(node, sign=-1)

    def forget_names(self) -> None:
        """Keep only the sums, to free memory once a list has ended. A file may hold many lists."""
        self.by_name.clear()

    def capacity(self, since: int) -> Iterator[Capacity | Note]:
        """The offer of all the nodes together, if any has ever said what it has."""
        if not self._total:
            return
        try:
            total = checked_description(self._total)
        except ValueError as error:
            yield Note(f"Capacity was left out: {error}.")
        else:
            yield Capacity(
                resource_pool=None, since=since, slots=total.slots or 0, resources=total.resources
            )

    def sizes(self, seen: int) -> Iterator[StateEntry]:
        """The entries that say from when to when there has been a node of each size."""
        for size, oldest in self._oldest_by_size.items():
            yield StateEntry(NODE_SIZES_FROM, size, -min(oldest or seen, seen))
            yield StateEntry(NODE_SIZES_UNTIL, size, seen)

    def _count(self, node: Machine, sign: int) -> None:
        factor = 0 if node.is_cordoned else sign
        for name, amount in node.allocatable.items():
            self._total[name] = self._total.get(name, Fraction()) + factor * amount
        if node.is_cordoned or not node.allocatable:
            return
        size = encode_resources(node.allocatable)
        if len(size) > _MAX_SIZE_TEXT:
            size = SIZE_TOO_LONG
        self._nodes_by_size[size] += sign
        self._oldest_by_size[size] = min(node.created, self._oldest_by_size.get(size, node.created))
        if not self._nodes_by_size[size]:
            del self._nodes_by_size[size], self._oldest_by_size[size]


class FirstOffer(NamedTuple):
    """The capacity of a list's nodes, dated back to the creation of the newest of them."""

    capacity: Capacity

    def unless_watched(self, context: Context) -> Iterator[Capacity]:
        """The offer, unless a watch covered its time, and so knows better."""
        watched = context.recall([_WATCHED]).get(_WATCHED)
        if not watched or (self.capacity.since or 0) < -watched[""]:
            yield self.capacity


def offers_of_list(nodes: NodeSet, as_of: int) -> Iterator[Offer | FirstOffer]:
    """What the nodes of one list offer.

    They have all been there since the newest was created, and at `as_of` no others are.
    """
    if nodes.newest not in (0, as_of):
        offers = nodes.capacity(nodes.newest)
        yield from (FirstOffer(offer) for offer in offers if isinstance(offer, Capacity))
    yield from nodes.capacity(as_of)
    yield from nodes.sizes(as_of)


class WatchedNodes:
    """Follows the nodes through their changes, and states the capacity after each."""

    def __init__(self) -> None:
        self._nodes = NodeSet()
        self._stated_at = 0

    def listed(self, nodes: list[Machine], at: int) -> Iterator[Offer | FirstOffer]:
        """Take in a list of all nodes. One that only confirms what is known states nothing."""
        if self._stated_at and self._nodes.by_name == {node.name: node for node in nodes}:
            return
        names = {node.name for node in nodes}
        for name in self._nodes.by_name.keys() - names:
            self._nodes.remove(name)
        for node in nodes:
            self._nodes.put(node)
        yield from offers_of_list(self._nodes, self._next_time(at))
        yield StateEntry(_WATCHED, "", -at)

    def changed(self, node: Machine, at: int, *, is_gone: bool) -> Iterator[Offer]:
        """Take in one node's new state. Most changes, such as heartbeats, alter no offer."""
        if not is_gone and node == self._nodes.by_name.get(node.name):
            return
        at = self._next_time(at)
        yield from self._nodes.sizes(at - 1)  # A size that goes now has lasted until now.
        if is_gone:
            self._nodes.remove(node.name)
        else:
            self._nodes.put(node)
        yield from self._nodes.capacity(at)
        yield from self._nodes.sizes(at)

    def _next_time(self, at: int) -> int:
        """A time for the next offer. Of two for one instant, the larger would stand."""
        self._stated_at = max(at, self._stated_at + 1)
        return self._stated_at


class SavedNodeWatch:
    """The nodes of a saved watch. It opens with all of them, and does not mark where that ends."""

    def __init__(self) -> None:
        self._opening: dict[str, Machine] | None = {}  # `None` once a node has come a second time.
        self._watched = WatchedNodes()

    def take(self, node: Machine, sighting: Sighting) -> Iterator[Offer | FirstOffer]:
        # Taking a field away, as an uncordon does, leaves no time in the node itself.
        at, is_gone = max(sighting.since, sighting.not_before), sighting.is_gone
        if self._opening is not None and node.name not in self._opening and not is_gone:
            self._opening[node.name] = node
            return
        yield from self.end_opening(at)
        yield from self._watched.changed(node, at, is_gone=is_gone)

    def end_opening(self, at: int) -> Iterator[Offer | FirstOffer]:
        """State the nodes with which the watch opened, unless that has been done."""
        if self._opening:
            yield from self._watched.listed(list(self._opening.values()), at)
            self._opening = None
