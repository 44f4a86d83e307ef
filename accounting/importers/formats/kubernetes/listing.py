"""One list of objects, as from one `kubectl get`: its time, what it covers, and its capacity."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from accounting.importers.formats.kubernetes.api_objects import OTHER_KIND
from accounting.importers.items import CompleteListing, checked_description
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.podspec import ExactAmounts
from accounting.model.allocation import Capacity
from accounting.model.times import latest

_QUEUE_KINDS = {"LocalQueue", "ClusterQueue"}


class Listing:
    """One list of objects. Those that are in no list make one that is not complete."""

    def __init__(self, wrapper: dict[str, Any] | None) -> None:
        self.wrapper = wrapper  # The list's members other than its items.
        self.is_complete = wrapper is not None  # An object that it does not show is gone.
        self.newest: int | None = None  # Its latest time, which stands for when it was taken.
        self.kinds: set[str] = set()
        self.namespaces: set[str] = set()
        self._allocatable: ExactAmounts = {}  # Of all of its nodes together.
        self._newest_node = 0  # When the last of them was created.
        self._node_names: set[str] = set()

    @property
    def item_type(self) -> dict[str, Any]:
        """The kind and version of its items, if it is a typed list such as a PodList."""
        wrapper = self.wrapper or {}
        kind = wrapper.get("kind")
        if not isinstance(kind, str) or not kind.endswith("List") or kind == "List":
            return {}
        return {"kind": kind.removesuffix("List"), "apiVersion": wrapper.get("apiVersion")}

    @property
    def is_continued(self) -> bool:
        """Whether it is a page of the API server's answer, and not the last."""
        metadata = (self.wrapper or {}).get("metadata")
        return isinstance(metadata, dict) and bool(metadata.get("continue"))

    def add_node(self, name: str, created: int, allocatable: ExactAmounts) -> None:
        """Add a node to the capacity, unless the list has shown it already."""
        if name not in self._node_names:
            self._node_names.add(name)
            self._allocatable = podspec.total(self._allocatable, allocatable)
            self._newest_node = max(self._newest_node, created)

    def forget_node_names(self) -> None:
        """Free their memory once the list has ended, as a file may hold many lists."""
        self._node_names.clear()

    def capacity(self, as_of: int) -> Iterator[Capacity]:
        """The capacity of the list's nodes, stated at two times.

        They have all been there since the newest was created, and at `as_of` no others are.
        """
        if not self._allocatable:
            return
        total = checked_description(self._allocatable)
        for since in sorted({self._newest_node or as_of, as_of}):
            yield Capacity(
                resource_pool=None, since=since, slots=total.slots or 0, resources=total.resources
            )

    def complete_scopes(self) -> Iterator[CompleteListing]:
        """The kinds and namespaces of which the list shows every object."""
        if not self.is_complete:
            return
        kinds = self.kinds & {"Pod", "Workload"}
        if self.kinds & _QUEUE_KINDS and self.kinds & {"Pod", "Node"}:
            kinds.add("Workload")  # Whoever asks for queues beside pods asks for Workloads too.
        # kubectl lists one namespace or all of them, so a list that shows two covers all.
        namespaces = self.namespaces if len(self.namespaces) < 2 else {""}
        for kind in sorted(kinds):
            for namespace in namespaces:
                yield CompleteListing(f"{kind}/{namespace}")


def mark_pages_incomplete(listings: list[Listing]) -> None:
    """Mark the pages of an answer that came in several, since none of them shows all objects."""
    for page, following in pairwise([*listings, Listing(None)]):
        if page.is_continued:
            page.is_complete = False
            following.is_complete = False


def share_snapshot_times(listings: list[Listing]) -> None:
    """Give one time to the typed lists of one snapshot, such as a dump's nodes and pods."""
    for snapshot in _snapshots([listing for listing in listings if listing.item_type]):
        newest = latest(*(listing.newest for listing in snapshot))
        for listing in snapshot:
            listing.newest = newest


def _snapshots(listings: list[Listing]) -> Iterator[list[Listing]]:
    """Group consecutive lists by snapshot.

    The next snapshot begins with a list that shows a kind and a namespace for the second time.
    """
    snapshot: list[Listing] = []
    already_shown: set[tuple[str, str]] = set()
    for listing in listings:
        shown = {
            (kind, namespace)
            for kind in listing.kinds - {OTHER_KIND}
            for namespace in listing.namespaces or {""}
        }
        if shown & already_shown and not snapshot[-1].is_continued:
            yield snapshot
            snapshot, already_shown = [], set()
        snapshot.append(listing)
        already_shown |= shown
    yield snapshot
