"""One `kubectl get`: when it ran, what it covered, and the capacity that it shows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from accounting.importers.items import CompleteListing, checked_description
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.podspec import Amounts
from accounting.model.allocation import Capacity
from accounting.model.times import latest

_QUEUES = {"LocalQueue", "ClusterQueue"}


class Listing:
    """One list of objects. Those that are in no list make one that is not complete."""

    def __init__(self, wrapper: dict[str, Any] | None) -> None:
        self.wrapper = wrapper  # The list's members other than its items.
        self.complete = wrapper is not None
        self.newest: int | None = None
        self.kinds: set[str] = set()
        self.namespaces: set[str] = set()
        self.offered: Amounts = {}
        self.newest_node = 0
        self.nodes: set[str] = set()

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

    def add_node(self, name: str, since: int, amounts: Amounts) -> None:
        if name not in self.nodes:
            self.nodes.add(name)
            self.offered = podspec.added(self.offered, amounts)
            self.newest_node = max(self.newest_node, since)

    def capacity(self, as_of: int) -> Iterator[Capacity]:
        """These nodes have all been there since the newest came, and by now no others are."""
        if self.offered:
            whole = checked_description(self.offered)
            for since in sorted({self.newest_node or as_of, as_of}):
                yield Capacity(None, since, whole.slots or 0, whole.resources)

    def snapshots(self) -> Iterator[CompleteListing]:
        """kubectl lists one namespace or all of them, so a list that shows two covers all."""
        kinds = self.kinds & {"Pod", "Workload"}
        if self.kinds & _QUEUES and self.kinds & {"Pod", "Node"}:
            kinds.add("Workload")  # Nobody asks for those beside pods, and not for Workloads.
        namespaces = self.namespaces if len(self.namespaces) < 2 else {""}
        for kind in sorted(kinds) if self.complete else ():
            yield from (CompleteListing(f"{kind}/{namespace}") for namespace in namespaces)


def join_parts(listings: list[Listing]) -> None:
    """Give one time to the typed lists of one snapshot, such as a dump's nodes and pods.

    The next snapshot begins with a list that shows again what this one has shown.
    """
    for page, following in pairwise([*listings, Listing(None)]):
        if page.is_continued:
            page.complete = following.complete = False
    snapshots: list[list[Listing]] = [[]]
    shown: set[tuple[str, str]] = set()
    for listing in listings:
        if not listing.item_type:
            continue
        own = {
            (kind, namespace)
            for kind in listing.kinds - {"other"}
            for namespace in listing.namespaces or {""}
        }
        if own & shown and not snapshots[-1][-1].is_continued:
            snapshots.append([])
            shown = set()
        snapshots[-1].append(listing)
        shown |= own
    for parts in snapshots:
        newest = latest(*(listing.newest for listing in parts))
        for listing in parts:
            listing.newest = newest
